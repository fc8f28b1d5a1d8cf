"""Run the CUDA tests, then the benchmarks on the card, in under ten minutes: python -m benchmarks.gpu"""

import shlex
import subprocess
import sys

import torch

_BENCHMARKS = "-m benchmarks --device cuda --seconds 0.5 --memory"

# What to run, and the seconds after which it is stopped.
_STAGES = {
    "-m pytest -q tests/ops/test_cuda.py tests/test_devices.py -k 'cuda and not without_a_card'": 270,
    f"{_BENCHMARKS} gradient/* --size 1x1024 --size 64x1024": 120,
    f"{_BENCHMARKS} attack/3d-adv* attack/knn* attack/advpc* attack/aof* attack/nudge --size 32x1024": 180,
}


def main():
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA card")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    failed = []
    for line, limit in _STAGES.items():
        try:
            subprocess.run([sys.executable, *shlex.split(line)], check=True, timeout=limit)
        except subprocess.SubprocessError as error:
            failed.append(str(error))
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()

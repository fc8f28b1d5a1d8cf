"""Running jobs on a dask.distributed cluster. Models, clouds and results all travel as messages."""

import sys
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pointnudge import __version__
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.inputs import read
from pointnudge.experiments.execution import Arrays, Job, execute
from pointnudge.experiments.study import Study
from pointnudge.networks.checkpoints.reading import CARRIED, weights_path
from pointnudge.plugins import PREFIX

try:
    import cloudpickle
    import distributed
except ImportError as error:
    raise PointnudgeError("a scheduler needs dask: install pointnudge with its `cluster` extra") from error

_ONE_AT_A_TIME = threading.Lock()  # a random model is seeded through generators that threads would share


class _StudyPlugin(distributed.WorkerPlugin):
    """Brings a study to every worker, including those that join later."""

    def __init__(self, study: Study, steps: list[Any]) -> None:
        for name, module in list(sys.modules.items()):
            if name.startswith(PREFIX):
                cloudpickle.register_pickle_by_value(module)
        methods = [each for step in steps for each in (*study.victim(step).defenses, getattr(step, "attack", None))]
        named = {weights for method in methods if (weights := getattr(method, "weights", None))}
        self.files = {weights: weights_path(weights).read_bytes() for weights in named}
        self.version = __version__
        models = {name: model.on("cpu") for name, model in study.models.items()}
        self.packed = cloudpickle.dumps((replace(study, data=read(study.data, slice(1)), models=models), steps))
        self.name = f"pointnudge-{uuid.uuid4().hex}"

    def setup(self, worker: Any) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.unpacked: tuple[Study, list[Any]] | None = None

    def teardown(self, worker: Any) -> None:
        for weights in self.files:
            CARRIED.pop(weights, None)
        self.folder.cleanup()

    def unpack(self) -> tuple[Study, list[Any]]:
        if self.version != __version__:
            raise PointnudgeError(f"a worker has pointnudge {__version__}, and this run needs {self.version}")
        for number, (weights, content) in enumerate(self.files.items()):
            CARRIED[weights] = Path(self.folder.name, str(number))
            if not CARRIED[weights].exists():
                CARRIED[weights].write_bytes(content)
        if self.unpacked is None:
            study, steps = cloudpickle.loads(self.packed)
            self.unpacked = (
                replace(study, models={name: model.on(None) for name, model in study.models.items()}),
                steps,
            )
        return self.unpacked


def _work(carrier: str, job: Job, numbers: list[int]) -> list[tuple[str, Arrays]]:
    with _ONE_AT_A_TIME:
        plugin = distributed.get_worker().plugins[carrier]
        assert isinstance(plugin, _StudyPlugin)
        study, steps = plugin.unpack()
        return list(execute(study, job._replace(steps=[steps[number] for number in numbers])))


def on_cluster(study: Study, jobs: Iterable[Job], scheduler: str) -> Iterator[tuple[Job, str, Arrays]]:
    """Outcomes as they arrive. Only a few jobs per worker are in flight, so memory stays flat."""
    carrier, waiting = _StudyPlugin(study, study.steps), iter(jobs)
    numbers = {study.key(step): number for number, step in enumerate(study.steps)}
    try:
        client = distributed.Client(scheduler, set_as_default=False, timeout=20)
    except (OSError, ValueError) as error:
        raise PointnudgeError(f"no dask scheduler answers at {scheduler}") from error
    with client:
        client.register_plugin(carrier)
        try:
            flying: dict[Any, Job] = {}
            finished = distributed.as_completed(loop=client.loop)
            while True:
                room = 2 * max(len(client.nthreads()), 4) - len(flying)
                for job in islice(waiting, max(room, 0)):
                    steps = [numbers[study.key(step)] for step in job.steps]
                    future = client.submit(_work, carrier.name, job._replace(steps=[]), steps, pure=False)
                    flying[future] = job
                    finished.add(future)
                if not flying:
                    return
                future = next(finished)
                job = flying.pop(future)
                for key, arrays in future.result():
                    yield job, key, arrays
        finally:
            client.unregister_worker_plugin(carrier.name)

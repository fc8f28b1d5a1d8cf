"""A study packed for another process, here or on another machine."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cloudpickle

from pointnudge import __version__
from pointnudge.archives import Arrays
from pointnudge.clouds import Clouds
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.execution import Job, execute
from pointnudge.experiments.responses import FEW, response, same_response
from pointnudge.experiments.study import AttackStep, Study
from pointnudge.memo import Memo
from pointnudge.networks.checkpoints.reading import CARRIED, weights_path
from pointnudge.plugins import PREFIX


def _response(study: Study, model: str) -> Arrays:
    few = study.read(0, FEW)
    attacks = [step.attack for step in study.steps if isinstance(step, AttackStep) and step.model == model]
    gradient = any(attack.access == "white-box" for attack in attacks)
    return response(study.models[model], Clouds(few.points, few.lengths), study.seed, gradient=gradient)


class Parcel:
    """The models, the steps and the weights files that they name, with how each model must respond on arrival."""

    def __init__(self, study: Study) -> None:
        for name, module in list(sys.modules.items()):
            if name.startswith(PREFIX):
                cloudpickle.register_pickle_by_value(module)
        self.version = __version__
        self.files = {
            weights: weights_path(weights).read_bytes()
            for method in study.methods
            if (weights := getattr(method, "weights", None))
        }
        self.responses = {  # a model with a generator of its own does not even repeat itself
            name: found
            for name in study.models
            if same_response(found := _response(study, name), _response(study, name))
        }
        models = {name: model.on("cpu") for name, model in study.models.items()}
        self.packed = cloudpickle.dumps((replace(study, data=study.read(0, FEW), models=models), study.steps))


def numbered(study: Study, job: Job) -> tuple[Job, list[int]]:
    """`job` as a message: its steps are in the parcel already, so it names them by their places."""
    keys = [study.key(step) for step in study.steps]
    return job._replace(steps=[]), [keys.index(study.key(step)) for step in job.steps]


class Unpacked:
    """A parcel's study, ready to do jobs on `device`; None chooses CUDA where there is one."""

    def __init__(self, parcel: Parcel, device: str | None) -> None:
        if parcel.version != __version__:
            raise PointnudgeError(f"a worker has pointnudge {__version__}, and this run needs {parcel.version}")
        self._folder, self._files = tempfile.TemporaryDirectory(), list(parcel.files)
        for number, (weights, content) in enumerate(parcel.files.items()):
            CARRIED[weights] = Path(self._folder.name, str(number))
            CARRIED[weights].write_bytes(content)
        study, self._steps = cloudpickle.loads(parcel.packed)
        self._study = replace(study, models={name: model.on(device) for name, model in study.models.items()})
        for name, expected in parcel.responses.items():
            if not same_response(expected, _response(self._study, name)):
                raise PointnudgeError(f"{name} gives other scores on a worker: its code or settings differ there")
        self._shard, self._memo = "", Memo()

    def do(self, job: Job, numbers: list[int]) -> list[tuple[str, Arrays]]:
        """The outcomes of a job from `numbered`."""
        if job.shard_key != self._shard:
            self._shard, self._memo = job.shard_key, Memo()
        return list(execute(self._study, job._replace(steps=[self._steps[n] for n in numbers]), self._memo))

    def close(self) -> None:
        for weights in self._files:
            CARRIED.pop(weights, None)
        self._folder.cleanup()

"""The one training loop."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from pointnudge import ops, progress
from pointnudge.clouds import Clouds, in_unit_sphere
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.hashing import fingerprint
from pointnudge.networks import Network, build
from pointnudge.networks.blocks.grouping import Grouping
from pointnudge.networks.blocks.layers import MLP
from pointnudge.training.learner import Learner
from pointnudge.training.objectives import Classification, Objective, Segmentation, Voting
from pointnudge.training.optimiser import Optimiser
from pointnudge.training.provenance import record_of
from pointnudge.training.recipe import Recipe
from pointnudge.training.restoring import Autoencoding, Occupancy, Upsampling
from pointnudge.training.resuming import ResumeFile

OBJECTIVES: dict[str, type[Objective]] = {
    objective.__name__.lower(): objective
    for objective in (Classification, Segmentation, Voting, Autoencoding, Upsampling, Occupancy)
}


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    measure: str
    score: float  # on the held-out part of the training data
    seconds: float

    def __str__(self) -> str:
        return f"Epoch {self.number}: loss {self.loss:.4g}, held-out {self.measure} {self.score:.4g}"


@dataclass(frozen=True)
class Fitted:
    network: Network  # with the weights of the chosen epoch
    recipe: Recipe
    epochs: list[Epoch]
    chosen: int

    @property
    def provenance(self) -> dict[str, Any]:
        seconds = round(sum(epoch.seconds for epoch in self.epochs))
        return {"recipe": self.recipe.model_dump(), "epoch": self.chosen, "seconds": seconds}


def fit(
    recipe: Recipe,
    data: Dataset,
    device: torch.device,
    start: Network | None = None,
    resume: Path | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Fitted:
    """Train `start`, or a new network, and keep the epoch with the best held-out score.

    Each epoch is saved to `resume`, so an interrupted call ends as an uninterrupted one would.
    """
    held_out = max(round(len(data) * recipe.validation), 1)
    if len(data) < held_out + 2:
        raise PointnudgeError(f"training needs at least {held_out + 2} clouds, and has {len(data)}")
    order = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))
    objective = OBJECTIVES[recipe.task](data, recipe, device)
    if recipe.against and not isinstance(objective, Classification):
        raise PointnudgeError(f"an adversary needs a classifier or a segmenter, and {recipe.architecture} is neither")
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(recipe.seed)
        settings = objective.network_settings() | recipe.network
        network = build(recipe.architecture, **settings) if start is None else start
        _describe(network.to(device), data)
        job = fingerprint(recipe.model_dump_json(), data.points, data.labels, *network.state_dict().values())
        file, optimiser = resume and ResumeFile(resume, job), Optimiser(network, recipe)
        state = (file and file.read()) or {"epochs": []}
        if epochs := [Epoch(**epoch) for epoch in state["epochs"]]:
            network.load_state_dict(state["network"])
            optimiser.load_state_dict(state["optimiser"])
        with progress.task("Training", recipe.epochs - len(epochs)) as advance:
            while len(epochs) < recipe.epochs:
                epoch = _epoch(len(epochs), network, objective, optimiser, order[held_out:], order[:held_out], advance)
                epochs.append(epoch)
                if _is_kept(epochs, recipe):
                    state["best"] = {key: value.clone() for key, value in network.state_dict().items()}
                    state["chosen"] = epoch.number
                state["epochs"] = [asdict(epoch) for epoch in epochs]
                if file:
                    file.write(state | {"network": network.state_dict(), "optimiser": optimiser.state_dict()})
                on_epoch(epoch)
    network.load_state_dict(state["best"])
    return Fitted(network.eval(), recipe, epochs, state["chosen"])


def _describe(network: Network, data: Dataset) -> None:
    some = data.take(slice(64))
    is_unit = data.up == "y" and in_unit_sphere(Clouds(some.points, some.lengths))  # as arrays of shapes often are
    network.up, network.frame = data.up, "unit" if is_unit else data.frame
    if "classes" in network.settings:
        network.class_names = data.classes
    if "classes" in network.settings or isinstance(network, Learner):
        network.trained_on = record_of(data, network.trained_on)


def _is_coarse(done: int, recipe: Recipe) -> bool:
    return done < int(recipe.coarse * recipe.epochs)


def _resolution(done: int, recipe: Recipe) -> float:
    if not _is_coarse(done, recipe):
        return 1.0
    return recipe.ramp[done * len(recipe.ramp) // int(recipe.coarse * recipe.epochs)]


def _is_kept(epochs: list[Epoch], recipe: Recipe) -> bool:
    """Whether the latest epoch is the best so far. Full-size epochs compete only with each other."""
    coarse = _is_coarse(len(epochs) - 1, recipe)
    rivals = [epoch.score for done, epoch in enumerate(epochs) if _is_coarse(done, recipe) == coarse]
    return not epochs[-1].score < max(rivals) - recipe.tolerance


@contextmanager
def _learning(network: Network, recipe: Recipe, resolution: float, momentum: float) -> Iterator[None]:
    """The network in training mode, with its layers set for this epoch."""
    settings = (
        (Grouping, "resolution", resolution),
        (MLP, "sample", recipe.sample),
        (_BatchNorm, "momentum", momentum),
    )
    before = []
    network.train()
    for module in network.modules():
        for kind, name, value in settings:
            if isinstance(module, kind):
                before.append((module, name, getattr(module, name)))
                setattr(module, name, value)
    yield
    network.eval()
    for module, name, value in before:
        setattr(module, name, value)


def _batches(rows: Tensor, recipe: Recipe, resolution: float) -> tuple[Tensor, ...]:
    count = max(round((recipe.epoch_clouds or len(rows)) * (recipe.fine if resolution == 1 else 1)), 2)
    drawn = torch.cat([rows[torch.randperm(len(rows))] for _ in range(0, count, len(rows))])[:count]
    return drawn.tensor_split(max(count // recipe.batch, 1))


def _epoch(
    done: int,
    network: Network,
    objective: Objective,
    optimiser: Optimiser,
    rows: Tensor,
    held_out: Tensor,
    advance: progress.Advance,
) -> Epoch:
    recipe, began = objective.recipe, time.perf_counter()
    torch.manual_seed(recipe.seed * 100_003 + done + 1)
    resolution = _resolution(done, recipe)
    batches = _batches(rows, recipe, resolution)
    total = torch.zeros((), device=objective.device)
    # Running statistics average over about a fifth of an epoch.
    with _learning(network, recipe, resolution, momentum=min(5 / len(batches), 0.5)):
        for step, batch in enumerate(batches):
            with ops.low_precision(network.allows_low_precision and ops.has_bfloat16(objective.device)):
                loss = objective.loss(network, batch, resolution)
            loss.backward()
            optimiser.step((done + (step + 0.5) / len(batches)) / recipe.epochs)
            total += loss.detach()
            advance(1 / len(batches))
    if not total.isfinite():
        raise PointnudgeError(f"the loss stopped being finite in epoch {done + 1}: lower the rate")
    torch.manual_seed(0)
    with torch.no_grad():
        score = sum(float(objective.score(network, batch)) * len(batch) for batch in held_out.split(8)) / len(held_out)
    return Epoch(done + 1, float(total) / len(batches), objective.measure, score, time.perf_counter() - began)

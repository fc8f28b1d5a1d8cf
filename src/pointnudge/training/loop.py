"""The one training loop."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from pointnudge import ops, progress
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.files import replacing
from pointnudge.hashing import fingerprint
from pointnudge.networks import Network, build, save
from pointnudge.networks.blocks.grouping import Grouping
from pointnudge.training.objectives import Classification, Objective, Segmentation, Voting
from pointnudge.training.optimiser import Optimiser
from pointnudge.training.recipe import Recipe
from pointnudge.training.restoring import Autoencoding, Occupancy, Upsampling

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


def fit(
    recipe: Recipe,
    data: Dataset,
    out: Path,
    device: torch.device,
    start: Network | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> list[Epoch]:
    """Train, and write the epoch with the best held-out score to `out`.

    Each epoch is saved to `out`.resume, so an interrupted call ends as an uninterrupted one would.
    """
    held_out = max(round(len(data) * recipe.validation), 1)
    if len(data) < held_out + 2:
        raise PointnudgeError(f"training needs at least 3 clouds, and the data has {len(data)}")
    order = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))
    objective = OBJECTIVES[recipe.task](data, recipe, device)
    resume = out.with_name(out.name + ".resume")
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        network = (
            build(recipe.architecture, **objective.network_settings() | recipe.network) if start is None else start
        )
        network.to(device).requires_grad_(True)
        if "classes" in network.settings:
            network.class_names = data.classes
        network.up = data.up
        optimiser = Optimiser(network, recipe.rate, recipe.decay, recipe.orthogonal)
        state: dict = {"job": _fingerprint(recipe, data, start), "epochs": [], "best": None, "chosen": None}
        if resume.exists():
            job, state = state["job"], torch.load(resume, map_location=device, weights_only=True)
            if state["job"] != job:
                raise PointnudgeError(f"{resume} is from other settings or data: delete it, or change --out")
            network.load_state_dict(state["network"])
            optimiser.load_state_dict(state["optimiser"])
        epochs = [Epoch(**epoch) for epoch in state["epochs"]]
        with progress.task(f"Training {recipe.architecture}", recipe.epochs - len(epochs)) as advance:
            while len(epochs) < recipe.epochs:
                epoch = _epoch(len(epochs), network, objective, optimiser, order[held_out:], order[:held_out], advance)
                epochs.append(epoch)
                if _is_kept(epochs, recipe):
                    state["best"] = {key: value.clone() for key, value in network.state_dict().items()}
                    state["chosen"] = epoch.number
                state["epochs"] = [asdict(epoch) for epoch in epochs]
                with replacing(resume) as partial, partial.open("wb") as file:
                    torch.save(state | {"network": network.state_dict(), "optimiser": optimiser.state_dict()}, file)
                on_epoch(epoch)
    network.load_state_dict(state["best"])
    seconds = round(sum(epoch.seconds for epoch in epochs))
    save(network, out, recipe=recipe.model_dump(), epoch=state["chosen"], seconds=seconds)
    resume.unlink()
    return epochs


def _is_coarse(done: int, recipe: Recipe) -> bool:
    return done < int(recipe.coarse * recipe.epochs)


def _is_kept(epochs: list[Epoch], recipe: Recipe) -> bool:
    """Whether the latest epoch is the best so far. Full-size epochs compete only with each other."""
    coarse = _is_coarse(len(epochs) - 1, recipe)
    rivals = [epoch.score for done, epoch in enumerate(epochs) if _is_coarse(done, recipe) == coarse]
    return not epochs[-1].score < max(rivals) - recipe.tolerance


def _fingerprint(recipe: Recipe, data: Dataset, start: Network | None) -> str:
    return fingerprint(
        recipe.model_dump_json(), data.points, data.labels, *(() if start is None else start.parameters())
    )


def _prepare(network: Network, *, training: bool, resolution: float, momentum: float) -> None:
    for module in network.train(training).modules():
        if isinstance(module, Grouping):
            module.resolution = resolution
        elif isinstance(module, nn.BatchNorm1d):
            module.momentum = momentum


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
    resolution = 0.5 if _is_coarse(done, recipe) else 1.0
    batches = rows[torch.randperm(len(rows))].tensor_split(max(len(rows) // recipe.batch, 1))
    # Running statistics average over about a fifth of an epoch.
    momentum = min(5 / len(batches), 0.5)
    _prepare(network, training=True, resolution=resolution, momentum=momentum)
    total = torch.zeros((), device=objective.device)
    for step, batch in enumerate(batches):
        with ops.low_precision(network.allows_low_precision and ops.has_bfloat16(objective.device)):
            loss = objective.loss(network, batch, resolution)
        loss.backward()
        optimiser.step((done + (step + 0.5) / len(batches)) / recipe.epochs)
        total += loss.detach()
        advance(1 / len(batches))
    if not total.isfinite():
        raise PointnudgeError(f"the loss stopped being finite in epoch {done + 1}: lower the rate")
    _prepare(network, training=False, resolution=1.0, momentum=momentum)
    torch.manual_seed(0)
    with torch.no_grad():
        score = sum(float(objective.score(network, batch)) * len(batch) for batch in held_out.split(8)) / len(held_out)
    return Epoch(done + 1, float(total) / len(batches), objective.measure, score, time.perf_counter() - began)

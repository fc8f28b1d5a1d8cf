"""Calling a model as it wants to be called. How that is gets settled once, on the first clouds."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from pointnudge.data.classes import MODELNET10, MODELNET40, positions
from pointnudge.devices import is_out_of_memory
from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network
from pointnudge.networks.blocks.grouping import Grouping
from pointnudge.plugins import summary
from pointnudge.victims.batching import Batching, bytes_kept
from pointnudge.victims.behaviour import Behaviour, probe_from
from pointnudge.victims.capabilities import check_capabilities, is_ours
from pointnudge.victims.construction import missing_option
from pointnudge.victims.conventions import SHAPENET_CATEGORIES, Convention, Layout, candidates, parameters_of
from pointnudge.victims.freezing import Frozen
from pointnudge.victims.generators import Generators
from pointnudge.victims.outputs import Output, Reading
from pointnudge.victims.surroundings import Surroundings
from pointnudge.victims.trials import WRAPPER, Fit, first_fit

LABELS_PROBED = 8  # class numbers seldom change, so it takes more clouds than scores do to see them vary


class NoGradient(PointnudgeError):
    """The model's scores cannot be differentiated with respect to the points."""

    def __init__(self) -> None:
        super().__init__(
            "the model gives no gradient for its input (it detaches it, runs under no_grad, or leaves torch): "
            "remove that, or use the query attacks, query-search and nudge-de"
        )


@dataclass
class Adapter:
    """Equal-sized clouds to logits. The fields are as declared; `fit` and `behaviour` hold what was found."""

    model: Callable[..., Any]
    layout: Layout | None = None
    channels: int | None = None
    output: Output | None = None
    select: int | str | None = None
    classes: int | None = None
    random: bool | None = None
    categories: int = SHAPENET_CATEGORIES
    batch: int | None = None
    may_be_modelnet40: bool = False  # the classes named are ModelNet10's, so 40 scores can be read too
    surroundings: Surroundings = field(default_factory=Surroundings)
    behaviour: Behaviour | None = None

    def __post_init__(self) -> None:
        module = self.model if isinstance(self.model, nn.Module) else nn.Identity()
        self._frozen, self.batching = Frozen(module), Batching(self.batch)
        self._floats = [each for each in (*module.parameters(), *module.buffers()) if each.is_floating_point()]
        ours, self._needs_two = is_ours(self.model), False
        # A `Network` without a channel count, such as a detector's, reads its input itself, cloud by cloud.
        self._is_direct = ours or (isinstance(self.model, Network) and self.channels is None)
        self.probed = 0  # how many clouds it was measured on
        self._kept: list[int] | None = None
        self.fit: Fit | None = None
        if not self._is_direct:
            self.behaviour = None
        elif ours:
            starts = any(isinstance(each, Grouping) and each.random_start for each in module.modules())
            self.behaviour = Behaviour(Generators() if self.random or starts else None)

    @property
    def device(self) -> torch.device | None:
        return self._floats[0].device if self._floats else None

    @property
    def is_random(self) -> bool:
        return bool(self.random) if self.behaviour is None else self.behaviour.random

    def frozen(self) -> Frozen:
        """The model in evaluation mode, with no gradient for its weights."""
        return self._frozen

    def notes(self) -> list[str]:
        found = self.surroundings.notes() + (self.behaviour.notes("The model") if self.behaviour else [])
        if self.fit is None or (self.layout == "channels_last" and self.fit.reading.select is None and self.output):
            return found
        convention, reading = self.fit
        item = "" if reading.select is None else f"item {reading.select!r} of "
        kind = "class numbers" if reading.kind == "labels" else reading.kind or "logits"
        if self._kept:
            found.append("Took the model's 40 scores to be ModelNet40's classes, and kept ModelNet10's.")
        if self._needs_two:
            found.append("The model fails on a batch of one, so a single cloud is given twice.")
        return [f"The model is given {convention}, and {item}its output is read as {kind}.", *found]

    def for_network(self, points: Tensor) -> Tensor:
        """`points` as a `Network` takes them."""
        self._check_channels(points, self.channels)
        return points[:, :, : self.channels].to(self._dtype(points))

    def __call__(self, points: Tensor, seeds: Tensor) -> Tensor:
        with self._frozen:
            is_first, behaviour = self.behaviour is None, self.behaviour or self._settle(points)
            if points.is_cuda and not (behaviour.random or behaviour.batch_dependent):
                self.batching.measure_on_card(self._scores, points)
            if not is_first:
                return behaviour.run(self._scores, points, seeds)
            size = max(self.batching.most_points(points.device, points.shape[1]) // points.shape[1], 1)
            parts = zip(points.split(size), seeds.split(size), strict=True)  # settling may have shrunk the batch
            return torch.cat([behaviour.run(self._scores, *part) for part in parts])

    def unfrozen(self, points: Tensor) -> Tensor:
        """Logits for training: the whole batch at once, in the module's own mode, with gradients for its weights."""
        if self.behaviour is None:
            with self._frozen:
                self._settle(points)
        return self._scores(points)

    def _dtype(self, points: Tensor) -> torch.dtype:
        return self._floats[0].dtype if self._floats else points.dtype

    def _check_channels(self, points: Tensor, channels: int | None) -> None:
        if channels is not None and points.shape[2] < channels:
            raise PointnudgeError(
                f"the model takes {channels} channels per point, but the clouds have {points.shape[2]}"
            )

    def _invoke(self, points: Tensor, convention: Convention) -> Any:
        points = points.detach() if self.output == "labels" else points

        def call() -> Any:
            arguments, keywords = convention.inputs(points, self._dtype(points))
            try:
                return self.model(*arguments, **keywords)
            except AttributeError as error:
                raise missing_option(error, "the model") or error from None

        return self.surroundings.run(call, points.device)

    def _scores(self, points: Tensor, seeds: Tensor | None = None) -> Tensor:
        if self._is_direct:
            return self.model(self.for_network(points)).float()
        if self._needs_two and len(points) == 1:
            return self._scores(torch.cat([points, points.detach()]))[:1]
        assert self.fit is not None
        self._check_channels(points, self.fit.convention.channels)
        try:
            scores = self.fit.logits(self._invoke, points).to(points.device)
        except Exception as error:
            if isinstance(error, PointnudgeError) or is_out_of_memory(error):
                raise
            if "requires grad" in str(error):
                raise NoGradient from error
            given = f"{len(points)} clouds of {points.shape[1]} points × {points.shape[2]} channels"
            raise PointnudgeError(f"the model failed on {given} ({summary(error)})") from error
        return scores if self._kept is None else scores[..., self._kept]

    @torch.no_grad()
    def _settle(self, points: Tensor) -> Behaviour:
        self._check_channels(points, self.channels)
        if self._is_direct:
            self.behaviour = Behaviour.measured(self._scores, points[:1], Generators(self.model), random=self.random)
            return self.behaviour
        probe = probe_from(points, LABELS_PROBED if self.output == "labels" else 2)
        probe, self.probed = probe[: self.batch and max(self.batch, 2)], len(points)
        if self.layout is None and probe.shape[1] <= probe.shape[2]:  # or both axis orders would run
            probe = probe.repeat(1, 4 * probe.shape[2], 1)
        generators, coarse = Generators(self.model), torch.finfo(self._dtype(points)).bits < 32
        with generators.restored(probe.device):
            probe = self._find_fit(probe)
            behaviour = Behaviour.measured(self._scores, probe, generators, random=self.random, coarse=coarse)
            if behaviour.batch_dependent and self._needs_two:
                raise PointnudgeError(
                    "the model's scores for a cloud depend on the rest of its batch, and it fails on one cloud alone: "
                    "look for a BatchNorm that is in training mode or keeps no running statistics"
                )
            if isinstance(self.model, Network) and not behaviour.random:
                check_capabilities(self.model, self.for_network(probe))
            if self._floats and probe.device.type == "cpu":
                with suppress(PointnudgeError):  # it has no gradient, so it keeps nothing
                    kept = bytes_kept(self._scores, probe[:1], self._floats)
                    self.batching.bytes_per_point = kept / probe.shape[1] / (1 + self._needs_two)
        if len(probe) == 1:
            self.batching.clouds = 1
        self.behaviour = behaviour
        return behaviour

    def _find_fit(self, probe: Tensor) -> Tensor:
        """Set `fit`, and return as much of `probe` as the model takes at once."""
        conventions = list(candidates(self.model, probe, self.layout, self.channels, self.categories))
        if not conventions:
            required = ", ".join(parameters_of(self.model)[0])
            raise PointnudgeError(
                f"the model takes ({required}), which neither the data nor the settings supply. {WRAPPER}"
            )
        readings = [Reading(self.output, self.select, self.classes)]
        if self.may_be_modelnet40 and self.output != "labels":
            readings.append(replace(readings[0], classes=len(MODELNET40)))
        try:
            self.fit = first_fit(self._invoke, conventions, readings, probe)
        except Exception as error:
            try:
                probe = probe[:1]
                self.fit = first_fit(self._invoke, conventions, readings, probe)
            except PointnudgeError:
                raise error from error.__cause__
        if self.fit.reading.classes != self.classes:
            self._kept = positions(MODELNET10, MODELNET40).tolist()
        try:
            self._scores(probe[:1])
        except PointnudgeError:
            self._needs_two = True
        return probe

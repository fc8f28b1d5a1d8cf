"""Calling a model as it wants to be called. How that is gets settled once, on the first clouds."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, get_args

import torch
from torch import Tensor, nn

from pointnudge.devices import is_out_of_memory
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.networks import Network
from pointnudge.networks.blocks.grouping import Grouping
from pointnudge.plugins import summary
from pointnudge.victims.batching import Batching
from pointnudge.victims.behaviour import Behaviour, probe_from
from pointnudge.victims.calls import Call
from pointnudge.victims.capabilities import check_capabilities, is_built_in
from pointnudge.victims.construction import missing_option
from pointnudge.victims.conventions import SHAPENET_CATEGORIES, Convention, Layout, candidates, parameters_of
from pointnudge.victims.freezing import Frozen
from pointnudge.victims.generators import Generators
from pointnudge.victims.outputs import Output, Reading
from pointnudge.victims.replay import Replays
from pointnudge.victims.surroundings import Surroundings
from pointnudge.victims.trials import WRAPPER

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
    """Equal-sized clouds to logits. The fields are as declared; `call` and `behaviour` hold what was found."""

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
        for setting, value, known in (("layout", self.layout, Layout), ("output", self.output, Output)):
            if value is not None and value not in get_args(known):
                raise unknown(setting, value, get_args(known))
        for setting, least in (("batch", 1), ("channels", 3), ("categories", 1)):
            if (number := getattr(self, setting)) is not None and number < least:
                raise PointnudgeError(f"{setting} must be at least {least}, not {number}")
        module = self.model if isinstance(self.model, nn.Module) else nn.Identity()
        self._frozen, self.batching = Frozen(module), Batching(self.batch)
        self._floats = [each for each in (*module.parameters(), *module.buffers()) if each.is_floating_point()]
        ours = is_built_in(self.model)
        # A `Network` without a channel count, such as a detector's, reads its input itself, cloud by cloud.
        self._is_direct = ours or (isinstance(self.model, Network) and self.channels is None)
        self._replays: Replays | None = None
        self.probed = 0  # how many clouds it was measured on
        self.call: Call | None = None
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

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """The model in evaluation mode, with no gradient for its weights. On a card, ours replay their passes."""
        with self._frozen:
            if self._replays or not (
                self._is_direct and self.device and self.device.type == "cuda" and is_built_in(self.model)
            ):
                yield
                return
            with closing(Replays()) as self._replays:
                try:
                    yield
                finally:
                    self._replays = None

    def notes(self) -> list[str]:
        is_declared = isinstance(self.model, Network)
        calling = [] if self.call is None or is_declared else self.call.notes()
        return calling + self.surroundings.notes() + (self.behaviour.notes("The model") if self.behaviour else [])

    def for_network(self, points: Tensor) -> Tensor:
        """`points` as a `Network` takes them."""
        self._check_channels(points)
        return points[:, :, : self.channels].to(self._dtype(points))

    def __call__(self, points: Tensor, seeds: Tensor) -> Tensor:
        with self._frozen:
            known = self.behaviour if self.call is None or self.call.suits(points) else None
            behaviour = known or self._settle(points)
            if points.is_cuda and behaviour == Behaviour():
                self.batching.measure_on_card(self._scores, points)
                if known and self._replays:
                    most = self.batching.most_points(points.device, points.shape[1])
                    return self._replays.scores(self._scores, points, most)
            if known:
                return behaviour.run(self._scores, points, seeds)
            size = max(self.batching.most_points(points.device, points.shape[1]) // points.shape[1], 1)
            parts = zip(points.split(size), seeds.split(size), strict=True)  # settling may have shrunk the batch
            return torch.cat([behaviour.run(self._scores, *part) for part in parts])

    def unfrozen(self, points: Tensor) -> Tensor:
        """Logits for training: the whole batch at once, in the module's own mode, with gradients for its weights."""
        if self.behaviour is None or (self.call and not self.call.suits(points)):
            with self._frozen:
                self._settle(points)
        return self._scores(points)

    def _dtype(self, points: Tensor) -> torch.dtype:
        return self._floats[0].dtype if self._floats else points.dtype

    def _check_channels(self, points: Tensor) -> None:
        if self.channels is not None and points.shape[2] < self.channels:
            raise PointnudgeError(
                f"the model takes {self.channels} channels per point, but the clouds have {points.shape[2]}"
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
        assert self.call is not None
        try:
            return self.call.logits(self._invoke, points)
        except Exception as error:
            if isinstance(error, PointnudgeError) or is_out_of_memory(error):
                raise
            if "requires grad" in str(error):
                raise NoGradient from error
            given = f"{len(points)} clouds of {points.shape[1]} points × {points.shape[2]} channels"
            raise PointnudgeError(f"the model failed on {given} ({summary(error)})") from error

    @torch.no_grad()
    def _settle(self, points: Tensor) -> Behaviour:
        self._check_channels(points)
        generators, coarse = Generators(self.model), torch.finfo(self._dtype(points)).bits < 32
        self.behaviour, self.probed = None, max(self.probed, len(points))
        with generators.restored(points.device):
            probe = points[:1] if self._is_direct else self._find_call(points)
            behaviour = Behaviour.measured(self._scores, probe, generators, random=self.random, coarse=coarse)
            if behaviour.batch_dependent and self.call and self.call.needs_two_clouds:
                raise PointnudgeError(
                    "the model's scores for a cloud depend on the rest of its batch, and it fails on one cloud alone: "
                    "look for a BatchNorm that is in training mode or keeps no running statistics"
                )
            if isinstance(self.model, Network) and not (self._is_direct or behaviour.random):
                check_capabilities(self.model, self.for_network(probe))
        self.behaviour = behaviour
        return behaviour

    def _find_call(self, points: Tensor) -> Tensor:
        """Set `call` and the batch size that it allows. Returns the clouds on which to measure the model."""
        labels_only = self.output == "labels"
        probe = probe_from(points, min(LABELS_PROBED, max(self.batch or LABELS_PROBED, 2)) if labels_only else 2)
        if self.layout is None and probe.shape[1] <= probe.shape[2]:  # or both axis orders would run
            probe = probe.repeat(1, 4 * probe.shape[2], 1)
        conventions = list(candidates(self.model, probe, self.layout, self.channels, self.categories))
        if not conventions:
            required = ", ".join(parameters_of(self.model)[0])
            raise PointnudgeError(f"the model takes ({required}), which the data and settings do not supply. {WRAPPER}")
        reading = Reading(self.output, self.select, self.classes)
        self.call = Call.found(self._invoke, conventions, reading, probe, self.may_be_modelnet40 and not labels_only)
        if self.call.takes_one_cloud:
            self.batching.clouds, probe = 1, probe[:1]
        if self._floats and probe.device.type == "cpu":
            self.batching.measure_on_cpu(self._scores, probe[: 1 + self.call.needs_two_clouds], self._floats)
        return probe

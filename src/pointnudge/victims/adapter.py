"""Calling a model as it wants to be called, and leaving it as it was."""

import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network
from pointnudge.plugins import summary
from pointnudge.victims.outputs import Output, logits

Layout = Literal["channels_last", "channels_first", "flat", "data"]


class NoGradient(PointnudgeError):
    """The model's scores cannot be differentiated with respect to the points."""

    def __init__(self) -> None:
        super().__init__(
            "the model gives no gradient for its input (it detaches it, runs under no_grad, or leaves torch): "
            "remove that, or use the query attacks, query-search and nudge-de"
        )


def _argument_names(model: Callable[..., Any]) -> list[str]:
    if isinstance(model, torch.jit.ScriptModule):
        return [argument.name for argument in model.forward.schema.arguments[1:]]  # type: ignore[attr-defined]
    try:
        return list(inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters)
    except ValueError:  # a built-in function
        return []


def _generator_states(device: torch.device) -> tuple[Any, ...]:
    on_device = torch.cuda.get_rng_state(device).numpy().tobytes() if device.type == "cuda" else None
    _, keys, position, *_ = np.random.get_state()
    return (
        torch.get_rng_state().numpy().tobytes(),
        on_device,
        np.asarray(keys).tobytes(),
        position,
        random.getstate(),
    )


@contextmanager
def _generators_restored(device: torch.device) -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@dataclass
class Adapter:
    """Equal-sized clouds to logits. Settings left as None are worked out during the first call."""

    model: Callable[..., Any]
    layout: Layout | None = None
    channels: int | None = None
    output: Output | None = None
    select: int | str | None = None
    classes: int | None = None
    random: bool | None = None

    def __post_init__(self) -> None:
        module = self.model if isinstance(self.model, nn.Module) else nn.Identity()
        self._modules, self._weights = list(module.modules()), list(module.parameters())
        self._floats = [each for each in (*self._weights, *module.buffers()) if each.is_floating_point()]
        self._arguments = _argument_names(self.model)
        self._settled = False

    @property
    def device(self) -> torch.device | None:
        return self._floats[0].device if self._floats else None

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """The model in evaluation mode, with no gradient for its weights."""
        training = [module for module in self._modules if module.training]
        learning = [weight for weight in self._weights if weight.requires_grad]
        try:
            for module in training:
                module.training = False
            for weight in learning:
                weight.requires_grad_(False)
            yield
        finally:
            for module in training:
                module.training = True
            for weight in learning:
                weight.requires_grad_(True)

    def _check_channels(self, points: Tensor) -> None:
        if self.channels is not None and points.shape[2] < self.channels:
            raise PointnudgeError(
                f"the model takes {self.channels} channels per point, but the clouds have {points.shape[2]}"
            )

    def for_network(self, points: Tensor) -> Tensor:
        """`points` as one of our networks takes them."""
        self._check_channels(points)
        return points[:, :, : self.channels].to(self._floats[0].dtype)

    def __call__(self, points: Tensor, seeds: Tensor) -> Tensor:
        self._check_channels(points)
        with self.frozen():
            if self.random is None:
                before = _generator_states(points.device)
                with _generators_restored(points.device):
                    scores = self._scores(points)
                    self.random = _generator_states(points.device) != before
                if not self.random:
                    return scores
            return self._one_by_one(points, seeds) if self.random else self._scores(points)

    def _one_by_one(self, points: Tensor, seeds: Tensor) -> Tensor:
        scores = []
        with _generators_restored(points.device):
            for cloud, seed in zip(points.split(1), seeds.tolist(), strict=True):
                torch.manual_seed(seed)
                np.random.seed(seed % 2**32)
                random.seed(seed)
                scores.append(self._scores(cloud))
        return torch.cat(scores)

    def _conventions(self, channels: int) -> list[tuple[Layout, int | None]]:
        """The ways of calling the model that are worth trying, the likeliest first."""
        layouts: list[Layout] = ["channels_last", "channels_first", "data", "flat"]
        if self.layout is not None:
            layouts = [self.layout]
        elif "batch" in self._arguments[1:]:
            layouts = ["flat"]
        widths = [self.channels] if self.channels or channels == 3 or self._settled else [None, 3]
        return [(layout, width) for width in widths for layout in layouts]

    def _scores(self, points: Tensor) -> Tensor:
        if isinstance(self.model, Network):
            return self.model(self.for_network(points)).float()
        failures: list[Exception] = []
        for layout, channels in self._conventions(points.shape[2]):
            try:
                output = self._invoke(points[:, :, :channels], layout)
            except Exception as error:
                if "requires grad" in str(error):
                    raise NoGradient from error
                failures.append(error)
                continue
            scores = logits(
                output,
                clouds=len(points),
                count=points.shape[1],
                kind=self.output,
                select=self.select,
                classes=self.classes,
                channels_first=layout == "channels_first",
            )
            self.layout, self.channels, self._settled = layout, channels, True
            return scores.to(points.device)
        hint = "" if self._settled else "; check its point count and channels, or set channels_first or layout"
        raise PointnudgeError(
            f"the model failed on {len(points)} clouds of {points.shape[1]} points × {points.shape[2]} channels "
            f"({summary(failures[0])}){hint}"
        ) from failures[0]

    def _invoke(self, points: Tensor, layout: Layout) -> Any:
        points = points.detach() if self.output == "labels" else points
        # Always a copy: models often normalise their input in place.
        points = (points.mT if layout == "channels_first" else points).to(
            self._floats[0].dtype if self._floats else points.dtype,
            copy=True,
            memory_format=torch.contiguous_format,
        )
        if layout in ("channels_last", "channels_first"):
            return self.model(points)
        rows = points.flatten(0, 1)
        batch = torch.arange(len(points), device=points.device).repeat_interleave(points.shape[1])
        pos, x = rows[:, :3], rows[:, 3:] if rows.shape[1] > 3 else None
        if layout == "data":
            return self.model(SimpleNamespace(pos=pos, x=x, normal=x, batch=batch, num_graphs=len(points)))
        if {"x", "pos", "batch"} <= set(self._arguments):
            return self.model(x=x, pos=pos, batch=batch)
        return self.model(pos if self._arguments[:1] == ["pos"] else rows, batch)

"""Finding, by trial, the convention in which a model runs, or saying why there is none."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pointnudge.devices import is_out_of_memory
from pointnudge.errors import PointnudgeError
from pointnudge.plugins import summary
from pointnudge.victims.behaviour import differ
from pointnudge.victims.conventions import Convention
from pointnudge.victims.outputs import Reading

Invoke = Callable[[Tensor, Convention], Any]  # clouds and a convention to whatever the model returns

WRAPPER = (
    "If it takes its input in another way, write a wrapper for points (B, N, C): "
    "class Wrapper(YourModel): def forward(self, points): return super().forward(<its arguments, from points>)"
)


class Fit(NamedTuple):
    convention: Convention
    reading: Reading

    def logits(self, invoke: Invoke, points: Tensor) -> Tensor:
        return self.reading.logits(invoke(points, self.convention), *points.shape[:2])


class _Counter(TorchFunctionMode):
    """Counts the operations that succeed and give a tensor."""

    count = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        self.count += isinstance(result, Tensor)
        return result


def _quietly(invoke: Invoke, probe: Tensor, convention: Convention) -> Any:
    with warnings.catch_warnings(action="ignore"):  # a wrong convention gives warnings that would only mislead
        return invoke(probe, convention)


def _fitted(output: Any, convention: Convention, readings: Sequence[Reading], probe: Tensor) -> Fit:
    errors = []
    for reading in readings:
        try:
            reading = replace(reading, channels_first=convention.layout == "channels_first")
            reading = reading.settled(output, *probe.shape[:2])
            reading.logits(output, *probe.shape[:2])
            return Fit(convention, reading)
        except PointnudgeError as error:
            errors.append(error)
    raise errors[0]


def _heeds_order(fit: Fit, invoke: Invoke, probe: Tensor) -> bool:
    """Whether shuffling the points changes the scores by more than sampling other points would."""
    order = torch.randperm(probe.shape[1], generator=torch.Generator().manual_seed(0))
    scores, shuffled = fit.logits(invoke, torch.stack([probe[0], probe[0, order]]))
    return differ(scores[order] if scores.ndim == 2 else scores, shuffled, 0.02)


def _unscrambled(fit: Fit, others: Iterable[Convention], invoke: Invoke, probe: Tensor) -> Fit:
    """A model that reshapes its input runs in either axis order. In the wrong one, the points' order matters."""
    twin = Fit(replace(fit.convention, layout="channels_first"), replace(fit.reading, channels_first=True))
    if fit.convention.layout != "channels_last" or twin.convention not in others:
        return fit
    try:
        return twin if _heeds_order(fit, invoke, probe) and not _heeds_order(twin, invoke, probe) else fit
    except Exception:  # as for most models, only one order runs
        return fit


def first_fit(invoke: Invoke, conventions: Sequence[Convention], readings: Sequence[Reading], probe: Tensor) -> Fit:
    """The first of `conventions` in which the model gives scores for `probe`."""
    unreadable = None
    for convention in conventions:
        try:
            output = _quietly(invoke, probe, convention)
        except Exception as error:
            if is_out_of_memory(error) or isinstance(error, PointnudgeError):
                raise
            continue
        try:
            return _unscrambled(_fitted(output, convention, readings, probe), conventions, invoke, probe)
        except PointnudgeError as error:
            if convention.layout != "channels_last" or "neither" not in str(error):
                raise
            unreadable = unreadable or error
    raise unreadable or _furthest_failure(invoke, conventions, probe)


def _furthest_failure(invoke: Invoke, conventions: Sequence[Convention], probe: Tensor) -> PointnudgeError:
    failures = []
    for convention in conventions:
        with _Counter() as preparing, suppress(Exception):
            convention.inputs(probe, probe.dtype)
        try:
            with _Counter() as running:
                _quietly(invoke, probe, convention)
        except Exception as error:
            failures.append((running.count - preparing.count, convention, error))
    if not failures:
        return PointnudgeError("the model fails on some passes and not on others")
    _, convention, cause = max(failures, key=lambda failure: failure[0])
    given = f"{len(probe)} clouds of {probe.shape[1]} points × {probe.shape[2]} channels"
    failed = PointnudgeError(
        f"the model failed on {given}. It got furthest when given {convention}: {summary(cause).rstrip('.')}. {WRAPPER}"
    )
    failed.__cause__ = cause
    return failed

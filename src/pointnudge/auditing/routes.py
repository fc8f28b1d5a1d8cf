"""Finding a gradient that can be trusted, whatever stands in its way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from pointnudge.auditing.gradient_test import fault_of, flat_clouds, measured_slopes, scores_respond
from pointnudge.auditing.unmasking import Unmasked
from pointnudge.data.dataset import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.victims.capabilities import is_built_in
from pointnudge.victims.defense import Defense, StraightThrough
from pointnudge.victims.detector import Detector
from pointnudge.victims.victim import Victim

Route = tuple[Defense, ...]  # what an attack runs the undefended model behind

_BETTER = 1.25  # how many times another gradient must beat the victim's own to be used beside it


@dataclass(frozen=True)
class Access:
    """What attacks can get from a victim."""

    routes: list[Route]  # each white-box attack runs along all of these
    sound: bool  # whether one of them passed the gradient test
    scores: bool  # whether the scores can guide a search
    labels_only: bool = False
    bare_gradient: bool = False  # whether the model has one without its defences, for attacks that are blind to them
    fault: str | None = None  # of the victim's own gradient
    adaptation: str | None = None  # what was done about it


def _candidates(victim: Victim, defenses: Route) -> Iterator[tuple[Route, str]]:
    """Other routes to a gradient, the least intrusive first."""
    straight = tuple(StraightThrough(inner=each) if each.maps_clouds else each for each in defenses)
    if straight != defenses:
        yield straight, "The attacks passed their gradient straight through the defence."
    if not is_built_in(victim.detector if isinstance(victim, Detector) else victim.model) and not victim.labels_only:
        for route, ignores_no_grad in product(dict.fromkeys([defenses, straight]), (False, True)):
            unmasked = Unmasked(ignores_no_grad=ignores_no_grad)
            yield (*route, unmasked), "The attacks passed their gradient through the model's rounding and detaching."


def access_to(bare: Victim, defenses: Route, sample: Dataset, step: float) -> Access:
    """Test the gradient of `bare` behind `defenses` with steps of length `step`, and look for a better one."""
    if bare.labels_only:
        return Access(
            [], sound=False, scores=False, labels_only=True, fault="is missing, since it returns only a class"
        )
    own = measured_slopes(bare.behind(*defenses), sample, step)
    undefended, fault = measured_slopes(bare, sample, step) if defenses else own, fault_of(own)
    routes = [] if flat_clouds(own) else [defenses]
    access = Access(
        routes, fault is None, scores_respond(undefended), bare_gradient=not flat_clouds(undefended), fault=fault
    )
    for route, adaptation in _candidates(bare, defenses):
        try:
            slopes = measured_slopes(bare.behind(*route), sample, step)
        except PointnudgeError, RuntimeError:  # the model cannot run that way, for instance an in-place step
            continue
        if fault_of(slopes) is None and (fault or slopes.gain.sum() > _BETTER * own.gain.sum()):
            return replace(access, routes=[route, *routes], sound=True, adaptation=adaptation)
    return access

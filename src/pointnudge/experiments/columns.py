"""The names of a run's columns, and the check that a plan's tables and charts use no others."""

from collections.abc import Iterator

from pointnudge.budget import LIMITS
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.evaluation.rows import CONTEXT, MEASURES, SETUP
from pointnudge.experiments.plan import Plan
from pointnudge.result import OPTIONAL


def setting_columns(plan: Plan) -> dict[str, str]:
    """The column of each limit and swept key: `steps` for `attack.steps`, or the whole key if that is taken."""
    limits = [f"budget.{name}" for name in LIMITS]
    names = {key: key.partition(".")[2] for key in (*limits, *(key for grid in plan.grid for key in grid.sweep))}
    columns = {}
    for key, name in names.items():
        shared = key not in limits and list(names.values()).count(name) > 1
        columns[key] = key if shared or name in (*MEASURES, *SETUP, *CONTEXT) else name
    return columns


def _uses(plan: Plan) -> Iterator[tuple[str, list[str]]]:
    """Each part of the plan that names columns, with those names."""
    for table in plan.tables:
        yield f"table {table.caption!r}", [*table.where, *table.rows, *table.columns, *table.measures]
    for chart in plan.charts:
        across = [] if chart.x is None else [chart.x]
        yield f"chart {chart.caption!r}", [*chart.where, *across, *chart.series, *chart.panels, *chart.measures]
    if plan.best is not None:
        yield "best", [*plan.best.per, plan.best.measure]
    if plan.paper is not None:
        yield "paper", [*plan.paper.keys, *plan.paper.measures]


def metrics_of(plan: Plan) -> tuple[str, ...]:
    """The optional metrics that the plan asks for, or that one of its tables or charts shows."""
    named = {*plan.metrics, *(name for _, names in _uses(plan) for name in names)}
    return tuple(name for name in OPTIONAL if name in named)


def check_columns(plan: Plan) -> None:
    """Raise now for a name that would otherwise spoil the report, after all the work."""
    known = (*SETUP, *CONTEXT, *setting_columns(plan).values(), *MEASURES)
    for place, names in _uses(plan):
        for name in names:
            if name not in known:
                raise PointnudgeError(f"{place}: {unknown('column', name, known)}")

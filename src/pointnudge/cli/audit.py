from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from pointnudge.cli import options, terminal
from pointnudge.cli.model_options import ModelOptions
from pointnudge.errors import PointnudgeError

if TYPE_CHECKING:
    from pointnudge.evaluation.results import Results

_CHOOSING = ("split", "limit", "balanced", "seed")  # options that choose the audited clouds
_OPTIONS = {"defenses": "--defense"}  # those that are not named after their field
_GENERATED = 34  # how many generated shapes are audited without --limit


def _share(text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = -1.0
    if not 0 <= number <= 100:
        raise PointnudgeError(f"--fail-under must be an accuracy such as 0.4 or 40%, not {text}")
    return number / 100 if text.endswith("%") or number > 1 else number


def _words(inputs: options.Inputs, argument: object, of_model: bool) -> tuple[str, ...]:
    """What another command needs on its line to load the same model, or the same data."""
    words, own = [] if argument is None else [str(argument)], {each.name for each in fields(ModelOptions)}
    for each in fields(inputs):
        value = getattr(inputs, each.name)
        if (each.name in own) == of_model and each.name not in _CHOOSING and value != each.default:
            option = _OPTIONS.get(each.name, f"--{each.name.replace('_', '-')}")
            for one in value if isinstance(value, list) else [value]:
                words += [option] if one is True else [option, str(one)]
    return tuple(words)


def _has_training_split(inputs: options.Inputs, data: Path | None) -> bool:
    try:
        replace(inputs, split="train", limit=None, classes=None).data(data)
    except PointnudgeError:
        return False
    return True


def _threats(named: list[str], suite: Path | None) -> list[Any] | None:
    """A suite's threats replace the standard ones. Names choose among its threats, or add standard ones to them."""
    from pointnudge.auditing.suite import read_suite

    own = {} if suite is None else read_suite(suite)
    names = named if own.keys() & set(named) else [*own, *named]
    return [own.get(name, name) for name in names] or None


def _why_it_fails(results: Results, floor: float) -> str | None:
    assert results.audit is not None
    if not results.audit["trusted"]:
        return "the audit is not trusted"
    if not results.audit["complete"]:
        return f"{', '.join(results.audit['not_run'])} did not run"
    return f"robust accuracy is under {floor:.1%}" if (results.robust_accuracy.value or 0.0) < floor else None


@options.with_inputs
def audit(
    inputs: options.Inputs,
    model: options.Model = "pointnet",
    data: Annotated[Path | None, Argument(help="A file, folder or data set. [default: generated shapes]")] = None,
    out: Annotated[Path, Option(help="The folder for report.html and results.json.")] = Path("pointnudge-audit"),
    threat: Annotated[list[str] | None, Option(help="Run only this threat; repeatable. See `list threats`.")] = None,
    level: Annotated[str, Option(help="The largest budgets to run: small, medium or large.")] = "large",
    attack: Annotated[
        list[str] | None, Option(metavar="SPEC", help="Add this attack to the threats that it suits; repeatable.")
    ] = None,
    suite: Annotated[Path | None, Option(help="A TOML file of threats to run in place of the standard ones.")] = None,
    surrogate: Annotated[str | None, Option(help="The model that transfer attacks are made on.")] = None,
    fail_under: Annotated[
        str | None, Option(help="Exit with 1 unless the audit is trusted, complete, and at least this robust, as 40%.")
    ] = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Attack a model under each threat at several budgets, and write a report."""
    import pointnudge as pn
    from pointnudge.auditing.advice import Invocation
    from pointnudge.cli.summary import print_audit
    from pointnudge.data.selection import drawn
    from pointnudge.evaluation.inputs import task_for
    from pointnudge.training.provenance import FittedToAll, unseen

    floor, threats = None if fail_under is None else _share(fail_under), _threats(threat or [], suite)
    with terminal.working():
        victim, source = replace(inputs, limit=inputs.limit or (None if data else _GENERATED)).load(model, data)
        if data is not None and getattr(victim.model, "trained_on", None):  # draw among the held-out clouds
            with suppress(FittedToAll):
                source = unseen(victim, replace(inputs, limit=None).load(model, data)[1])
        source = drawn(source, inputs.limit or task_for(victim, source).audited, inputs.seed, inputs.balanced)
        results = pn.audit(
            victim,
            source,
            out=out,
            surrogate=None if surrogate is None else pn.load_model(surrogate, device=inputs.device),
            threats=threats,
            attacks=attack or (),
            level=level,
            seed=inputs.seed,
            scheduler=scheduler,
            name="generated shapes" if data is None else data.resolve().name,
            invocation=Invocation(
                _words(inputs, model, of_model=True),
                _words(inputs, data, of_model=False),
                out,
                data is None or not source.has_splits or _has_training_split(inputs, data),
            ),
        )
    terminal.print_notes(results.notes)
    if json:
        terminal.print_json(results.as_json())
    else:
        print_audit(results, out)
    if floor is not None and (cause := _why_it_fails(results, floor)):
        terminal.print_notes([f"--fail-under is not met: {cause}."])
        raise Exit(1)

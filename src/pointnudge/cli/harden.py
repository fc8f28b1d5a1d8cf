from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pointnudge.cli import options, terminal
from pointnudge.cli.train import Epochs, RecipeChanges, print_epoch


@options.with_inputs
def harden(
    inputs: options.Inputs,
    model: options.Model,
    out: Annotated[Path, Option(help="The .safetensors or .pt file. Running again after an interruption resumes.")],
    data: Annotated[Path | None, Argument(help="A labelled data set. [default: generated shapes]")] = None,
    threat: Annotated[list[str] | None, Option(help="A threat of the audit; repeatable. [default: dense]")] = None,
    level: Annotated[str, Option(help="The budgets to train against: small, medium or large.")] = "medium",
    epochs: Epochs = None,
    recipe: RecipeChanges = "",
    json: options.Json = False,
) -> None:
    """Fine-tune a model against the audit's threats, and audit it before and after.

    It trains on the training split. --split and --limit choose the clouds that are audited.
    """
    from pointnudge.api import hardening
    from pointnudge.data.selection import drawn
    from pointnudge.networks.checkpoints.storage import SUFFIXES
    from pointnudge.report.tables import record_table
    from pointnudge.specs import parse_settings

    options.check_output(out, SUFFIXES, [model, inputs.weights, data])
    changes: dict[str, Any] = {"seed": inputs.seed, "epochs": epochs} | parse_settings(recipe)
    with terminal.working():
        victim, test = inputs.load(model, data)
        if inputs.limit is None:
            test = drawn(test, hardening.audited_clouds(victim, test), inputs.seed, inputs.balanced)
        result = hardening.harden(
            victim, replace(inputs, split="train", limit=None).data(data), out=out, test=test, threats=threat,
            level=level, on_epoch=print_epoch, **changes,
        )  # fmt: skip
    terminal.print_notes(result.notes)
    if json:
        audits = {"before": result.before.audit, "after": result.after.audit, "comparison": result.comparison}
        terminal.print_json({"out": str(out), "epochs": [asdict(epoch) for epoch in result.epochs]} | audits)
    else:
        caption = "Accuracy on held-out clouds, before (first) and after (second); p is from an exact paired test"
        terminal.print_table(record_table(caption, result.comparison))
        print(f"\nSaved {out}")

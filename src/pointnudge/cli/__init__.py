"""The command line. Commands import the library only when they run, so that `--help` answers at once."""

import os
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from pointnudge import __version__
from pointnudge.allocator import keep_freed_memory
from pointnudge.cli import attack, audit, certify, compare, export, harden, listing, predict, run, show, terminal, train
from pointnudge.errors import PointnudgeError


def _described(error: BaseException) -> str:
    if isinstance(error, PointnudgeError | OSError):
        return str(error)
    cause = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]}"
    from pointnudge.devices import is_out_of_memory

    if isinstance(error, Exception) and is_out_of_memory(error):
        return f"out of memory ({cause}): use fewer points or a smaller --batch"
    return f"unexpected {cause} (POINTNUDGE_DEBUG=1 shows where)"


def _exiting_with_2(command: Callable[..., None]) -> Callable[..., None]:
    """Exit code 1 means that a gate failed, so no error may end with it, nor a `sys.exit` in the user's code."""

    @wraps(command)
    def guarded(*args: Any, **kwargs: Any) -> None:
        try:
            command(*args, **kwargs)
        except typer.Exit:
            raise
        except (Exception, SystemExit) as error:
            if os.environ.get("POINTNUDGE_DEBUG"):
                terminal.print_error(traceback.format_exc())
            terminal.print_error(f"error: {_described(error)}")
            raise typer.Exit(2) from error

    return guarded


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    audit.audit, predict.predict, attack.attack, run.run, run.reproduce, train.train, harden.harden,
    certify.certify, show.show, compare.compare, export.export,
):  # fmt: skip
    app.command()(_exiting_with_2(command))
app.command("list")(_exiting_with_2(listing.listing))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pointnudge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure how easily point-cloud networks are fooled, and what defends them."""


def main(arguments: list[str] | None = None) -> None:
    keep_freed_memory()
    with terminal.session():
        app(arguments, prog_name="pointnudge")

"""The command line. Commands import the library only when they run, so that `--help` answers at once."""

import ctypes
import platform
import sys
from typing import Annotated

import typer

from pointnudge import __version__, progress
from pointnudge.cli import attack, audit, certify, compare, export, listing, predict, run, show, train
from pointnudge.cli.terminal import progress_bar
from pointnudge.errors import PointnudgeError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    audit.audit, predict.predict, attack.attack, run.run, run.reproduce, train.train, certify.certify, show.show,
    compare.compare, export.export,
):  # fmt: skip
    app.command()(command)
app.command("list")(listing.listing)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pointnudge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure how easily point-cloud networks are fooled, and what defends them."""


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks: otherwise page faults take much of each pass through a network."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**28)


def main(arguments: list[str] | None = None) -> None:
    keep_freed_memory()
    try:
        with progress.shown_by(progress_bar if sys.stderr.isatty() else None):
            app(arguments, prog_name="pointnudge")
    except (PointnudgeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)

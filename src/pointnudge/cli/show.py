import sys
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointnudge.cli import options
from pointnudge.errors import PointnudgeError

_SHOWN = 60


def show(
    file: Annotated[Path, Argument(help="A result of `attack`.")],
    out: Annotated[Path | None, Option(help="A .html page, or a .ply of one cloud. [default: FILE.html]")] = None,
    index: Annotated[int | None, Option(help="Only this cloud. [default: the first 60; for .ply, 0]")] = None,
) -> None:
    """Show clouds before and after an attack in 3-D, or export one to PLY."""
    from pointnudge.report.page import write_viewer
    from pointnudge.result import Result

    result, page = Result.load(file), out or file.with_name(file.name + ".html")
    options.check_output(page, (".html", ".ply"), [file])
    if index is not None and not 0 <= index < len(result):
        raise PointnudgeError(f"--index must be from 0 to {len(result) - 1}, not {index}")
    if page.suffix.lower() == ".ply":
        result.write_ply(page, index or 0)
    else:
        write_viewer(result, list(range(min(len(result), _SHOWN))) if index is None else [index], page)
    print(f"Wrote {page}")
    if out is None and sys.stdout.isatty():
        webbrowser.open(page.resolve().as_uri())

import re
import sys
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointnudge.cli import options
from pointnudge.errors import PointnudgeError


def _numbers(index: str | None, count: int) -> range:
    if index is None:
        return range(count)
    if found := re.fullmatch(r"(\d+)(?:-(\d+))?", index):
        numbers = range(int(found[1]), int(found[2] or found[1]) + 1)
        if numbers and numbers[-1] < count:
            return numbers
    raise PointnudgeError(f"--index must be from 0 to {count - 1}, or a range such as 0-{count - 1}, not {index}")


def show(
    file: Annotated[Path, Argument(help="A run folder, or a result of `attack`.")],
    out: Annotated[
        Path | None, Option(help="A .html page; or one cloud as .ply or .npy. [default: FILE.html, or in the folder]")
    ] = None,
    index: Annotated[
        str | None, Option(metavar="N or N-M", help="Only these clouds, from 0. [default: all; for one cloud, 0]")
    ] = None,
    threat: Annotated[str | None, Option(help="For one cloud of an audit: this threat's smallest attack.")] = None,
    row: Annotated[int | None, Option(help="For one cloud of a run: the attack in this row of its results.")] = None,
) -> None:
    """Show clouds before and after an attack in 3-D, or save one. By default that is its smallest fooling attack."""
    from pointnudge.files import write_output, write_text
    from pointnudge.report.sources import open_source

    source = open_source(file)
    if out is not None:
        options.check_output(out, (".html", ".ply", ".npy"), [file] * file.is_file())
    saving = out is not None and out.suffix.lower() != ".html"
    if not len(source) and (saving or index is not None):
        raise PointnudgeError(f"{file} holds figures only, and no clouds")
    numbers = _numbers(index, len(source))
    if out is not None and saving:
        if index is not None and len(numbers) > 1:
            raise PointnudgeError(f"a {out.suffix} file holds one cloud: give --index one number")
        source.attempt(numbers[0], threat, row).save(out)
        return print(f"Wrote {out}")
    if threat is not None or row is not None:
        raise PointnudgeError("--threat and --row choose the cloud for a .ply or .npy file; a page has filters")
    if out is None and source.folder is not None:
        page = write_output(source.folder, "view.html", source.page(numbers, source.folder))
    else:
        page = out or file.with_name(file.name + ".html")
        write_text(page, source.page(numbers, page.parent))
    print(f"Wrote {page}")
    if out is None and sys.stdout.isatty():
        webbrowser.open(page.resolve().as_uri())

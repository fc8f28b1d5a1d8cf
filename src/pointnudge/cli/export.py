from pathlib import Path
from typing import Annotated

from typer import Option

from pointnudge.cli import options
from pointnudge.cli.compare import Run


def export(run: Run, out: Annotated[Path, Option(help="A .csv, .md or .tex file.")]) -> None:
    """Write a run's table as CSV, Markdown or LaTeX."""
    from pointnudge.evaluation.results import Results
    from pointnudge.report.export import export as write

    options.check_output(out, (".csv", ".md", ".tex"), [])
    write(Results.load(run), out)
    print(f"Wrote {out}")

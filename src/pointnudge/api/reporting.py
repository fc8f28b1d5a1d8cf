"""Doing a job in a run folder, and writing its results and report there."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from pointnudge.evaluation.results import Results
from pointnudge.experiments.store import Store, opened


def reported(work: Callable[[Store], Results], out: str | Path | None) -> Results:
    if out is None:
        with tempfile.TemporaryDirectory() as folder:
            return work(Store(Path(folder)))
    from pointnudge.report.page import write_report

    with opened(Path(out)) as store:
        results = work(store)
        results.save(store.folder / "results.json")
        write_report(results, store.folder)
    return results

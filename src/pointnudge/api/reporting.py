"""Doing a job in a run folder, and writing its results and report there."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from pointnudge.evaluation.results import Results
from pointnudge.experiments.folder import RESULTS, mark_finished, opened
from pointnudge.experiments.store import Store
from pointnudge.files import write_output


def reported(work: Callable[[Store], Results], out: str | Path | None) -> Results:
    if out is None:
        with tempfile.TemporaryDirectory() as folder:
            return work(Store(Path(folder)))
    from pointnudge.report.page import write_report

    with opened(Path(out)) as store:
        results = work(store)
        mark_finished(store, reusable=results.audit is None)  # a verdict on a model is always made afresh
        write_output(store.folder, RESULTS, json.dumps(results.as_json(), allow_nan=False))
        write_report(results, store.folder)
    return results

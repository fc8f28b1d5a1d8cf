"""What `show` can open: a run folder, or one attack's result."""

from dataclasses import dataclass
from pathlib import Path

from pointnudge.errors import PointnudgeError, unknown
from pointnudge.evaluation.failures import Attempt, fates_in
from pointnudge.evaluation.results import Results
from pointnudge.experiments.saved import SavedRun
from pointnudge.report.page import result_page, run_page
from pointnudge.result import Result


@dataclass(frozen=True)
class ResultSource:
    result: Result
    path: Path
    folder: None = None

    def __len__(self) -> int:
        return len(self.result)

    def page(self, numbers: range, page_folder: Path) -> str:
        return result_page(self.result, self.path, numbers, page_folder)

    def attempt(self, number: int, threat: str | None, row: int | None) -> Attempt:
        if threat is not None or row is not None:
            raise PointnudgeError(f"{self.path} holds one attack: --threat and --row are for a run folder")
        return next(fates_in(self.result, range(number, number + 1))).attempts[0]


@dataclass(frozen=True)
class RunSource:
    run: SavedRun
    folder: Path

    def __len__(self) -> int:
        return len(self.run)

    def page(self, numbers: range, page_folder: Path) -> str:
        return run_page(self.run, numbers, page_folder)

    def attempt(self, number: int, threat: str | None, row: int | None) -> Attempt:
        """Cloud `number` as `row` left it; or else after the smallest attack that fools it, of `threat` if given."""
        rows, only = self.run.results.rows, range(number, number + 1)
        if row is not None and threat is not None:
            raise PointnudgeError("give --threat or --row, not both")
        if row is not None:
            attempts = {each.row: each for each in next(self.run.attempts(only))[1]}
            if row not in attempts:
                raise PointnudgeError(f"--row must be from {min(attempts)} to {max(attempts)}, not {row}")
            return attempts[row]
        if threat is not None and threat not in (threats := {each["threat"]: 0 for each in rows if "threat" in each}):
            raise unknown("threat", threat, threats)
        fate = next(self.run.fates(only))
        for each in fate.attempts:
            if each.outcome in ("fooled", "wrong") and threat in (None, rows[each.row].get("threat")):
                return each
        why = "was wrong already" if fate.outcome == "wrong already" else f"withstood {threat or 'every attack'}"
        raise PointnudgeError(f"cloud {number} {why}; --row saves it as any one row left it")


def open_source(path: Path) -> ResultSource | RunSource:
    if path.is_dir() or path.suffix.lower() == ".json":
        folder = path if path.is_dir() else path.parent
        return RunSource(SavedRun(Results.load(path), folder), folder)
    return ResultSource(Result.load(path), path)

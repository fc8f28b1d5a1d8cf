"""An audit's outcome in the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING

from pointnudge.cli import terminal

if TYPE_CHECKING:
    from pointnudge.evaluation.results import Results

_CLASSES = 4


def print_audit(results: Results, out: Path) -> None:
    """Print the tables, and then the verdict, which stays on the screen."""
    from pointnudge.report.audit_tables import class_table, further_tables, threat_table
    from pointnudge.report.verdict import verdict

    audit = results.audit
    assert audit is not None
    print(results.title)
    for table in (threat_table(audit, attackers=False), *further_tables(results, audit), class_table(audit, _CLASSES)):
        terminal.print_table(table)
    said = verdict(audit)
    print(f"\n{said.headline}.", said.explanation, sep="\n")
    print(f"\n{said.status}.", *said.reasons, *said.remarks)
    print(f"Weakest spot: {said.weakest}")
    for advice in said.advice:
        print(f"\n{advice['text']}" + f"\n    {advice['command']}" * bool(advice["command"]))
    print(f"\nReport: {out / 'report.html'}")

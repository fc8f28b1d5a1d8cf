"""An audit in a few lines of Markdown, for a pull request or a CI log."""

import textwrap

from pointnudge.evaluation.audit_schema import Findings
from pointnudge.printable import printable
from pointnudge.report.audit_tables import threat_table
from pointnudge.report.markdown import escaped, markdown
from pointnudge.report.verdict import verdict


def summary(title: str, audit: Findings) -> str:
    said = verdict(audit)
    blocks = [
        f"### {escaped(title)}",
        f"**{escaped(said.headline)}.** {escaped(said.explanation)}",
        f"**{said.status}.** {escaped(' '.join(said.reasons))}",
        f"**Weakest spot:** {escaped(said.weakest)}",
        markdown(threat_table(audit, attackers=False)).rstrip() if audit["threats"] else "",
    ]
    for advice in said.advice:
        blocks += [escaped(advice["text"]), textwrap.indent(printable(advice["command"]), "    ")]
    return "\n\n".join(filter(None, blocks)) + "\n"

"""An audit's outcome in words: how robust, whether that is trusted, where it is weakest, and what to run next."""

from dataclasses import dataclass
from typing import NamedTuple

from pointnudge.evaluation.audit_schema import Advice, Findings, ThreatFindings
from pointnudge.evaluation.rows import StoredRate
from pointnudge.report.cells import counted, score_cell, text


class Words(NamedTuple):
    """What a task's readers call its measure and a successful attack."""

    measure: str = "accuracy"
    fooled: str = "fooled"
    right: str = "classified correctly"
    example: str = "cloud"


_WORDS = {"objects": Words("recall", "hidden", "found", "object"), "points": Words(right="labelled correctly")}


def words_for(audit: Findings | None) -> Words:
    return _WORDS.get(audit["task"]["unit"] if audit else "", Words())


def sentence(words: str) -> str:
    """`words` with a capital and a full stop."""
    return words[:1].upper() + words[1:].rstrip(".") + "."


def threat_title(threat: ThreatFindings) -> str:
    """What the report calls a threat wherever it appears: its title, and the name that `--threat` takes."""
    title = sentence(threat["title"])[:-1]
    return title if title.lower() == threat["name"].lower() else f"{title} ({threat['name']})"


def budget_note(audit: Findings) -> str:
    radius = text(audit["cloud_radius"])
    unit = (
        "metres" if "detection" in audit else f"the model's input units, in which a typical cloud has radius {radius}"
    )
    return f"A budget limits how much the attacker may change. Lengths are in {unit}."


def share(rate: StoredRate) -> str:
    return score_cell(rate).text


@dataclass(frozen=True)
class Verdict:
    """The same sentences open the page, the terminal's summary and `summary.md`."""

    headline: str
    explanation: str
    sound: bool  # trusted, and every requested threat ran
    status: str
    reasons: list[str]
    weakest: str
    advice: list[Advice]
    remarks: list[str]  # how the attacks were adapted to the model


def _floors(audit: Findings) -> list[str]:
    """What is proven, if anything is: the certified floor at the largest budget of the first threat that has one."""
    proven = ([each for each in threat["levels"] if each["certified"]] for threat in audit["threats"])
    return [
        f" Against any attack within “{level['described']}”, at least {share(floor)} is proven."
        for level in next(filter(None, proven), [])[-1:]
        if (floor := level["certified"])
    ]


def _explanation(audit: Findings) -> str:
    words, clean, robust = words_for(audit), audit["clean_accuracy"], audit["robust_accuracy"]
    if not audit["levels"]:
        return f"Of {counted(clean['total'], clean['of'])}, {clean['count']:,} are {words.right}."
    attacks = f"the worst of all attacks up to the {audit['levels'][-1]['name']} budget"
    after = f"{robust['count']:,} after {attacks}"
    if robust["count"] == clean["count"]:
        after = f"as many after {attacks}"
    return (
        f"Of {counted(clean['total'], clean['of'])}, {clean['count']:,} are {words.right} without an attack, "
        f"and {after} (95% interval: {robust['low']:.0%} to {robust['high']:.0%}). "
        "That is an upper bound: a stronger attack may exist." + "".join(_floors(audit))
    )


def _weakest(audit: Findings) -> str:
    measure = words_for(audit).measure
    for threat in audit["threats"]:
        if threat["name"] == audit["weakest"]:
            clean = audit["clean_accuracy"]["count"]
            level = next(each for each in threat["levels"] if each["accuracy"]["count"] < clean)
            return (
                f"{threat_title(threat)}. At the {level['level']} budget ({level['described']}), {measure} is "
                f"{share(level['accuracy'])}. Halving it takes {threat['half']['described']}."
            )
    return f"No threat lowered the {measure}." if audit["threats"] else "Unknown, because no attack ran."


def verdict(audit: Findings) -> Verdict:
    measure, clean, robust = words_for(audit).measure, audit["clean_accuracy"], audit["robust_accuracy"]
    change = f"falls from {share(clean)} to" if robust["count"] < clean["count"] else "stays at"
    attacked = f"{change} {share(robust)} under attack" if audit["levels"] else f"is {share(clean)}; no attack ran"
    skipped = [sentence(f"the {name} threat did not run: {why}") for name, why in audit["not_run"].items()]
    status = "Trusted" if audit["complete"] else "Incomplete"
    passed = ["No check on the model, the data or the attacks casts doubt on these figures."]
    return Verdict(
        headline=f"{measure.capitalize()} {attacked}",
        explanation=_explanation(audit),
        sound=audit["trusted"] and audit["complete"],
        status=status if audit["trusted"] else "Not trusted",
        reasons=(passed if audit["trusted"] else audit["doubts"]) + skipped,
        weakest=_weakest(audit),
        advice=audit["advice"],
        remarks=[each for each in audit["warnings"] if each not in audit["doubts"]],
    )

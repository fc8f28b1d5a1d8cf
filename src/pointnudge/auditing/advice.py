"""What to run next, as complete commands."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from pointnudge.detection import DETECTION
from pointnudge.evaluation.audit_schema import Advice, Findings
from pointnudge.victims.victim import Victim

_HARMFUL = 0.75  # of the clean accuracy: a threat that leaves less is worth a remedy
_TRAINABLE = ("dense", "few-point")


@dataclass(frozen=True)
class Invocation:
    """How an audit was asked for on the command line."""

    inputs: tuple[str, ...]  # the model, the data, and the options that say how to load them
    out: Path


def _harden(threats: list[str], level: str, invocation: Invocation | None) -> str:
    if invocation is None:
        return f"pn.harden(victim, training_data, threats={threats!r}, level={level!r})"
    chosen = [word for threat in threats for word in ("--threat", threat)]
    out = invocation.out.with_name(f"{invocation.out.name}-hardened.safetensors")
    return shlex.join(["pointnudge", "harden", *invocation.inputs, *chosen, "--level", level, "--out", str(out)])


def advice(findings: Findings, victim: Victim, invocation: Invocation | None) -> list[Advice]:
    """A remedy for the harmful threats, among those that fine-tuning is known to help against."""
    if not isinstance(victim.model, nn.Module) or victim.task == DETECTION or not findings["trusted"]:
        return []
    enough = _HARMFUL * findings["clean_accuracy"]["count"]
    harm = {
        threat["name"]: [each["level"] for each in threat["levels"] if each["accuracy"]["count"] < enough]
        for threat in findings["threats"]
        if threat["name"] in _TRAINABLE
    }
    if not (harmful := [name for name, levels in harm.items() if levels]):
        return []
    level = "small" if findings["levels"][-1]["name"] == "small" else "medium"
    text = (
        f"Over a quarter of the accuracy is lost to {', '.join(harmful)}. Fine-tune the model against that: "
        "this command ends with an audit of before and after."
    )
    return [{"text": text, "command": _harden(harmful, level, invocation)}]

"""What to run next, as complete commands."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from pointnudge.auditing.detection import FOLDER
from pointnudge.detection import DETECTION
from pointnudge.evaluation.audit_schema import Advice, Findings
from pointnudge.evaluation.threat_curves import LEVELS
from pointnudge.task import CLASSIFICATION
from pointnudge.victims.victim import Victim

_HARMFUL = 0.75  # of the clean accuracy: a threat that leaves less is worth a remedy
_DENSE, _FEW = {"dense", "transfer"}, {"few-point", "query", "add"}
_TRAINING_DATA = "TRAINING_DATA"


@dataclass(frozen=True)
class Invocation:
    """How an audit was asked for on the command line."""

    model: tuple[str, ...]  # the model, and the options that say how to load it
    data: tuple[str, ...]  # likewise
    out: Path
    has_training_split: bool = True  # or no splits at all, so that `harden` and `train` can make one

    def for_training(self) -> Invocation:
        return self if self.has_training_split else replace(self, data=(_TRAINING_DATA, *self.data[1:]))


def _command(name: str, invocation: Invocation, options: Sequence[str], suffix: str) -> str:
    out = invocation.out.resolve() if not invocation.out.name else invocation.out
    return shlex.join(["pointnudge", name, *invocation.model, *invocation.data, *options, "--out", f"{out}-{suffix}"])


def _harden(threats: list[str], level: str, invocation: Invocation | None) -> str:
    if invocation is None:
        return f"pn.harden(victim, training_data, threats={threats!r}, level={level!r})"
    chosen = [word for threat in threats for word in ("--threat", threat)]
    return _command("harden", invocation, [*chosen, "--level", level], f"hardened-{threats[0]}.safetensors")


def _audit_again(invocation: Invocation | None, option: str, value: str | int) -> str:
    if invocation is None:
        return f"pn.audit(victim, data, {option}={value!r})"
    return _command("audit", invocation, [f"--{option}", str(value)], f"{option}-{value}")


def _train_robust(invocation: Invocation | None) -> str:
    if invocation is None:
        return 'pn.train("pointnet-robust", training_data, "robust.safetensors")'
    path = tuple(word for word in invocation.data[:1] if not word.startswith("--"))
    return _command("train", replace(invocation, model=("pointnet-robust",), data=path), [], "robust.safetensors")


def _remedies(
    findings: Findings, harmful: list[str], victim: Victim, invocation: Invocation | None
) -> Iterator[Advice]:
    trainable = isinstance(victim.model, nn.Module) and next(victim.model.parameters(), None) is not None
    level = "small" if findings["levels"][-1]["name"] == "small" else "medium"
    if trainable and _DENSE & set(harmful):
        text = "Small shifts of every point cost over a quarter of the accuracy. Fine-tune the model against them."
        yield {"text": text, "command": _harden(["dense"], level, invocation)}
    if trainable and _FEW & set(harmful):
        text = "A few points cost over a quarter of the accuracy. Fine-tune the model against them."
        yield {"text": text, "command": _harden(["few-point"], level, invocation)}
    if _FEW & set(harmful) and findings["task"]["name"] == CLASSIFICATION.name:
        text = (
            "An outlier filter does not stop a few points that move together. If you can train from the start, "
            "pool with pn.blocks.TrimmedPooling in place of the maximum, as this network does."
        )
        yield {"text": text, "command": _train_robust(invocation)}


def advice(findings: Findings, victim: Victim, seed: int, invocation: Invocation | None) -> list[Advice]:
    """What to do next. A remedy is named only for the threats that it has been measured to help against."""
    if not findings["trusted"]:
        return [{"text": "Remove the cause of each doubt, then run the audit again.", "command": ""}]
    enough, level = _HARMFUL * findings["clean_accuracy"]["count"], findings["levels"][-1]["name"]
    harmful = [each["name"] for each in findings["threats"] if each["levels"][-1]["accuracy"]["count"] < enough]
    if not harmful and level != LEVELS[-1]:
        text = "The model keeps most of its accuracy at these budgets. Find where it stops doing so."
        return [{"text": text, "command": _audit_again(invocation, "level", LEVELS[-1])}]
    if victim.task == DETECTION and invocation is not None and harmful:
        command = shlex.join(["pointnudge", "predict", *invocation.model, str(invocation.out / FOLDER)])
        return [{"text": "Check the saved scans, each of which hides one object.", "command": command}]
    training = invocation and invocation.for_training()
    remedies = [] if victim.task == DETECTION else list(_remedies(findings, harmful, victim, training))
    for remedy in remedies if training != invocation else ():
        remedy["text"] += f" No training split was found, so put your own data in place of {_TRAINING_DATA}."
    text = "Check that these figures hold with other random draws, and set the two audits side by side with compare."
    return remedies or [{"text": text, "command": _audit_again(invocation, "seed", seed + 1)}]

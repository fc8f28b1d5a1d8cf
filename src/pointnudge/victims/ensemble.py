"""Several models as one, to attack them all at once."""

import torch
from torch import Tensor, nn

from pointnudge.errors import PointnudgeError
from pointnudge.victims.victim import Victim


class _Mean(nn.Module):
    def __init__(self, members: tuple[Victim, ...]) -> None:
        super().__init__()
        self._members = members
        self.allows_low_precision = all(member.allows_low_precision for member in members)
        self.contents = [member.fingerprint() for member in members]

    @property
    def pointnudge_notes(self) -> list[str]:
        return [f"{member.name}: {note}" for member in self._members for note in member.notes]

    def forward(self, points: Tensor) -> Tensor:
        is_random = [member.settled(points).random for member in self._members]
        seed = int(torch.randint(2**31, ())) if any(is_random) else 0
        return torch.stack([member(points, seed=seed).log_softmax(-1) for member in self._members]).mean(0)


def ensemble(*victims: Victim) -> Victim:
    """A victim whose scores are the mean log-probabilities of `victims`, which must share their classes."""
    if not victims or not all(isinstance(victim, Victim) for victim in victims):
        raise PointnudgeError("an ensemble is made of victims: pn.ensemble(pn.Victim(first), pn.Victim(second))")
    named = {victim.classes for victim in victims} - {None}
    if len(named) > 1:
        raise PointnudgeError("the models of an ensemble must have the same classes, in the same order")
    frames = {victim.frame for victim in victims} - {None}
    ups = {victim.up for victim in victims} - {None}
    if len(frames) > 1 or len(ups) > 1:
        raise PointnudgeError("the models of an ensemble must take clouds in the same frame, with the same up axis")
    joint = Victim(
        _Mean(victims),
        channels_first=False,
        output="logits",
        classes=next(iter(named), None),
        random=any(victim.random for victim in victims) or None,
        device=victims[0].device,
        name="+".join(victim.name for victim in victims),
    )
    joint.frame, joint.up = next(iter(frames), None), next(iter(ups), None)
    return joint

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

    def forward(self, points: Tensor) -> Tensor:
        seed = int(torch.randint(2**31, ())) if any(member.random for member in self._members) else 0
        return torch.stack([member(points, seed=seed).log_softmax(-1) for member in self._members]).mean(0)


def ensemble(*victims: Victim) -> Victim:
    """A victim whose scores are the mean log-probabilities of `victims`, which must share their classes."""
    named = {victim.classes for victim in victims} - {None}
    if len(named) > 1:
        raise PointnudgeError("the models of an ensemble must have the same classes, in the same order")
    return Victim(
        _Mean(victims),
        channels_first=False,
        output="logits",
        classes=next(iter(named), None),
        device=victims[0].device,
        name="+".join(victim.name for victim in victims),
    )

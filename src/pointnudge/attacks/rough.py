"""Searching in low precision."""

from contextlib import AbstractContextManager

from pydantic import Field

from pointnudge import ops
from pointnudge.core import Attack, Problem


class RoughAttack(Attack):
    """An attack whose search may round. What it keeps as a success, and its verdict, come from float32 passes."""

    bfloat16: bool = Field(False, description="search on our networks in low precision, where that is faster")

    def is_rough(self, problem: Problem) -> bool:
        return self.bfloat16 and problem.victim.is_tuned and ops.has_bfloat16(problem.clean.device)

    def searching(self, problem: Problem) -> AbstractContextManager[None]:
        """The precision for passes that only guide the search."""
        return ops.low_precision(self.is_rough(problem))

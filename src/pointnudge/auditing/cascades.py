"""The rows of an audit: each threat's attacks in order, level by level, beside noise."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from pointnudge.attacks.base import Attack
from pointnudge.attacks.noise import Noise
from pointnudge.auditing.routes import Access, Route
from pointnudge.auditing.threats import Threat, parsed
from pointnudge.budget import Budget
from pointnudge.evaluation.rows import LIMIT_COLUMNS, Setup
from pointnudge.experiments.study import AttackStep, JudgeStep, RowPlan


@dataclass(frozen=True)
class Cascades:
    """Makes the rows that judge one model behind its defences."""

    model: str
    defenses: Route
    access: Access
    levels: tuple[str, ...]
    radius: float  # the clouds' median
    points: int  # in the smallest cloud

    def _row(self, step: AttackStep, threat: str, level: str = "", kind: str = "") -> RowPlan:
        setup: Setup = {
            "threat": threat,
            "level": level,
            "kind": kind,
            "source": step.model,
            "attack": "none" if step.is_clean else step.attack.title(),
            "budget": "none" if step.is_clean else str(step.budget),
            "goal": "untargeted",
            "defense": "+".join(map(str, self.defenses)) or "none",
            "knowledge": "through" if step.through and self.defenses else "blind",
            "target": self.model,
        }
        limits = {} if step.is_clean else {LIMIT_COLUMNS[name]: value for name, value in step.budget.limits().items()}
        return RowPlan(JudgeStep(step, self.model, self.defenses), setup, limits)

    def _budgets(self, threat: Threat) -> dict[str, Budget]:
        return {each: threat.budget(each, self.radius, self.points) for each in threat.levels if each in self.levels}

    def _usable(self, threat: Threat, budget: Budget) -> Iterator[tuple[Attack, Route]]:
        """The attacks that the victim's access allows, each with what it runs the model behind."""
        access, substitutes = self.access, parsed(threat.label_attacks, budget)
        methods = parsed([*threat.attacks, *(threat.defended_attacks if self.defenses else ())], budget)
        if threat.needs_gradients and not access.sound:
            methods += parsed(threat.fallback, budget)
        for method in methods:
            if method.access == "white-box":
                yield from ((method, route) for route in access.routes)
            elif method.access != "query" or not (access.labels_only and substitutes):
                yield method, self.defenses
        if not access.scores and not (threat.needs_gradients and access.sound):
            yield from ((method, self.defenses) for method in substitutes)

    def why_not(self, threat: Threat) -> str | None:
        """Why nothing of `threat` can run, if that is so."""
        if not self._budgets(threat):
            return f"its smallest budget is {threat.levels[0]}, above the level asked for"
        if not threat.transfer and not any(self._usable(threat, threat.budgets[threat.levels[0]])):
            return f"the model's gradient {self.access.fault}, and the threat has no query attack"
        return None

    def _cascade(
        self, threat: Threat, attacks: Callable[[Budget], Iterable[tuple[Attack, Route]]]
    ) -> Iterator[RowPlan]:
        previous: tuple[AttackStep, ...] = ()
        for level, budget in self._budgets(threat).items():
            for _, alike in groupby(attacks(budget), lambda each: each[0].access):  # a row for each kind of access
                for method, route in alike:
                    previous = (AttackStep(self.model, method, budget, through=route, after=previous),)
                yield self._row(previous[0], threat.name, level, threat.kind or threat.name)

    def _of_threat(self, threat: Threat, surrogate: str) -> Iterator[RowPlan]:
        if threat.transfer:  # fooling the surrogate says little, so every attack gets every cloud
            for level, budget in self._budgets(threat).items():
                for method in parsed(threat.attacks, budget):
                    yield self._row(
                        AttackStep(surrogate, method, budget), threat.name, level, threat.kind or threat.name
                    )
            return
        yield from self._cascade(threat, partial(self._usable, threat))
        if self.defenses and threat.needs_gradients and self.access.bare_gradient:
            yield from self._cascade(threat, lambda budget: [(each, ()) for each in parsed(threat.attacks, budget)])

    def rows(self, threats: Sequence[Threat], surrogate: str) -> list[RowPlan]:
        rows = [self._row(AttackStep(self.model), "clean")]
        rows += [row for threat in threats for row in self._of_threat(threat, surrogate)]
        for kind, threat in {threat.kind or threat.name: threat for threat in threats}.items():
            for level, budget in self._budgets(threat).items():
                if threat.methods[0].changes == "moves" and budget.limits().keys() - {"points"}:
                    rows.append(self._row(AttackStep(self.model, Noise(), budget), "noise", level, kind))
        return rows

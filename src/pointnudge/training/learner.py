"""Anyone's model, in the form that the training loop takes."""

from pathlib import Path

from torch import Tensor, nn

from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network
from pointnudge.networks.checkpoints.storage import can_be_rebuilt, save, save_module, stored_tensors
from pointnudge.victims.victim import Victim


class Learner(Network):
    """A copy of a victim's module, called as the victim calls it. The caller's own module is never changed."""

    def __init__(self, victim: Victim, data: Dataset) -> None:
        super().__init__(channels=data.points.shape[2])
        if not isinstance(victim.model, nn.Module) or next(victim.model.parameters(), None) is None:
            raise PointnudgeError(f"{victim.name} has no weights to train: give a torch.nn.Module with parameters")
        if victim.undefended().defenses:
            raise PointnudgeError(f"{victim.name} has a defence built in: train it by its recipe, with --start")
        scores = victim.undefended()(data.take([0]).points)  # this also settles how to call it
        self.task = "classification" if scores.ndim == 2 else "segmentation"
        if data.labels is not None and (largest := int(data.labels.max())) >= scores.shape[-1]:
            raise PointnudgeError(f"the data has label {largest}, and {victim.name} has {scores.shape[-1]} outputs")
        self.victim = victim.copy()
        self.module: nn.Module = self.victim.model  # type: ignore[assignment]
        self.trained_on = victim.trained_on
        self._dtype = next(self.module.parameters()).dtype
        if self._dtype.itemsize < 4:  # steps this small would be lost in rounding
            self.module.float()
        if not any(weight.requires_grad for weight in self.parameters()):  # otherwise what is frozen stays so
            self.requires_grad_(True)

    @property
    def allows_low_precision(self) -> bool:  # type: ignore[override]
        return self.victim.allows_low_precision

    def forward(self, points: Tensor) -> Tensor:
        return self.victim.among_classes(self.victim.adapter.unfrozen(points))

    def finished(self, out: str | Path | None, **provenance: object) -> Victim:
        """The trained victim, with exactly the weights that are written to `out`."""
        vars(self.module.eval())["trained_on"] = self.trained_on
        if self._dtype.itemsize < 4:
            self.module.to(self._dtype)
        if isinstance(self.module, Network) and can_be_rebuilt(self.module):
            self.module.load_state_dict(stored_tensors(self.module))
            self.module.frame, self.module.up = self.module.frame or self.frame, self.module.up or self.up
            if out is not None:
                save(self.module, out, **provenance)
        elif out is not None:
            save_module(self.module, out, frame=self.frame, up=self.up, trained_on=self.trained_on, **provenance)
        return self.victim

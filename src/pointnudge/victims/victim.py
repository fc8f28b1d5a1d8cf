"""A model under test."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor, nn

from pointnudge.clouds import Clouds, by_size, checked, merged, padded, repeated, valid_mask
from pointnudge.data.classes import positions
from pointnudge.data.selection import class_names
from pointnudge.devices import choose_device
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.goal import NO_PREDICTION, predictions_of
from pointnudge.hashing import fingerprint
from pointnudge.networks import Network
from pointnudge.networks.blocks.grouping import Grouping
from pointnudge.networks.blocks.pooling_cache import PoolingCache
from pointnudge.randomness import identities, next_seeds
from pointnudge.task import Task
from pointnudge.victims.adapter import Adapter, Layout
from pointnudge.victims.defense import Defense, chain
from pointnudge.victims.fingerprints import method_fingerprint, model_fingerprint
from pointnudge.victims.outputs import Output

_FEW = 32  # moved points, beyond which looking up the others costs as much as computing them


class Verdict(NamedTuple):
    predictions: Tensor  # (B,) or (B, N); −1 where the scores are not numbers
    scores: Tensor  # the mean over the passes
    passes: int


class Victim:
    """Any model as a function from clouds (B, N, C) to logits (B, K), or (B, N, K) for segmentation.

    Args:
        model: a `torch.nn.Module`, or a plain function that returns scores.
        channels_first: whether it takes (B, C, N). Left out, the usual ways of calling it are tried.
        layout: "flat" for PyTorch Geometric's `(pos, batch)`, "data" for its `data.pos` and `data.batch`.
        channels: how many of the data's channels it takes.
        output: "logits" (log-probabilities count as such), "probabilities", or "labels" for class numbers alone.
        select: the index or key of the scores, if it returns several things.
        classes: the name of each score.
        random: whether its passes differ. Draws from the global generators are noticed without this.
        passes: how many passes vote on each verdict of a random victim.
        device: where to run it. A module that lives elsewhere is copied, not moved.

    Example:
        >>> victim = Victim(lambda points: points.amax(1))
        >>> victim(torch.rand(2, 50, 3)).shape
        torch.Size([2, 3])
    """

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        channels_first: bool | None = None,
        layout: Layout | None = None,
        channels: int | None = None,
        output: Output | None = None,
        select: int | str | None = None,
        classes: Sequence[str] | None = None,
        random: bool | None = None,
        passes: int = 5,
        device: str | torch.device | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(model):
            raise PointnudgeError(f"a model must be a torch.nn.Module or a function, not {type(model).__name__}")
        for setting, value, known in (
            ("layout", layout, get_args(Layout)),
            ("output", output, get_args(Output)),
        ):
            if value is not None and value not in known:
                raise unknown(setting, value, known)
        if passes < 1:
            raise PointnudgeError(f"passes must be at least 1, not {passes}")
        if layout is None and channels_first is not None:
            layout = "channels_first" if channels_first else "channels_last"
        self.up: str | None = None
        self.frame: str | None = getattr(model, "frame", None) if isinstance(model, Network) else None
        self.task: Task | None = None  # None leaves it to the data
        self.defenses: tuple[Defense, ...] = ()
        if isinstance(model, Network):
            classes, channels, self.up = classes or model.class_names, model.channels, model.up
            random = any(isinstance(module, Grouping) and module.random_start for module in model.modules())
            self.defenses = chain([model.defense])
        self.name = name or str(getattr(model, "__name__", type(model).__name__))
        self.classes = None if classes is None else tuple(classes)
        self.passes = passes
        self._kept: list[int] | None = None
        self._settings = [layout, channels, output, select]
        self.adapter = Adapter(
            model, layout, channels, output, select, None if classes is None else len(classes), random
        )
        self._device = torch.device("cpu")
        if device is not None:
            vars(self).update(vars(self.on(device)))

    def __repr__(self) -> str:
        behind = f" behind {'+'.join(map(str, self.defenses))}" if self.defenses else ""
        return f"Victim({self.name}{behind}, device={self.device})"

    @property
    def model(self) -> Callable[..., Any]:
        return self.adapter.model

    @property
    def device(self) -> torch.device:
        return self.adapter.device or self._device

    @property
    def random(self) -> bool:
        """Whether passes are known to differ. A module's own randomness shows at its first call."""
        return bool(self.adapter.random) or any(defense.is_random for defense in self.defenses)

    @property
    def labels_only(self) -> bool:
        """Whether the model returns class numbers alone. Its scores are then one-hot, and guide no search.

        Unless `classes` names them, the scores have a fixed width that says nothing of how many classes there are.
        """
        return self.adapter.output == "labels"

    @property
    def allows_low_precision(self) -> bool:
        """Whether its model declares that a search may run in bfloat16."""
        return getattr(self.model, "allows_low_precision", False)

    @property
    def batch_points(self) -> int:
        """How many points to put through the model at once: what suits the cache, or the card's memory."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory // 2**18
        return 2**14

    def _with(self, **changes: Any) -> "Victim":
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def on(self, device: str | torch.device | None) -> "Victim":
        """This victim on `device`; None chooses CUDA where there is one."""
        device = choose_device(device)
        if self.adapter.device in (None, device):
            return self._with(_device=device)
        assert isinstance(self.model, nn.Module)
        return self._with(adapter=replace(self.adapter, model=copy.deepcopy(self.model).to(device)))

    def behind(self, *defenses: str | Defense) -> "Victim":
        """This victim with `defenses` in front of it, in the order that a cloud meets them."""
        return self._with(defenses=(*chain(defenses), *self.defenses))

    def undefended(self) -> "Victim":
        """This victim without the defences that `behind` added."""
        return self._with(defenses=chain([self.model.defense] if isinstance(self.model, Network) else []))

    def judged_over(self, passes: int, *, random: bool = False) -> "Victim":
        """This victim with another number of passes per verdict, and its model marked random if it is."""
        return self._with(passes=passes, adapter=replace(self.adapter, random=random or self.adapter.random))

    def restricted(self, classes: str | Sequence[str]) -> "Victim":
        """This victim choosing among some of its classes only: "modelnet10", or their names."""
        names = class_names(classes)
        if self.classes is None:
            raise PointnudgeError("the model's classes have no names to choose by: pass classes to Victim")
        if self.labels_only and tuple(names) != self.classes:
            raise PointnudgeError("a model that returns class numbers alone cannot choose among some of its classes")
        places = positions(names, self.classes).tolist()
        if -1 in places:
            raise unknown("class", names[places.index(-1)], self.classes)
        return self._with(classes=tuple(names), _kept=[self._kept[n] for n in places] if self._kept else places)

    def fingerprint(self) -> str:
        defenses = [method_fingerprint(defense) for defense in self.defenses]
        return fingerprint(model_fingerprint(self.model), self._settings, self._kept, self.passes, defenses)

    def __call__(self, points: Any, lengths: Any = None, *, seed: int = 0) -> Tensor:
        """Differentiable logits from one pass. A random victim's draws follow from `seed` and each cloud."""
        clouds = checked(points, lengths)
        return self.scores(clouds, self._seeds(clouds, seed))

    def predict(self, points: Any, lengths: Any = None, *, seed: int = 0) -> Tensor:
        """Each cloud's class, or each point's. For a random victim, the commonest over `passes`."""
        return self.verdict(checked(points, lengths), seed).predictions

    @torch.no_grad()
    def verdict(self, clouds: Clouds, seed: int) -> Verdict:
        seeds = self._seeds(clouds, seed)
        passes = [self.scores(clouds, seeds)]
        if self.random:
            passes += [self.scores(clouds, next_seeds(seeds, 2 + n)) for n in range(self.passes - 1)]
        scores = torch.stack(passes)
        votes = predictions_of(scores)
        finite = (clouds.points.isfinite().all(2) | ~valid_mask(clouds)).all(1)
        predictions = votes[0]
        if len(passes) > 1:  # ties go to the class with the higher mean probability
            counts = (votes[..., None] == torch.arange(scores.shape[-1], device=votes.device)).sum(0)
            predictions = predictions_of(counts + scores.softmax(-1).mean(0) / 2)
        predictions[~finite] = NO_PREDICTION
        return Verdict(predictions, scores.mean(0), len(passes))

    def _seeds(self, clouds: Clouds, seed: int) -> Tensor:
        if self.random or self.adapter.random is None:
            return identities(clouds, seed)
        return torch.zeros(len(clouds.points), dtype=torch.long)

    def scores(self, clouds: Clouds, seeds: Tensor, depth: int = 0) -> Tensor:
        """Logits from one pass with a seed per cloud, entering after the first `depth` defences."""
        step: Callable[[Tensor, Tensor], Tensor] = self._undefended
        if depth < len(self.defenses):
            step = partial(self.defenses[depth].scores, partial(self.scores, depth=depth + 1))
        elif isinstance(self.model, Network) and self.model.ignores_repeats and clouds.lengths is not None:
            size = clouds.points.shape[1]  # oneDNN compiles and keeps kernels for each size, so few are used
            clouds = Clouds(repeated(clouds._replace(points=padded(clouds.points, size + -size % 32))))
        rows, parts = [], []
        for some, points in by_size(clouds, self.batch_points):
            rows.append(some)
            parts.append(step(points.to(self.device), seeds[some]))
        return merged(rows, parts).to(clouds.points.device)

    def pooling_cache(self, points: Tensor, moving: int) -> PoolingCache | None:
        """What `scores_after_moving` needs when `moving` of the `points` change; None if there is no such shortcut."""
        if not isinstance(self.model, Network) or self.defenses or moving > min(_FEW, points.shape[1] // 8):
            return None
        with self.adapter.frozen():
            return self.model.pooling_cache(self.adapter.for_network(points), moving)

    def scores_after_moving(self, points: Tensor, cache: PoolingCache, moved: Tensor) -> Tensor:
        """`scores` of clouds in which only the points `moved` (B, P) have changed, with a gradient for those."""
        assert isinstance(self.model, Network)
        with self.adapter.frozen():
            return self.among_classes(
                self.model.scores_after_moving(self.adapter.for_network(points), cache, moved).float()
            )

    def _undefended(self, points: Tensor, seeds: Tensor) -> Tensor:
        return self.among_classes(self.adapter(points, seeds))

    def among_classes(self, scores: Tensor) -> Tensor:
        """The model's own `scores`, less the classes that `restricted` took away."""
        return scores if self._kept is None else scores[..., self._kept]

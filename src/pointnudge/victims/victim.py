"""A model under test."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from pointnudge.clouds import Clouds, checked, merged, padded, repeated
from pointnudge.data.classes import positions
from pointnudge.data.selection import class_names
from pointnudge.devices import choose_device, float32
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.hashing import fingerprint
from pointnudge.networks import Network
from pointnudge.networks.blocks.pooling_cache import PoolingCache
from pointnudge.randomness import identities, next_seeds
from pointnudge.task import Task
from pointnudge.victims.adapter import LABELS_PROBED, Adapter
from pointnudge.victims.behaviour import Behaviour
from pointnudge.victims.conventions import SHAPENET_CATEGORIES, Layout
from pointnudge.victims.defense import Defense, chain
from pointnudge.victims.defense_stages import DefenseStages
from pointnudge.victims.fingerprints import method_fingerprint, model_fingerprint
from pointnudge.victims.freezing import copied, differentiable
from pointnudge.victims.outputs import Output
from pointnudge.victims.verdicts import Verdict, by_majority

_FEW = 32  # moved points, beyond which looking up the others costs as much as computing them


class Victim:
    """Any model as a function from clouds (B, N, C) to logits (B, K), or (B, N, K) for segmentation.

    Args:
        model: a `torch.nn.Module`, or a plain function that returns scores.
        channels_first: whether it takes (B, C, N). Left out, the usual ways of calling it are tried.
        layout: "flat" for PyTorch Geometric's `(pos, batch)`, "data" for its `Batch`, "dict" for a dictionary.
        channels: how many of the data's channels it takes.
        categories: the width of the one-hot category, for a model that takes one with each cloud.
        output: "logits" (log-probabilities count as such), "probabilities", or "labels" for class numbers alone.
        select: the index or key of the scores, if it returns several things.
        classes: the name of each score.
        random: whether its passes differ. Left out, that is measured.
        passes: how many passes vote on each verdict of a random victim.
        batch: how many clouds it is given at once. Left out, as many as suit the device's memory.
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
        categories: int = SHAPENET_CATEGORIES,
        output: Output | None = None,
        select: int | str | None = None,
        classes: str | Sequence[str] | None = None,
        random: bool | None = None,
        passes: int = 5,
        batch: int | None = None,
        device: str | torch.device | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(model):
            raise PointnudgeError(f"a model must be a torch.nn.Module or a function, not {type(model).__name__}")
        if passes < 1:
            raise PointnudgeError(f"passes must be at least 1, not {passes}")
        if layout is None and channels_first is not None:
            layout = "channels_first" if channels_first else "channels_last"
        self.up: str | None = None
        self.frame: str | None = None
        self.task: Task | None = None  # None leaves it to the data
        self.defenses: tuple[Defense, ...] = ()
        self.classes = class_names(classes) if isinstance(classes, str) else None if classes is None else tuple(classes)
        if isinstance(model, Network):
            self.classes, self.up, self.frame = self.classes or model.class_names, model.up, model.frame
            layout, channels, self.defenses = "channels_last", model.channels, chain([model.defense])
            if self.classes and (outputs := model.settings.get("classes")) not in (None, len(self.classes)):
                raise PointnudgeError(f"the model gives {outputs} scores, but {len(self.classes)} classes are named")
        self.name = name or str(getattr(model, "__name__", type(model).__name__))
        self.passes = passes
        self.loading_notes: tuple[str, ...] = ()
        self._kept: list[int] | None = None
        self._stages = DefenseStages()
        self._settings = [layout, channels, output, select, random, categories]
        count = None if self.classes is None else len(self.classes)
        self.adapter = Adapter(
            differentiable(model), layout, channels, output, select, count, random, categories, batch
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
        """Whether passes are known to differ. Randomness that is not declared shows at the first pass."""
        return self.random_model or any(defense.is_random for defense in self.defenses)

    @property
    def random_model(self) -> bool:
        """Whether the model is random, or a defence is in a way that its `draws` do not decide."""
        return self.adapter.is_random or any(
            each and each.random for each in map(self._stages.behaviour, self.defenses)
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """Lines that say what was settled about the model and its defences. They are complete after a pass."""
        lines = [*self.loading_notes, *self.adapter.notes(), *getattr(self.model, "pointnudge_notes", ())]
        for defense in self.defenses:
            behaviour = self._stages.behaviour(defense)
            lines += behaviour.notes(f"The defence {defense.title()}") if behaviour else []
        return tuple(dict.fromkeys(lines))

    @property
    def trained_on(self) -> dict[str, Any] | None:
        """What identifies the clouds that the model was fitted to, where that was recorded."""
        return getattr(self.model, "trained_on", None)

    @property
    def cloud_points(self) -> int | None:
        """The most points that the model takes in a cloud, if its file fixes that."""
        return getattr(self.model, "fixed_points", None)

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
        """How many points to put through the model at once, in clouds of the usual size."""
        return self.adapter.batching.most_points(self.device, 1024)

    def batched[Result](
        self, clouds: Clouds, work: Callable[[Tensor, Tensor], Result]
    ) -> Iterator[tuple[Tensor, Result]]:
        """Row numbers and `work(rows, points)` for batches of equal-sized clouds, on the victim's device.

        If memory runs out, `work` is called again with fewer clouds, and later batches stay that small.
        """
        return self.settled(*clouds).adapter.batching.each(clouds, self.device, work)

    @contextmanager
    def running(self) -> Iterator[None]:
        """What every pass needs: evaluation mode, true float32, and no inference mode. Hold it over many passes."""
        with ExitStack() as stack:
            if torch.is_inference_mode_enabled():  # or tensors that the model keeps could never be differentiated
                stack.enter_context(torch.inference_mode(False))
                stack.enter_context(torch.no_grad())
            with float32(self.device), self.adapter.frozen():
                yield

    def settled(self, points: Any, lengths: Any = None) -> Self:
        """This victim, once it is known how to call it, and whether it is random or depends on its batch.

        Any first pass finds that out too. It costs about twelve passes of one cloud, and none for our own networks.
        """
        if self.labels_only and not self.adapter.is_random and self.adapter.probed < min(len(points), LABELS_PROBED):
            self.adapter.behaviour, self.adapter.probed = None, len(points)
        if not self._is_settled:
            some = slice(LABELS_PROBED if self.labels_only else 2)
            clouds = checked(points[some], None if lengths is None else lengths[some])
            with torch.no_grad():
                self.scores(clouds, identities(clouds))
        return self

    @property
    def _is_settled(self) -> bool:
        return self.adapter.behaviour is not None and all(map(self._stages.behaviour, self.defenses))

    def _with(self, **changes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def copy(self, device: torch.device | None = None) -> Self:
        """This victim on a copy of its module, which may be trained."""
        if not isinstance(self.model, nn.Module):
            raise PointnudgeError(f"{self.name} is not a torch.nn.Module, so it has no weights to copy")
        return self._with(adapter=replace(self.adapter, model=copied(self.model, device), behaviour=None))

    def on(self, device: str | torch.device | None) -> Self:
        """This victim on `device`; None chooses CUDA where there is one."""
        device = choose_device(device)
        return self._with(_device=device) if self.adapter.device in (None, device) else self.copy(device)

    def behind(self, *defenses: str | Defense) -> Victim:
        """This victim with `defenses` in front of it, in the order that a cloud meets them."""
        return self._with(defenses=(*chain(defenses), *self.defenses))

    def undefended(self) -> Victim:
        """This victim without the defences that `behind` added."""
        return self._with(defenses=chain([self.model.defense] if isinstance(self.model, Network) else []))

    def judged_over(self, passes: int, *, random: bool = False) -> Victim:
        """This victim with another number of passes per verdict, and its model marked random if it is."""
        is_news = random and not self.adapter.is_random
        adapter = replace(self.adapter, random=True, behaviour=None) if is_news else self.adapter
        return self._with(passes=passes, adapter=adapter)

    def in_batches_of(self, clouds: int) -> Self:
        """This victim with `clouds` clouds to a pass, or fewer if memory runs out."""
        return self._with(adapter=replace(self.adapter, batch=clouds))

    def restricted(self, classes: str | Sequence[str]) -> Victim:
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
        with self.running():
            passes = [self.scores(clouds, seeds)]
            passes += [self.scores(clouds, next_seeds(seeds, 2 + n)) for n in range((self.passes - 1) * self.random)]
        return by_majority(clouds, passes)

    def _seeds(self, clouds: Clouds, seed: int) -> Tensor:
        if not self._is_settled or self.random:
            return identities(clouds, seed)
        return torch.zeros(len(clouds.points), dtype=torch.long)

    def scores(self, clouds: Clouds, seeds: Tensor, depth: int = 0) -> Tensor:
        """Logits from one pass with a seed per cloud, entering after the first `depth` defences."""
        step: Callable[[Tensor, Tensor], Tensor] = self._undefended
        if depth < len(self.defenses):
            step = partial(self._stages.scores, self.defenses[depth], partial(self.scores, depth=depth + 1))
        elif isinstance(self.model, Network) and self.model.ignores_repeats and clouds.lengths is not None:
            size = clouds.points.shape[1]  # oneDNN compiles and keeps kernels for each size, so few are used
            clouds = Clouds(repeated(clouds._replace(points=padded(clouds.points, size + -size % 32))))
        retry = not (clouds.points.requires_grad and torch.is_grad_enabled())  # every batch's graph would be kept
        with self.running():
            done = self.adapter.batching.each(
                clouds, self.device, lambda rows, some: step(some, seeds[rows]), retry=retry
            )
            rows, parts = zip(*done, strict=True)
        return (parts[0] if len(parts) == 1 else merged(rows, parts)).to(clouds.points.device)

    def pooling_cache(self, points: Tensor, moving: int) -> PoolingCache | None:
        """What `scores_after_moving` needs when `moving` of the `points` change; None if there is no such shortcut."""
        if not isinstance(self.model, Network) or self.defenses or moving > min(_FEW, points.shape[1] // 8):
            return None
        if points.is_cuda:  # replaying the whole pass is faster
            return None
        if self.settled(points).adapter.behaviour != Behaviour():  # random, or dependent on its batch
            return None
        with self.running():
            return self.model.pooling_cache(self.adapter.for_network(points), moving)

    def scores_after_moving(self, points: Tensor, cache: PoolingCache, moved: Tensor) -> Tensor:
        """`scores` of clouds in which only the points `moved` (B, P) have changed, with a gradient for those."""
        assert isinstance(self.model, Network)
        with self.running():
            return self.among_classes(
                self.model.scores_after_moving(self.adapter.for_network(points), cache, moved).float()
            )

    def _undefended(self, points: Tensor, seeds: Tensor) -> Tensor:
        return self.among_classes(self.adapter(points, seeds))

    def among_classes(self, scores: Tensor) -> Tensor:
        """The model's own `scores`, less the classes that `restricted` took away."""
        return scores if self._kept is None else scores[..., self._kept]

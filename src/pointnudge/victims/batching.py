"""How many clouds go through a model at once."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pointnudge.clouds import Clouds, by_size
from pointnudge.devices import is_out_of_memory
from pointnudge.errors import PointnudgeError
from pointnudge.victims.memory import points_that_fit

_CPU_POINTS = 2**14  # what suits the cache
_CPU_BYTES = 2**30  # kept for a backward pass. Linux kills a process that takes too much, so no error would tell us


def _bytes_kept(run: Callable[[Tensor], Any], points: Tensor, weights: list[Tensor]) -> int:
    """The memory, apart from `weights`, that `run(points)` keeps for its backward pass."""
    sizes: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        run(points.clone().requires_grad_())
    shared = {weight.untyped_storage().data_ptr() for weight in weights}
    return sum(size for address, size in sizes.items() if address not in shared)


@dataclass
class Batching:
    """A batch size, `clouds` if that is set, which shrinks for good when memory runs out."""

    clouds: int | None = None
    bytes_per_point: float = 0.0
    ceiling: int | None = None  # of points, since memory ran out
    on_card: dict[int, int] = field(default_factory=dict)  # points that fit, by the bit length of a cloud's count

    def most_points(self, device: torch.device, count: int) -> int:
        """The points in a batch of clouds that have `count` each."""
        if self.clouds is not None:
            most = self.clouds * count
        elif device.type == "cuda":
            most = (
                self.on_card.get(count.bit_length()) or torch.cuda.get_device_properties(device).total_memory // 2**18
            )
        else:
            most = int(min(_CPU_POINTS, _CPU_BYTES / max(self.bytes_per_point, 1)))
        return min(most, self.ceiling or most)

    def measure_on_cpu(self, scores: Callable[[Tensor], Tensor], points: Tensor, weights: list[Tensor]) -> None:
        with suppress(PointnudgeError):  # it has no gradient, so it keeps nothing
            self.bytes_per_point = _bytes_kept(scores, points, weights) / points.shape[:2].numel()

    def measure_on_card(self, scores: Callable[[Tensor], Tensor], points: Tensor) -> None:
        """Find how many clouds like `points` the card holds, unless that is known or set."""
        if self.clouds is None and (size := points.shape[1].bit_length()) not in self.on_card:
            self.on_card[size] = 0
            with suppress(PointnudgeError):  # it has no gradient
                self.on_card[size] = points_that_fit(scores, points[:2])

    def each[Result](
        self, clouds: Clouds, device: torch.device, work: Callable[[Tensor, Tensor], Result], *, retry: bool = True
    ) -> Iterator[tuple[Tensor, Result]]:
        """Row numbers and `work(rows, points)` for each batch of equal-sized clouds."""
        for rows, points in by_size(clouds, clouds.points.numel()):
            count, done = points.shape[1], 0
            while done < len(rows):
                some = slice(done, done + max(self.most_points(device, count) // count, 1))
                size = len(rows[some])
                try:
                    result = work(rows[some], points[some].to(device))
                except Exception as error:
                    if not retry or isinstance(error, PointnudgeError) or not is_out_of_memory(error):
                        raise
                    if size == 1:
                        raise PointnudgeError(f"the model runs out of memory on one cloud of {count} points") from error
                    self.ceiling = size // 2 * count
                else:
                    done += size
                    yield rows[some], result

"""Other models to take a gradient from: a shipped one, or one that is fitted to the audited model's scores."""

from typing import Any, cast

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from pointnudge.clouds import Clouds, by_size, radii
from pointnudge.data.dataset import Dataset
from pointnudge.data.prepare import TO_Y_UP
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.mismatch import mismatch
from pointnudge.networks.base import Network
from pointnudge.randomness import Draws, identities, next_seeds
from pointnudge.victims.defense import Defense, Scorer
from pointnudge.victims.loading import load_model
from pointnudge.victims.victim import Victim

_EXAMPLES = 768  # clouds and changed copies to fit to
_RIDGE = 0.03  # as a share of the features' variance


def _other_pointnet(victim: Victim) -> Victim:
    """A shipped PointNet whose weights are not the victim's, or transfer would be a white-box attack."""
    candidate = load_model("pointnet-b", device=victim.device)
    first = next(cast(nn.Module, candidate.model).parameters())
    weights = victim.model.parameters() if isinstance(victim.model, nn.Module) else ()
    same = any(each.shape == first.shape and torch.equal(each.float(), first) for each in weights)
    return load_model("pointnet", device=victim.device) if same else candidate


def shipped_surrogate(victim: Victim, sample: Dataset) -> Victim | None:
    """A shipped model, if it knows the classes and gets the data right."""
    try:
        candidate = _other_pointnet(victim).restricted(victim.classes or sample.classes or ["unnamed"])
        return None if mismatch(candidate, sample) else candidate
    except PointnudgeError:
        return None


class _Fitted(nn.Module):
    """A linear layer on a shipped network's pooled features, for clouds in any units."""

    def __init__(self, features: Network, up: str) -> None:
        super().__init__()
        self.features, self.allows_low_precision = features, features.allows_low_precision
        self.turn = nn.Buffer(torch.tensor(TO_Y_UP[up].T).to(next(features.parameters())))
        self.weight, self.bias = nn.Buffer(torch.zeros(0)), nn.Buffer(torch.zeros(0))

    def encode(self, points: Tensor) -> Tensor:
        xyz = points[:, :, :3] - points[:, :, :3].detach().mean(1, keepdim=True)
        size = xyz.detach().norm(dim=2).quantile(0.98, 1).clamp(min=1e-30)  # a few moved points must not change it
        return self.features.pooled(xyz @ self.turn * (0.95 / size)[:, None, None])

    def forward(self, points: Tensor) -> Tensor:
        return self.encode(points) @ self.weight + self.bias


def _changed_copy(points: Tensor, seeds: Tensor) -> Tensor:
    """Each cloud stretched and jittered by a random amount, with a few points thrown far out."""
    draws, xyz = Draws.seeded(seeds, points.device), points[:, :, :3]
    centre, size, count = xyz.mean(1, keepdim=True), radii(xyz)[:, None, None], xyz.shape[1]
    far = draws.uniform(count, 1) < draws.uniform(1, 1) * 10 / count
    shift = size * draws.directions(count) * torch.where(far, 0.25, 0.06 * draws.uniform(1, 1))
    return torch.cat([centre + (xyz - centre) * (0.9 + 0.2 * draws.uniform(1, 3)) + shift, points[:, :, 3:]], 2)


@torch.no_grad()
def fitted_surrogate(victim: Victim, sample: Dataset) -> Victim:
    """A differentiable model whose scores follow `victim`'s on `sample` and on changed copies of it."""
    model = _Fitted(cast(Network, _other_pointnet(victim).model), sample.up)
    clouds = Clouds(sample.points, sample.lengths)
    seeds, features, answers = identities(clouds), [], []
    for number in range(max(_EXAMPLES // len(sample), 2)):
        for rows, points in by_size(clouds, victim.batch_points):
            points = _changed_copy(points, next_seeds(seeds[rows], number)) if number else points
            features.append(model.encode(points.to(victim.device)).cpu())
            answers.append(victim(points).nan_to_num(0, 0, 0).cpu())
    x, y = torch.cat(features).double(), torch.cat(answers).double()
    y = y - y.mean(1, keepdim=True)
    centred = x - x.mean(0)
    gram = centred.T @ centred
    weight = torch.linalg.solve(gram + (_RIDGE * gram.diag().mean() + 1e-9) * torch.eye(len(gram)), centred.T @ y)
    model.weight, model.bias = (each.float().to(victim.device) for each in (weight, y.mean(0) - x.mean(0) @ weight))
    return Victim(model, channels_first=False, output="logits", classes=victim.classes, name="a fitted surrogate")


class SurrogateGradient(Defense):
    """Leaves the decisions of the model behind it alone, but gives its scores the gradient of another model."""

    surrogate: Any = Field(exclude=True)
    digest: str  # the surrogate's fingerprint, which names the work done with it
    guides: bool = Field(False, description="also break ties in the scores, for a model that gives only a class")

    def scores(self, inner: Scorer, points: Tensor, seeds: Tensor) -> Tensor:
        with torch.no_grad():
            scores = inner(Clouds(points.detach()), seeds)
        if not (points.requires_grad or self.guides):
            return scores
        other = self.surrogate(points)
        if self.guides:
            chosen = functional.one_hot(scores.argmax(1), scores.shape[1])
            scores = chosen + 0.1 * (other.detach() / other.detach().std(1, keepdim=True) / 10).tanh()
        return scores + (other - other.detach())

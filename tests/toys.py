"""Small models whose weak points are known, and clouds for them."""

import torch
from torch import nn

import pointnudge as pn
from pointnudge.data import MODELNET40


class Extent(nn.Module):
    """Class 0, 1 or 2 for whichever of x, y and z reaches furthest.

    The cheapest attack on a cloud that leads by `gap` moves one point, by `gap`.
    """

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(100.0))
        self.rows = 0

    def forward(self, points):
        assert points.shape[2] == 3
        self.rows += len(points)
        return self.gain * points.max(1).values


def extent_clouds(count=6, size=160, gap=0.2, seed=0):
    """Clouds of class 0: a small ball with one spike along each axis, that along x longer by `gap`."""
    generator = torch.Generator().manual_seed(seed)
    points = 0.1 * (torch.rand(count, size, 3, generator=generator) - 0.5)
    points[:, 3:6] += torch.diag(torch.tensor([0.3 + gap, 0.3, 0.2]))
    for axis in range(3):
        points[:, 3 + axis, axis] = (0.3 + gap, 0.3, 0.2)[axis]
    return points, torch.zeros(count, dtype=torch.long)


class Tiny(nn.Module):
    """A small random PointNet."""

    def __init__(self, classes=4, channels=3, seed=0):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.each = nn.Sequential(nn.Linear(channels, 32), nn.ReLU(), nn.Linear(32, 32))
            self.head = nn.Sequential(nn.BatchNorm1d(32), nn.Dropout(), nn.Linear(32, classes))

    def forward(self, points):
        return self.head(self.each(points).amax(1))


class Sides(nn.Module):
    """A segmenter: each point's class is whether it lies right of the cloud's mean."""

    def forward(self, points):
        offset = 10 * (points[:, :, :1] - points[:, :, :1].mean(1, keepdim=True))
        return torch.cat([-offset, offset], 2)


def forty():
    return pn.Victim(Tiny(40), classes=MODELNET40)


def clouds(count=4, size=64, channels=3, seed=0):
    return torch.randn(count, size, channels, generator=torch.Generator().manual_seed(seed)) / 3


def extent_data(count=12, size=160):
    """Clouds of all three of `Extent`'s classes, at several distances from being wrong."""
    parts = [extent_clouds(1, size, 0.004 * 1.5**n, seed=n)[0].roll(n % 3, 2) for n in range(count)]
    return pn.Dataset(torch.cat(parts), torch.arange(count) % 3, ("x", "y", "z"))


class Altered(Extent):
    """`Extent` with a function before or after it."""

    def __init__(self, before=lambda x: x, after=lambda y: y):
        super().__init__()
        self.before, self.after = before, after

    def forward(self, points):
        return self.after(super().forward(self.before(points)))

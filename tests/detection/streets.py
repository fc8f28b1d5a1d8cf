"""Made-up streets, and a small pillar detector that learns to find their cars in a second or two."""

import math
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional

CAR = (4.0, 1.7, 1.5)
GROUND = -1.7
PILLAR, ROWS, COLUMNS = 1.0, 28, 12  # the grid covers x from 0 to 28 m, and y from −6 to 6 m
CALIBRATION = """P2: 700 0 620 40 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0.1 0 0 -1 -0.08 1 0 0 -0.27
"""


def street(seed):
    """A scan (N, 4) with two cars and a pole, and the cars' boxes."""
    rng = np.random.default_rng(seed)
    boxes = [[x + rng.uniform(-2, 2), rng.uniform(-3, 3), GROUND + CAR[2] / 2, *CAR, 0.0] for x in (12, 23)]
    parts = [rng.uniform((7, -5, GROUND - 0.02), (28, 5, GROUND + 0.02), (200, 3))]
    parts.append(rng.uniform((17.4, -0.1, GROUND), (17.6, 0.1, 0), (20, 3)) + rng.uniform((0, -4, 0), (0, 4, 0)))
    for box, count in zip(boxes, (80, 30), strict=True):
        surface = rng.uniform(-0.5, 0.5, (count, 3))
        surface[::2, 0], surface[1::2, 2] = -0.5, 0.5  # the sensor sees its back and its roof
        parts.append(box[:3] + surface * CAR)
    xyz = rng.permutation(np.concatenate(parts))
    return np.column_stack([xyz, rng.random(len(xyz))]).astype(np.float32), boxes


def write_kitti(root, seeds=(1, 2), labelled=True):
    """One frame per seed, in KITTI's layout; the first is the train split and the rest are val."""
    for folder in ("training/velodyne", "training/calib", "ImageSets", *["training/label_2"] * labelled):
        (root / folder).mkdir(parents=True)
    names = [f"{seed:06}" for seed in seeds]
    for seed, name in zip(seeds, names, strict=True):
        scan, boxes = street(seed)
        scan.tofile(root / f"training/velodyne/{name}.bin")
        (root / f"training/calib/{name}.txt").write_text(CALIBRATION)
        lines = [
            f"Car 0 0 0 0 0 9 9 {high} {wide} {long} {0.1 - y} {high / 2 - z - 0.08} {x - 0.27} {-yaw - math.pi / 2}"
            for x, y, z, long, wide, high, yaw in boxes
        ]
        lines.append("DontCare -1 -1 -10 503 169 590 190 -1 -1 -1 -1000 -1000 -1000 -10")
        lines.append("Pedestrian 0 0 0 0 0 9 9 1.8 0.6 0.6 4 1.6 17 0")
        if labelled:
            (root / f"training/label_2/{name}.txt").write_text("\n".join(lines))
    (root / "ImageSets/train.txt").write_text(names[0])
    (root / "ImageSets/val.txt").write_text("\n".join(names[1:]))
    return root


class Pillars(nn.Module):
    """Points to pillar features by a maximum, two convolutions, then a score and a centre for each pillar."""

    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(3, 8), nn.ReLU())
        self.head = nn.Sequential(nn.Conv2d(8, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, 3, 3, padding=1))
        cells = torch.cartesian_prod(torch.arange(ROWS), torch.arange(COLUMNS) - COLUMNS // 2)
        self.register_buffer("centres", (cells + 0.5) * PILLAR)

    def maps(self, scan):
        row = (scan[:, 0] / PILLAR).floor().long().clamp(0, ROWS - 1)
        column = ((scan[:, 1] / PILLAR).floor().long() + COLUMNS // 2).clamp(0, COLUMNS - 1)
        pillar = row * COLUMNS + column
        features = self.encode(torch.cat([scan[:, :2] - self.centres[pillar], scan[:, 2:3] - GROUND], 1))
        grid = features.new_zeros(ROWS * COLUMNS, 8).scatter_reduce(0, pillar[:, None].expand(-1, 8), features, "amax")
        output = self.head(grid.T.reshape(1, 8, ROWS, COLUMNS))[0]
        return output[0], self.centres + output[1:].flatten(1).T

    def forward(self, scan):
        logits, centres = self.maps(scan)
        peaks = (logits == functional.max_pool2d(logits[None], 5, 1, 2)[0]).flatten()
        rest = scan.new_tensor([GROUND + CAR[2] / 2, *CAR, 0]).expand(int(peaks.sum()), -1)
        return torch.cat([centres[peaks], rest], 1), logits.flatten()[peaks].sigmoid()


@cache
def trained_pillars():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = Pillars()
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for step in range(400):
        scan, boxes = street(100 + step)
        logits, centres = network.maps(torch.from_numpy(scan))
        wanted = torch.tensor(boxes)[:, :2].float()
        gaps, nearest = torch.cdist(network.centres, wanted).min(1)
        loss = 20 * functional.binary_cross_entropy_with_logits(logits.flatten(), (gaps < 0.8).float())
        loss = loss + (centres - wanted[nearest])[gaps < 1.5].abs().mean()
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / 400)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return network.eval()

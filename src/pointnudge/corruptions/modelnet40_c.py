"""The 12 corruptions of ModelNet40-C (Sun et al., 2022) that need only the points.

As there, most end by fitting the cloud's bounding box to the cube from −1 to 1, which enlarges the cloud.
"""

from math import comb
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from pointnudge.corruptions.cloud import Cloud
from pointnudge.corruptions.shapes import ShapeCorruption, in_unit_box, rotation, share_of

_SIDE = 5  # nodes along each axis of the lattice that distorts a cloud


def _signed(centre: float, spread: float, count: int, random: Generator) -> np.ndarray:
    return random.uniform(centre - spread, centre + spread, count) * random.choice([-1, 1], count)


def _one_in(cloud: Cloud, divisor: float) -> int:
    return max(int(len(cloud) // divisor), 1)


class Uniform(ShapeCorruption):
    """Uniform noise of up to 1% to 5% of the radius."""

    name = "modelnet40-c/uniform"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        return in_unit_box(cloud.moved(cloud.xyz + random.uniform(-1, 1, cloud.xyz.shape) * 0.01 * self.severity))


class Gaussian(ShapeCorruption):
    """Gaussian noise of 1% to 3% of the radius."""

    name = "modelnet40-c/gaussian"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        return cloud.moved(random.normal(cloud.xyz, 0.005 * (self.severity + 1)).clip(-1, 1))


class Impulse(ShapeCorruption):
    """3% to 10% of the points jump by a tenth of the radius along every axis."""

    name = "modelnet40-c/impulse"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        rows = random.choice(len(cloud), _one_in(cloud, 35 - 5 * self.severity), replace=False)
        xyz = cloud.xyz.copy()
        xyz[rows] += random.choice([-0.1, 0.1], (len(rows), 3))
        return in_unit_box(cloud.moved(xyz))


class Upsampling(ShapeCorruption):
    """20% to 100% of the points get a noisy copy."""

    name = "modelnet40-c/upsampling"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        rows = random.choice(len(cloud), _one_in(cloud, 6 - self.severity), replace=False)
        return in_unit_box(cloud.added(cloud.xyz[rows] + random.uniform(-0.05, 0.05, (len(rows), 3)), rows))


class Background(ShapeCorruption):
    """2% to 5% more points, anywhere in the cube round the cloud."""

    name = "modelnet40-c/background"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        count = _one_in(cloud, self.at_severity((45, 40, 35, 30, 20)))
        return in_unit_box(cloud.added(random.uniform(-1, 1, (count, 3))))


class Cutout(ShapeCorruption):
    """2 to 10 holes, each of 3% of the points."""

    name = "modelnet40-c/cutout"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        size = share_of(cloud, 30)
        for _ in range(int(self.at_severity((2, 3, 5, 7, 10)))):
            cloud = cloud.without(cloud.nearest(int(random.integers(len(cloud))), size))
        return cloud


class Density(ShapeCorruption):
    """1 to 5 patches, each of 10% of the points, lose three quarters of theirs."""

    name = "modelnet40-c/density"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        size = share_of(cloud, 100)
        for _ in range(self.severity):
            patch = cloud.nearest(int(random.integers(len(cloud))), size)
            cloud = cloud.without(random.permutation(patch)[: size * 3 // 4])
        return cloud


class Rotation(ShapeCorruption):
    """A turn of about 2.5° to 15° about each axis."""

    name = "modelnet40-c/rotation"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        degrees = _signed(self.at_severity((2.5, 5, 7.5, 10, 15)), 2.5, 3, random)
        return in_unit_box(cloud.transformed(rotation("XYZ", np.radians(degrees))))


class Shear(ShapeCorruption):
    """A shear of about 0.05 to 0.25 that keeps every point's height."""

    name = "modelnet40-c/shear"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        matrix = np.eye(3)
        matrix[(matrix == 0) & (np.arange(3) != cloud.up)] = _signed(0.05 * self.severity, 0.05, 4, random)
        return in_unit_box(cloud.transformed(matrix))


class Distortion(ShapeCorruption):
    """A smooth bend: the free-form deformation of a lattice of 5³ nodes."""

    name = "modelnet40-c/distortion"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        shifts = random.uniform(-1, 1, (_SIDE**3, 3)) * 0.2 * self.severity  # 0.1 to 0.5 of the lattice's side of 2
        powers = np.arange(_SIDE)
        binomials = [comb(_SIDE - 1, power) for power in powers]

        def warp(xyz: np.ndarray) -> np.ndarray:
            along = (xyz.T[:, :, None] + 1) / 2
            bernstein = binomials * along**powers * (1 - along) ** powers[::-1]
            return xyz + np.einsum("ni,nj,nk->nijk", *bernstein).reshape(len(xyz), -1) @ shifts

        return in_unit_box(cloud.warped(warp))


class DistortionRBF(ShapeCorruption):
    """A wavy bend: 5³ nodes move by 2.5% to 12.5% of the radius, and a multiquadric spline joins them."""

    name = "modelnet40-c/distortion_rbf"
    kernel: ClassVar[str] = "multiquadric"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        from scipy.interpolate import RBFInterpolator

        nodes = np.indices((_SIDE,) * 3).reshape(3, -1).T * 2 / (_SIDE - 1) - 1
        around, down = random.uniform(-np.pi, np.pi, (2, len(nodes)))
        ways = np.stack([np.cos(around) * np.sin(down), np.sin(around) * np.sin(down), np.cos(down)], 1)
        moved = nodes + 0.025 * self.severity * ways
        # PyGeM, which the original uses, has a kernel radius of 0.5 and an affine term.
        return in_unit_box(cloud.warped(RBFInterpolator(nodes, moved, kernel=self.kernel, epsilon=2, degree=1)))


class DistortionInverseRBF(DistortionRBF):
    """A wavy bend: 5³ nodes move by 2.5% to 12.5% of the radius, and an inverse multiquadric spline joins them."""

    name = "modelnet40-c/distortion_rbf_inv"
    kernel = "inverse_multiquadric"

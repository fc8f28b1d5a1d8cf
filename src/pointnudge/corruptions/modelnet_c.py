"""ModelNet-C (Ren et al., 2022). As there, the corruptions that drop or cluster points also reorder them."""

import numpy as np
from numpy.random import Generator

from pointnudge.corruptions.cloud import Cloud, directions
from pointnudge.corruptions.shapes import ShapeCorruption, in_unit_sphere, rotation, share_of

# The published DGCNN's accuracy on ModelNet40, averaged over the severities. Corruption errors are relative to it.
DGCNN_ACCURACY = {
    "modelnet-c/scale": 0.906,
    "modelnet-c/jitter": 0.684,
    "modelnet-c/rotate": 0.785,
    "modelnet-c/dropout_global": 0.752,
    "modelnet-c/dropout_local": 0.793,
    "modelnet-c/add_global": 0.705,
    "modelnet-c/add_local": 0.725,
}
DGCNN_CLEAN_ACCURACY = 0.926


def _cluster_sizes(total: int, random: Generator) -> np.ndarray:
    clusters = random.integers(1, 8)
    return random.multinomial(total, np.full(clusters, 1 / clusters))


class Scale(ShapeCorruption):
    """Each axis is stretched or squeezed by up to 1.6 to 2 times."""

    name = "modelnet-c/scale"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        most = 1.5 + 0.1 * self.severity
        return in_unit_sphere(cloud.transformed(np.diag(random.uniform(1 / most, most, 3))))


class Jitter(ShapeCorruption):
    """Gaussian noise of 1% to 5% of the radius."""

    name = "modelnet-c/jitter"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        return cloud.moved(random.normal(cloud.xyz, 0.01 * self.severity))


class Rotate(ShapeCorruption):
    """A turn of up to 6° to 30° about each axis."""

    name = "modelnet-c/rotate"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        return cloud.transformed(rotation("ZYX", random.uniform(-1, 1, 3) * self.severity * np.pi / 30))


class DropoutGlobal(ShapeCorruption):
    """A random 25% to 75% of the points are lost."""

    name = "modelnet-c/dropout_global"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        left = len(cloud) * (7 - self.severity) // 8
        return cloud.kept(random.permutation(len(cloud))[: max(left, 1)])


class DropoutLocal(ShapeCorruption):
    """10% to 49% of the points are lost, in up to 7 holes."""

    name = "modelnet-c/dropout_local"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        for size in _cluster_sizes(share_of(cloud, 100 * self.severity), random):
            distances = np.square(cloud.xyz - random.choice(cloud.xyz)).sum(1)
            cloud = cloud.kept(np.argsort(-distances, kind="stable")[: len(cloud) - size])
        return cloud


class AddGlobal(ShapeCorruption):
    """1% to 5% more points, anywhere in the cloud's sphere."""

    name = "modelnet-c/add_global"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        count = max(share_of(cloud, 10 * self.severity), 1)
        return cloud.added(directions(random.normal(size=(count, 3))) * np.cbrt(random.random((count, 1))))


class AddLocal(ShapeCorruption):
    """10% to 49% more points, in up to 7 clumps on the surface."""

    name = "modelnet-c/add_local"

    def apply_in_unit_sphere(self, cloud: Cloud, random: Generator) -> Cloud:
        sizes = _cluster_sizes(max(share_of(cloud, 100 * self.severity), 1), random)
        cloud = cloud.kept(random.permutation(len(cloud)))
        clusters = np.repeat(np.arange(len(sizes)), sizes)
        xyz = random.normal(cloud.xyz[clusters % len(cloud)], random.uniform(0.075, 0.125, (len(sizes), 1))[clusters])
        return cloud.added(xyz / np.square(xyz).sum(1, keepdims=True).clip(min=1))  # squared, as in the original

"""Faults of a spinning LiDAR. A scan is in metres, and the sensor is at its origin, looking along x."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator

from pointnudge.corruptions.base import Corruption
from pointnudge.corruptions.cloud import Cloud, directions

_BEAMS = 64  # assumed where the points' order does not show the beams
_SWEEP = 0.1  # seconds per turn

# The sensor of Hahner et al., "Fog simulation on real LiDAR point clouds for 3D object detection in adverse weather".
_LIGHT = 299_792_458.0  # metres per second
_PULSE = 20e-9  # seconds, at half power
_OVERLAP = (0.9, 1.0)  # metres over which the receiver comes to see the whole beam
_REFLECTIVITY = 1e-6 / np.pi


class ScanCorruption(Corruption):
    up = "z"


def _level_axes(cloud: Cloud) -> np.ndarray:
    return np.delete(np.arange(3), cloud.up)


def _azimuths(cloud: Cloud) -> np.ndarray:
    """Each point's angle from straight ahead, from −π to π."""
    ahead, aside = cloud.xyz[:, _level_axes(cloud)].T
    return np.arctan2(aside, ahead)


def _beams(cloud: Cloud) -> np.ndarray:
    """Each point's beam, numbered from 0: from the order of a scan stored beam by beam, or else from its elevation."""
    turns = np.diff(_azimuths(cloud) % (2 * np.pi))
    forward = 1 if 2 * (turns > 0).sum() >= len(turns) else -1
    beams = np.concatenate([[0], np.cumsum(forward * turns < -np.pi)])
    if 8 <= beams[-1] <= 256 and (forward * turns > 0).mean() > 0.9:
        return beams
    elevations = np.arcsin(directions(cloud.xyz)[:, cloud.up].clip(-1, 1))
    bands = np.digitize(elevations, np.histogram_bin_edges(elevations, _BEAMS)[1:-1])
    return np.unique(bands, return_inverse=True)[1]


def _at_ranges(cloud: Cloud, ranges: np.ndarray, stray: np.ndarray | bool = False) -> Cloud:
    return cloud.moved(directions(cloud.xyz) * np.abs(ranges)[:, None], stray)


class RangeNoise(ScanCorruption):
    """Every range is wrong by Gaussian noise of 3 to 15 cm."""

    name = "lidar/range_noise"

    def apply(self, cloud: Cloud, random: Generator) -> Cloud:
        return _at_ranges(cloud, random.normal(np.linalg.norm(cloud.xyz, axis=1), 0.03 * self.severity))


class DroppedBeams(ScanCorruption):
    """A random 15% to 75% of the beams are dead."""

    name = "lidar/dropped_beams"
    approximate = True

    def apply(self, cloud: Cloud, random: Generator) -> Cloud:
        beams = _beams(cloud)
        places = random.permutation(beams.max() + 1)
        return cloud.kept(places[beams] >= int(0.15 * self.severity * len(places)))


class FewerReturns(ScanCorruption):
    """A random 15% to 75% of the returns are lost."""

    name = "lidar/fewer_returns"

    def apply(self, cloud: Cloud, random: Generator) -> Cloud:
        return cloud.kept(random.permutation(len(cloud)) >= int(0.15 * self.severity * len(cloud)))


class Crosstalk(ScanCorruption):
    """Another sensor's pulses put 1% to 5% of the returns at ranges that are wrong by about 3 m."""

    name = "lidar/crosstalk"
    approximate = True

    def apply(self, cloud: Cloud, random: Generator) -> Cloud:
        false = random.permutation(len(cloud)) < 0.01 * self.severity * len(cloud)
        return _at_ranges(cloud, np.linalg.norm(cloud.xyz, axis=1) + false * random.normal(0, 3, len(cloud)), false)


class MotionBlur(ScanCorruption):
    """The sensor drives ahead at 5 to 25 m/s during its sweep, uncorrected, and shakes by 2 to 10 cm."""

    name = "lidar/motion_blur"
    approximate = True

    def apply(self, cloud: Cloud, random: Generator) -> Cloud:
        xyz = random.normal(cloud.xyz, 0.02 * self.severity)
        seconds = -_azimuths(cloud) / (2 * np.pi) * _SWEEP  # it turns clockwise, and looks ahead at time 0
        xyz[:, _level_axes(cloud)[0]] -= 5 * self.severity * seconds
        return cloud.moved(xyz)


class NarrowView(ScanCorruption):
    """The field of view shrinks to 85% to 25% of the scan's own, about the direction ahead."""

    name = "lidar/narrow_view"

    def apply(self, cloud: Cloud, random: Generator) -> Cloud:
        angles = np.abs(_azimuths(cloud))
        return cloud.kept(angles <= max((1 - 0.15 * self.severity) * angles.max(), angles.min()))


@cache
def fog_echo(attenuation: float) -> tuple[float, float]:
    """The range at which fog's own echo is strongest, and its strength there relative to a target 1 m away.

    Fog beyond that range adds nothing to the peak, so it is the same for every target that the echo can outshine.
    """
    ranges, times = np.arange(1, 10, 0.01), np.linspace(0, 2 * _PULSE, 2001)
    lit = (ranges[:, None] - _LIGHT * times / 2).clip(min=_OVERLAP[0])
    pulse = np.sin(np.pi * times / (2 * _PULSE)) ** 2
    echoes = (pulse * np.exp(-2 * attenuation * lit) * np.interp(lit, _OVERLAP, (0, 1)) / lit**2).sum(1) * times[1]
    backscatter = 0.046 * attenuation / np.log(20)  # 0.046 over the visibility
    return float(ranges[echoes.argmax()]), float(echoes.max() * backscatter / _REFLECTIVITY)


class Fog(ScanCorruption):
    """Fog with a visibility of 600 to 50 m dims every return, and its own echo replaces the far ones."""

    name = "lidar/fog"

    def apply(self, cloud: Cloud, random: Generator) -> Cloud:
        attenuation = self.at_severity((0.005, 0.01, 0.02, 0.03, 0.06))  # per metre
        ranges, (echo_range, echo) = np.linalg.norm(cloud.xyz, axis=1), fog_echo(attenuation)
        target, fog = np.exp(-2 * attenuation * ranges), echo * ranges**2  # as shares of the clear return
        scattered = echo_range * 2 ** random.uniform(-1, 1, len(cloud))
        cloud = _at_ranges(cloud, np.where(fog > target, scattered, ranges), fog > target)
        if cloud.intensity is None:
            return cloud
        return replace(cloud, intensity=cloud.intensity * np.maximum(target, fog).clip(max=1))

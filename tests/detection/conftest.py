import pytest

import pointnudge as pn
from tests.detection.streets import trained_pillars, write_kitti


@pytest.fixture
def kitti(tmp_path):
    return write_kitti(tmp_path / "kitti")


@pytest.fixture
def cars(kitti):
    return pn.load_data(kitti, split="all", classes=["Car"])


@pytest.fixture
def pillars():
    return pn.Detector(trained_pillars())

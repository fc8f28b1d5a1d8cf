import numpy as np
import pytest

from pointnudge.data import load_data
from pointnudge.errors import PointnudgeError


@pytest.fixture
def cloud():
    """Forty points on a grid of 1/64, which every format stores exactly."""
    return np.random.default_rng(0).integers(-300, 300, (40, 3)) / 64 + 1 / 128


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Writes text or bytes, unchanged, to a new file of the given name."""

    def save(name, content):
        path = tmp_path_factory.mktemp("file") / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def restored():
    """A cloud of a data set, back in its file's coordinates."""

    def restore(data, index=0):
        frame, points = data.frames[index], data.take([index]).points[0, :, :3].double().numpy()
        return points @ frame[:3, :3].T + frame[:3, 3]

    return restore


@pytest.fixture(scope="session")
def refused():
    """The message that loading gives, checked to be one line that names the file."""

    def message(path, **options):
        with pytest.raises(PointnudgeError) as caught:
            load_data(path, **options)
        assert "\n" not in str(caught.value)
        assert path.name in str(caught.value)
        return str(caught.value)

    return message

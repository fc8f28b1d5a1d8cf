import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and published weights, which the project may not contain."""
    folder = os.environ.get("POINTNUDGE_SHARED")
    if not folder:
        pytest.skip("POINTNUDGE_SHARED does not name the folder of real data")
    return Path(folder)

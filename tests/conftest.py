import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from pointnudge.repositories import PREFIX

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def forget_temporary_modules(tmp_path_factory):
    """Many tests write a `net.py` or a `models/`. None may be given the one that an earlier test imported."""
    before = set(sys.modules)
    yield
    temporary = str(tmp_path_factory.getbasetemp())
    for name in sys.modules.keys() - before:
        attributes = getattr(sys.modules[name], "__dict__", {})
        if temporary in f"{attributes.get('__file__')} {attributes.get('__path__')}" and not name.startswith(PREFIX):
            del sys.modules[name]


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and published weights, which the project may not contain."""
    folder = os.environ.get("POINTNUDGE_SHARED")
    if not folder:
        pytest.skip("POINTNUDGE_SHARED does not name the folder of real data")
    return Path(folder)

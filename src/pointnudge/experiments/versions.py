"""The software that a run was made with."""

import platform
from importlib.metadata import version

from pointnudge import __version__


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba")}
    return {"pointnudge": __version__, "python": platform.python_version()} | libraries

"""Every architecture by name."""

import inspect
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pointnudge.errors import PointnudgeError, unknown
from pointnudge.networks.base import Network
from pointnudge.plugins import subclasses_in

# Any class in this package that sets its own `architecture`, and has a constructor, can be built by that name.
ARCHITECTURES: dict[str, type[Network]] = {
    cls.architecture: cls
    for cls in subclasses_in(__name__, Network)
    if {"architecture", "__init__"} <= vars(cls).keys()
}


def build(architecture: str, **settings: Any) -> Network:
    """A freshly initialised network."""
    if architecture not in ARCHITECTURES:
        raise unknown("architecture", architecture, ARCHITECTURES)
    cls = ARCHITECTURES[architecture]
    known = inspect.signature(cls).parameters
    for name in settings.keys() - known.keys():
        raise unknown(f"{architecture} setting", name, known)
    for name, value in settings.items():  # from the command line they come as text
        try:
            settings[name] = TypeAdapter(known[name].annotation).validate_python(value)
        except ValidationError:
            raise PointnudgeError(f"{architecture} setting {name} cannot be {value!r}") from None
    return cls(**settings)

"""Objects from the user's own Python files, named as `file.py:name`."""

import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from pointnudge.errors import PointnudgeError, unknown

PREFIX = "pointnudge_user_"


def is_reference(text: str) -> bool:
    return ".py:" in text or text.endswith(".py")


def resolve(reference: str) -> Any:
    """Run the file, once per content, with its folder importable, and return the named object."""
    file, _, name = reference.rpartition(".py:")
    if not file:
        raise PointnudgeError(f"{reference}: say what to take from the file, as in {reference}:name")
    path = Path(f"{file}.py").expanduser().resolve()
    if not path.is_file():
        raise PointnudgeError(f"{file}.py: no such file")
    source = path.read_bytes()
    key = PREFIX + sha256(bytes(path) + source).hexdigest()[:16]
    if key not in sys.modules:
        spec = importlib.util.spec_from_file_location(key, path)
        assert spec is not None
        sys.modules[key] = importlib.util.module_from_spec(spec)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            exec(compile(source, path, "exec"), vars(sys.modules[key]))
        except Exception as error:
            del sys.modules[key]
            raise PointnudgeError(f"{file}.py failed to import: {summary(error)}") from error
    names = vars(sys.modules[key])
    if name not in names:
        raise unknown(f"name in {file}.py", name, [each for each in names if not each.startswith("_")])
    return names[name]


def summary(error: Exception) -> str:
    """Someone else's exception in one line."""
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[-1] if 'TorchScript' in lines[0] else lines[0]}"[:300]


def subclasses_in(package: str, base: type) -> Iterator[Any]:
    """The subclasses of `base` in the modules of `package`, so that a new file needs no entry in a list."""
    for info in pkgutil.iter_modules(importlib.import_module(package).__path__):
        for value in vars(importlib.import_module(f"{package}.{info.name}")).values():
            if isinstance(value, type) and issubclass(value, base) and value is not base:
                yield value


def classes_by_name(package: str, base: type) -> Callable[[str], Any]:
    """A `__getattr__` for `package` that finds the subclasses of `base` in its modules."""

    def find(name: str) -> Any:
        for found in subclasses_in(package, base) if name[0].isupper() else ():
            if found.__name__ == name:
                return found
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find

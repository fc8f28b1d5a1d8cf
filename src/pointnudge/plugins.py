"""Objects from the user's own Python code, named as `file.py:name` or `package.module:name`."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from pointnudge.errors import PointnudgeError, unknown
from pointnudge.repositories import PREFIX as PREFIX
from pointnudge.repositories import Repository

_SETTINGS = re.compile(r":(?=\s*[\w.-]+\s*=)")  # where `key=value` begins
_IN_MODULE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def split(spec: str) -> tuple[str, str]:
    """What a SPEC names, and the `key=value` text after that."""
    name, *settings = _SETTINGS.split(spec, maxsplit=1)
    return name, "".join(settings)


def is_reference(text: str) -> bool:
    name = split(text)[0]
    return ".py:" in name or name.endswith(".py") or (bool(_IN_MODULE.fullmatch(name)) and not Path(name).exists())


def model_file(spec: str) -> str | None:
    """The file or shipped name that `spec` begins with; None if it names an importable module."""
    name = split(spec)[0]
    if ".py:" in name:
        return name.rpartition(":")[0]
    return None if is_reference(name) and not name.endswith(".py") else name


def repository_of(reference: str) -> Repository:
    """The repository around a file, or the working directory for `package.module:name`."""
    if (file := model_file(reference)) is None:
        return Repository.at(Path.cwd())
    if not Path(file).expanduser().is_file():
        raise PointnudgeError(f"{file}: no such file")
    return Repository.at(Path(file).expanduser().resolve().parent)


def _module(source: str, repository: Repository) -> ModuleType:
    try:
        with repository.importable():
            if source.endswith(".py"):
                return repository.run(Path(source).expanduser().resolve())
            return importlib.import_module(source)
    except (Exception, SystemExit) as error:
        missing = isinstance(error, ModuleNotFoundError)
        hint = "; install it, or put its folder on PYTHONPATH" if missing else ""
        raise PointnudgeError(f"{source} failed to import: {summary(error)}{hint}") from error


def resolve(reference: str, *, stay_importable: bool = True) -> Any:
    """Import the file inside its repository, once per content, and return the named object.

    With `stay_importable` the file's folder is left at the end of the path, for imports inside its functions.
    """
    source, _, name = reference.rpartition(":")
    if reference.endswith(".py") and not source.endswith(".py"):
        raise PointnudgeError(f"{reference}: say what to take from the file, as in {reference}:name")
    repository = repository_of(reference)
    found: Any = _module(source, repository)
    if stay_importable and str(repository.folder) not in sys.path:
        sys.path.append(str(repository.folder))
    for part in name.split("."):
        if not hasattr(found, part):
            raise unknown(f"name in {source}", part, [each for each in dir(found) if not each.startswith("_")])
        found = getattr(found, part)
    return found


def summary(error: BaseException) -> str:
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

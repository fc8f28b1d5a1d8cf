"""Importing a file as its own repository would, without letting two repositories' `utils` or `models` mix."""

import importlib.machinery
import importlib.util
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain, takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

PREFIX = "pointnudge_user_"

_LEVELS = 3  # how far above a file its repository may begin, where no .git folder says
_INSTALLED = (*{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}, str(Path(__file__).parent))
_known: dict[Path, Repository] = {}


def _is_private(folder: Path) -> bool:
    """Whether a folder may be searched unasked: not one where anybody can leave a file, such as /tmp."""
    return folder not in (Path.home(), folder.parent) and not folder.stat().st_mode & stat.S_ISVTX


def _location(module: Any) -> str | None:
    """The file or folder of a module that is neither Python's own nor installed."""
    attributes = getattr(module, "__dict__", {})
    with suppress(KeyError):  # a namespace package whose parent is gone
        place = attributes.get("__file__") or next(iter(list(attributes.get("__path__") or ())), None)
        if isinstance(place, str) and not place.startswith(_INSTALLED) and "site-packages" not in place:
            return place if Path(place).is_absolute() else None
    return None


def _provider(name: str, roots: list[str]) -> str | None:
    """The file, or the folder of Python files, that `import name` would find under `roots`."""
    spec = importlib.machinery.PathFinder.find_spec(name, roots)
    if spec is None or spec.origin:
        return spec.origin if spec else None
    folders = spec.submodule_search_locations or ()
    return next((each for each in folders if any(chain(Path(each).glob("*.py"), Path(each).glob("*/*.py")))), None)


def _content(file: str) -> bytes | None:
    return sha256(Path(file).read_bytes()).digest() if Path(file).is_file() else None


def _package(name: str, folder: Path) -> ModuleType:
    """A package whose `__init__.py` runs only if a name is wanted from it, as it often imports every model there is."""
    package = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, is_package=True))
    package.__path__, init = [str(folder)], folder / "__init__.py"

    def find(attribute: str) -> Any:
        if attribute.startswith("__") or (folder / f"{attribute}.py").exists() or (folder / attribute).is_dir():
            raise AttributeError(attribute)
        del package.__getattr__
        exec(compile(init.read_bytes(), init, "exec"), vars(package))
        return getattr(package, attribute)

    if init.is_file():
        vars(package).update(__getattr__=find, __file__=str(init))
    return package


@dataclass(eq=False)
class Repository:
    """The folders from which the files in `folder` import, and what has been imported from them."""

    folder: Path | None = None
    first: list[Path] = field(default_factory=list)  # searched before the installed packages
    last: list[Path] = field(default_factory=list)  # and only for what is found nowhere else
    stood_in: set[str] = field(default_factory=set)  # the missing libraries that its code asked for
    absent: set[str] = field(default_factory=set)  # and those that it imports but can do without
    _modules: dict[str, ModuleType] = field(default_factory=dict)
    _contents: dict[str, bytes | None] = field(default_factory=dict)
    _is_entered: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Repository, (self.folder, self.first, self.last, self.stood_in, self.absent)

    @classmethod
    def at(cls, folder: Path) -> Repository:
        """The repository around `folder`. If one of its files has changed, all of them will be imported afresh."""
        if (known := _known.get(folder)) and all(_content(file) == old for file, old in known._contents.items()):
            return known
        for name, module in known._modules.items() if known else ():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        upward = [folder, *takewhile(_is_private, folder.parents)]
        top = next((level for level, each in enumerate(upward) if (each / ".git").exists()), None)
        outside = next((level for level, each in enumerate(upward) if not (each / "__init__.py").exists()), 0)
        inside = upward[: 1 + max(top or 0, outside)]
        first = [each for each in inside if not (each / "__init__.py").exists()]
        above = upward[len(inside) : 1 + (_LEVELS if top is None else top + 1)]
        _known[folder] = cls(folder, first, [each for each in reversed(inside) if each not in first] + above)
        return _known[folder]

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        """As the last of Python's finders. On the path, a package's own `dgcnn.py` would hide a folder `dgcnn`."""
        roots = [str(root) for root in self.last if path is None and _provider(name, [str(root)])]
        return importlib.machinery.PathFinder.find_spec(name, roots[:1])

    def _holds(self, module: Any) -> bool:
        place = _location(module)
        return place is not None and any(Path(place).is_relative_to(root) for root in (*self.first, *self.last))

    def _rivals(self) -> list[str]:
        """The modules imported from elsewhere under a name that means another file here."""
        first, last, names = [*map(str, self.first)], [*map(str, self.last)], set()
        for name, module in list(sys.modules.items()):
            if "." not in name and not name.startswith("__") and (place := _location(module)):
                here = _provider(name, first) or next(filter(None, (_provider(name, [root]) for root in last)), None)
                if here not in (None, place):
                    names.add(name)
        return [name for name in sys.modules if name.partition(".")[0] in names]

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Inside the block, imports find this repository's files. Afterwards the path is as it was."""
        if self.folder is None or self._is_entered:
            yield
            return
        path, argv, no_bytecode = sys.path[:], sys.argv, sys.dont_write_bytecode
        importlib.invalidate_caches()
        hidden = {name: sys.modules.pop(name) for name in self._rivals()}
        sys.modules.update({name: module for name, module in self._modules.items() if name not in sys.modules})
        before = set(sys.modules)
        sys.path[:0] = map(str, self.first)
        sys.meta_path.append(self)
        sys.argv, sys.dont_write_bytecode, self._is_entered = argv[:1], True, True  # scripts parse theirs on import
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules |= {
                name: sys.modules[name] for name in sys.modules.keys() - before if self._holds(sys.modules[name])
            }
            files = filter(None, map(_location, self._modules.values()))
            self._contents |= {file: _content(file) for file in files if file not in self._contents}
            tops = {name.partition(".")[0] for name in hidden}
            for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
                del sys.modules[name]
            sys.modules.update(hidden)
            sys.path[:], sys.argv, sys.dont_write_bytecode, self._is_entered = path, argv, no_bytecode, False

    def run(self, file: Path) -> ModuleType:
        """`file` as a module, inside packages of our own naming so that its relative imports work."""
        top = min((*self.first, *self.last), key=lambda folder: len(folder.parts))
        name = PREFIX + sha256(bytes(file.parent)).hexdigest()[:16]
        for folder in reversed(file.parents[: len(file.parts) - len(top.parts)]):
            name += "" if folder == top else f".{folder.name.replace('.', '_')}"
            if name not in sys.modules:
                sys.modules[name] = _package(name, folder)
        name += f".{file.stem.replace('.', '_')}"
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=None)
            assert spec is not None
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            try:
                exec(compile(file.read_bytes(), file, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

"""The user's source files that a piece of code depends on, found by reading its imports."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path

_ANCESTORS = 3  # how far above a file the root of its repository is looked for


@cache
def _library_folders() -> list[Path]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return [Path(__file__).resolve().parents[1], *(Path(folder).resolve() for folder in folders)]


@cache
def is_library(path: Path) -> bool:
    """Whether `path` is part of Python, an installed package or pointnudge."""
    return any(path.resolve().is_relative_to(folder) for folder in _library_folders())


@lru_cache(maxsize=1024)
def _imports(source: bytes) -> frozenset[tuple[int, str]]:
    """The number of leading dots and the name of everything that `source` may import, inside functions too."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError, ValueError:
        return frozenset()
    found = {(0, alias.name) for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            found |= {(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names}
    return frozenset(found)


def _imported_files(file: Path) -> Iterator[Path]:
    roots = [root for root in {*file.parents[:_ANCESTORS], *map(Path, sys.path)} if not is_library(root)]
    for level, name in _imports(file.read_bytes()):
        for path in file.parents[level - 1 : level] if level else roots:
            for part in name.split("."):
                path /= part
                yield from (each for each in (path.with_name(f"{part}.py"), path / "__init__.py") if each.is_file())


def with_imports(files: Iterable[Path]) -> set[Path]:
    """`files`, and every file outside the libraries that they import, directly or not."""
    found = {file.resolve() for file in files}
    waiting = [file for file in found if not is_library(file)]
    while waiting:
        new = {each.resolve() for each in _imported_files(waiting.pop()) if not is_library(each)} - found
        found |= new
        waiting += new
    return found

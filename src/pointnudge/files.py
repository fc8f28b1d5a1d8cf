"""Writing files whole or not at all, and never over someone else's."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import count
from pathlib import Path

MANIFEST = ".pointnudge-files.json"  # in a run folder: the name and hash of each output that we wrote


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to write; it becomes `path` only if the block ends cleanly."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _encoded(content: str | bytes) -> bytes:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(_encoded(text))


def write_output(folder: Path, name: str, content: str | bytes) -> Path:
    """Write one of our outputs into a run folder, record it as ours, and return its path.

    If someone else's file has that name, ours is numbered instead: `figure-1.2.pdf` for `figure-1.pdf`.
    """
    content, wanted, recorded = _encoded(content), folder / name, recorded_outputs(folder)
    paths = (wanted.with_stem(f"{wanted.stem}.{number}") if number > 1 else wanted for number in count(1))
    path = next(each for each in paths if not os.path.lexists(each) or _is_unchanged(each, folder, recorded))
    recorded[path.relative_to(folder).as_posix()] = sha256(content).hexdigest()
    write_text(folder / MANIFEST, json.dumps(recorded, indent=1))
    with replacing(path) as partial:
        partial.write_bytes(content)
    return path


def recorded_outputs(folder: Path) -> dict[str, str]:
    """The hash of each file that `write_output` wrote into `folder`, by its name there."""
    try:
        recorded = dict(json.loads((folder / MANIFEST).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}
    return {name: digest for name, digest in recorded.items() if not Path(name).anchor and ".." not in Path(name).parts}


def own_outputs(folder: Path) -> list[Path]:
    """The files that `write_output` wrote into `folder`, less those that someone has changed since."""
    recorded = recorded_outputs(folder)
    return [folder / name for name in recorded if _is_unchanged(folder / name, folder, recorded)]


def _is_unchanged(path: Path, folder: Path, recorded: dict[str, str]) -> bool:
    digest = recorded.get(path.relative_to(folder).as_posix())
    return digest is not None and path.is_file() and sha256(path.read_bytes()).hexdigest() == digest

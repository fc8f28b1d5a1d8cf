"""What the command line prints and how it exits, whatever goes wrong and wherever it prints."""

import io
import sys

import pytest

from pointnudge import allocator, progress
from pointnudge.cli import main, terminal
from pointnudge.report.tables import record_table


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(arguments))
    return stopped.value.code


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "out of memory"),
        (RuntimeError("CUDA out of memory.\nTried to allocate"), "out of memory"),
        (RuntimeError("modified by an inplace operation"), "unexpected RuntimeError: modified"),
        (EOFError(), "EOFError"),
        (SystemExit(1), "SystemExit"),
        (OSError("caf\udce9\x1b[2J"), r"caf\udce9\x1b[2J"),
    ],
)
def test_no_error_exits_with_the_gates_code(monkeypatch, capsys, error, message):
    def failing(*_, **__):
        raise error

    monkeypatch.setattr("pointnudge.compare", failing)
    assert exit_code("compare", "a", "b") == 2
    printed = capsys.readouterr().err
    assert message in printed and printed.count("\n") == 1


def test_output_is_safe_on_a_cp1252_terminal(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    with terminal.session():
        sys.stdout.write("a\x1b[2J → b")
        terminal.print_table(record_table("Names", [{"name": "椅子\x1b]0;title\x07", "p": 0.5}]))
    printed = stream.buffer.getvalue()
    assert rb"a\x1b[2J \u2192 b" in printed and b"title" in printed and b"\x1b" not in printed


@pytest.mark.parametrize("arguments", [["-h"], ["audit", "-h"]])
def test_short_help(capsys, arguments):
    assert exit_code(*arguments) == 0 and "Usage" in capsys.readouterr().out


def test_piped_progress_comes_as_occasional_lines(monkeypatch, capsys):
    clock = iter(range(101))
    monkeypatch.setattr(terminal.time, "monotonic", lambda: next(clock, 100))
    with terminal.session(), progress.task("Running", 100) as advance:
        for _ in range(100):
            advance(1)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 6 and lines[1] == "Running: 30% after 0:00:30"


@pytest.mark.parametrize(("refused", "tried"), [((), [-3, -1]), ((-3,), [-3, -4, -1]), ((-3, -4), [-3, -4])])
def test_trimming_is_set_only_once_large_blocks_are_kept(monkeypatch, refused, tried):
    calls = []
    library = type("Library", (), {"mallopt": lambda setting, _: calls.append(setting) or setting not in refused})
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: ("glibc", "2.31"))
    monkeypatch.setattr(allocator.ctypes, "CDLL", lambda _: library)
    assert allocator.keep_freed_memory() == (-1 in tried) and calls == tried

"""The docs' examples run as written.

A `python` block is run, and so is each `$` line of a `console` block. A block with a file name after its
language is saved under that name.
"""

import doctest
import importlib
import inspect
import re
import shlex
from functools import partial
from pathlib import Path

import pytest

import pointnudge as pn
from pointnudge.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    for language, file, code in BLOCK.findall(text_of(page)):
        if file:
            Path(file).write_text(code, encoding="utf-8")
            importlib.invalidate_caches()
        elif language == "python":
            exec(code, names)
        for line in re.findall(r"^\$ pointnudge (.*)", code, re.MULTILINE):
            with pytest.raises(SystemExit) as stopped:
                main(shlex.split(line))
            assert stopped.value.code == 0


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", text_of(page))]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "name", ["victims.victim", "attacks.entry", "victims.loading", "evaluation.certification", "auditing.threats"]
)
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"pointnudge.{name}"))
    assert attempted and not failed


def test_every_public_name_has_a_signature():
    """Annotations are evaluated when help or an editor asks for them, so each name in them must exist then."""
    public = [each for each in map(partial(getattr, pn), pn.__all__) if callable(each)]
    methods = [method for each in public for _, method in inspect.getmembers(each, inspect.isfunction)]
    assert len([inspect.signature(each) for each in public + methods if each is not pn.PointnudgeError]) > 100

"""What a benchmark is made of."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pointnudge as pn


class Case(NamedTuple):
    name: str
    calls: Callable  # from clouds and labels to our call and, where there is one, its baseline
    sizes: list[tuple[int, int]]  # clouds and points


def family(make, names, *sizes):
    """A case for each name, called after the function that makes its calls."""
    return [Case(f"{make.__name__}/{name}", partial(make, name), list(sizes)) for name in names]


def short(spec, steps=10):
    """An attack cut to one round of a few steps."""
    method = pn.Attack.parse(spec)
    most = {"steps": steps, "rounds": 1, "pool": 12, "queries": 5 * steps}
    defaults = method.defaults()
    return method.changed(**{key: min(defaults[key] or n, n) for key, n in most.items() if key in defaults})

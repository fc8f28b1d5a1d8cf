"""Small runs of toy models, and ways to read what the report made of them."""

import json
import re
from dataclasses import replace

import pointnudge as pn
from pointnudge.cli import main
from tests.toys import Extent, extent_data

MARKUP = "</script><img src=x onerror=document.title='ran'>$\\frac{$\x1b[2J"
RADII = {"small": 0.015, "medium": 0.06, "large": 0.2}


def toy_threats():
    def threat(name, title, attack, **limits):
        budgets = {level: pn.Budget(radius=radius, **limits) for level, radius in RADII.items()}
        return pn.Threat(name, title=title, attacks=[attack], budgets=budgets)

    return [
        threat("one", "One point moves", "sparse-search:rounds=2", points=1),
        threat("dense", "All points move", "gradient:steps=3,step=point,loss=margin,epsilon={radius}"),
        threat("extra", "Points are added", "sparse-search:adds=true,rounds=2", points=2),
        pn.Threat("lose", attacks=["remove-search"], budgets={"large": pn.Budget(points=1)}),
    ]


def toy_data():
    """Cloud n is 0.004 × 1.5ⁿ from being wrong. Cloud 0 has the wrong label."""
    data = extent_data(12, 40)
    labels = data.labels.clone()
    labels[0] = 1
    names = tuple(f"shape {n}" if n != 1 else MARKUP for n in range(12))
    return replace(data, labels=labels, classes=("椅子", MARKUP, "z"), names=names)


def toy_audit(folder):
    return pn.audit(pn.Victim(Extent(), name="=1+1|_&"), toy_data(), out=folder, name=MARKUP, threats=toy_threats())


def gallery_in(page):
    found = re.search(r'<script id="gallery"[^>]*>(.*?)</script>', page.read_text(encoding="utf-8"), re.DOTALL)
    return json.loads(found[1])


def command(*words, code=0):
    try:
        main([str(word) for word in words])
    except SystemExit as stopped:
        assert stopped.code == code

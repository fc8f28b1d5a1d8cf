"""One design per class. Each draws its measures from `u(low, high)` and yields parts: y up, facing +z."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from pointnudge.data.shapes.parts import Part, box, prism, rod, spun, vessel

Uniform = Callable[[float, float], float]
Parts = Iterator[Part]
SIDES = (-1, 1)


def _legs(u: Uniform, width: float, depth: float, height: float, size: float) -> Parts:
    """Four legs under the corners of a rectangle: square, or round and perhaps splayed."""
    square, splay = u(0, 1) < 0.55, max(1, u(0.9, 1.15))
    for across, along in product(SIDES, SIDES):
        x, z = across * (width - size) / 2, along * (depth - size) / 2
        if square:
            yield box(size, height, size, x, 0, z)
        else:
            yield rod((x * splay, 0, z * splay), (x, height + 0.005, z), size / 2)


def _curve(heights: list[float], radii: list[float]) -> np.ndarray:
    """A profile through these (height, radius) knots, with its corners rounded off."""
    profile = np.column_stack([radii, heights])
    for _ in range(2):
        cuts = np.stack([0.75 * profile[:-1] + 0.25 * profile[1:], 0.25 * profile[:-1] + 0.75 * profile[1:]], 1)
        profile = np.concatenate([profile[:1], cuts.reshape(-1, 2), profile[-1:]])
    return profile


def _wing(span: float, chord: float, taper: float, sweep: float, thickness: float) -> Part:
    """A level pair of wings, with the root's leading edge at the origin."""
    half = [(0, 0), (span, -sweep), (span, -sweep - chord * taper), (0, -chord)]
    return prism(half + [(-x, y) for x, y in half[2:0:-1]], thickness).turned("x", 90)


def airplane(u: Uniform) -> Parts:
    body, span, chord, root = u(0.04, 0.065), u(0.38, 0.55), u(0.16, 0.26), u(0.08, 0.2)
    sweep, tail = u(0.02, 0.26), u(0.12, 0.19)
    hull = _curve([-0.5, -0.25, 0.1, 0.42, 0.5], [0.01, body, body, body, 0.008])
    yield spun(hull).turned("x", 90)
    yield _wing(span, chord, u(0.25, 0.6), sweep, 0.014).moved(0, u(-0.5, 0.4) * body, root)
    yield _wing(u(0.13, 0.2), 0.1, 0.5, sweep / 3, 0.01).moved(0, 0, -0.37)
    yield prism([(0.3, 0), (0.48, 0), (0.52, tail), (0.46, tail)], 0.012).turned("y", 90)
    for side, place in product(SIDES, [0.35, 0.62][: int(u(0, 3))]):
        x, z = side * place * span, root - place * sweep
        yield rod((x, -0.4 * body, z - 0.08), (x, -0.4 * body, z + 0.05), 0.4 * body)


def bed(u: Uniform) -> Parts:
    width, lift, base, mattress = u(1.2, 1.9), u(0.05, 0.18), u(0.1, 0.2), u(0.15, 0.25)
    top = lift + base + mattress
    yield from _legs(u, width, 2.05, lift, 0.08)
    yield box(width, base, 2.05, y=lift)
    yield box(width - 0.06, mattress, 2, y=lift + base)
    yield box(width + u(0, 0.1), top + u(0.35, 0.7), u(0.05, 0.1), z=-1.04)
    if u(0, 1) < 0.5:
        yield box(width, top + u(0, 0.2), 0.06, z=1.04)
    for side in SIDES:
        pillow = box(0.38 * width, u(0.1, 0.15), u(0.3, 0.4), side * width / 4.3, top - 0.02, -0.78)
        yield pillow.turned("x", u(0, 30), (0, top, -0.6))


def bench(u: Uniform) -> Parts:
    width, depth, height, back = u(1.4, 2.2), u(0.38, 0.5), u(0.4, 0.47), u(0.35, 0.48)
    lean, slats = u(3, 16), int(u(2, 5))
    yield from _legs(u, width - 0.1, depth, height, u(0.05, 0.08))
    yield box(width, u(0.03, 0.06), depth, y=height)
    rest = [box(width, 0.75 * back / slats, 0.03, y=(row + 0.25) * back / slats) for row in range(slats)]
    rest += [box(0.05, back, 0.04, side * (width / 2 - 0.08)) for side in SIDES]
    yield from (part.turned("x", -lean).moved(0, height, 0.02 - depth / 2) for part in rest)
    if u(0, 1) < 0.6:
        yield from _arms(width - 0.1, depth, height, 0.22, 0.05)


def _arms(width: float, depth: float, seat: float, height: float, size: float) -> Parts:
    for side in SIDES:
        x = side * (width - size) / 2
        yield box(size, height, size, x, seat, (depth - size) / 2)
        yield box(1.3 * size, 0.7 * size, depth + 0.06, x, seat + height, -0.03)


def bookshelf(u: Uniform) -> Parts:
    width, height, depth, board = u(0.7, 1.6), u(1.5, 2.1), u(0.25, 0.38), u(0.02, 0.035)
    for x in np.linspace(-width / 2, width / 2, 2 if width < 1.1 else int(u(3, 5))):
        yield box(board, height, depth, x)
    for y in np.linspace(u(0, 0.08), height - board, int(u(5, 8))):
        yield box(width, board, depth, y=y)
    if u(0, 1) < 0.7:
        yield box(width, height, 0.012, z=-depth / 2)


def bottle(u: Uniform) -> Parts:
    body, neck, shoulder = u(0.12, 0.19), u(0.04, 0.06), u(0.52, 0.72)
    throat = shoulder + u(0.1, 0.18)
    heights = [0, 0.03, 0.3, shoulder - 0.05, shoulder + 0.03, throat, 1]
    yield spun(_curve(heights, [0.9 * body, body, body * u(0.94, 1), body, body, 1.1 * neck, neck]))
    yield rod((0, u(0.93, 0.97), 0), (0, 1.01, 0), 1.15 * neck)


def bowl(u: Uniform) -> Parts:
    height, foot = u(0.55, 0.95), u(0.25, 0.5)
    profile = _curve([0, 0.2 * height, 0.6 * height, height], [foot, u(0.62, 0.8), u(0.86, 0.98), 1])
    yield vessel(profile, u(0.03, 0.07))
    if u(0, 1) < 0.5:
        yield rod((0, -u(0.03, 0.08), 0), (0, 0.01, 0), foot)


def chair(u: Uniform) -> Parts:
    width, depth, height, back = u(0.42, 0.55), u(0.42, 0.52), u(0.4, 0.48), u(0.4, 0.6)
    size, style, lean = u(0.028, 0.05), u(0, 1), u(2, 14)
    yield from _legs(u, width, depth, height, size)
    yield box(width, u(0.03, 0.08), depth, y=height)
    rest = [box(size, back, size, side * (width - size) / 2) for side in SIDES]
    panel = back * (1 if style < 0.35 else u(0.45, 0.7) if style < 0.65 else 0.2)
    rest.append(box(width, panel, u(0.02, 0.05), y=back - panel))
    if style >= 0.65:
        rest += [box(0.035, back, 0.018, x) for x in np.linspace(-0.25, 0.25, int(u(3, 6))) * width]
    yield from (part.turned("x", -lean).moved(0, height, (size - depth) / 2) for part in rest)
    if u(0, 1) < 0.35:
        yield from _arms(width, depth, height, u(0.18, 0.24), size)


def cone(u: Uniform) -> Parts:
    radius = u(0.22, 0.5)
    yield spun([(radius, 0), (u(0.005, 0.05), 1)])
    if radius < 0.33:
        side = radius * u(2.3, 2.8)
        yield box(side, 0.04, side, y=-0.035)


def guitar(u: Uniform) -> Parts:
    length, hips, thickness = u(0.4, 0.48), u(0.15, 0.19), u(0.035, 0.08)
    widths = [0.3, 1.05, 1.05, u(0.55, 0.7), u(0.8, 0.95), 0.8, 0.2]
    side = _curve([length * at for at in (0, 0.06, 0.38, 0.58, 0.78, 0.96, 1)], [hips * at for at in widths])
    standing = [
        prism(np.concatenate([side, side[::-1] * (-1, 1)]), thickness),
        box(u(0.045, 0.055), 0.6, 0.025, y=0.3, z=thickness / 2),
        box(u(0.06, 0.085), u(0.12, 0.17), 0.02, y=0.89, z=thickness / 2 - 0.008),
        box(0.1, 0.025, 0.02, y=0.25 * length, z=thickness / 2),
    ]
    # ModelNet's guitars lie on their backs.
    yield from (part.turned("x", -90).turned("y", 180) for part in standing)


def lamp(u: Uniform) -> Parts:
    height, shade, radius = u(1.2, 2.2), u(0.25, 0.4), u(0.17, 0.27)
    top, foot = radius * u(0.4, 0.85), radius * u(0.6, 0.9)
    yield spun([(foot, 0), (foot, 0.025), (0.03, u(0.04, 0.1))])
    yield rod((0, 0.02, 0), (0, height - 0.01, 0), u(0.014, 0.028))
    yield rod((-top, height - 0.015, 0), (top, height - 0.015, 0), 0.005)
    yield vessel([(radius, height - shade), (top, height)], 0.008, floor=False)


def laptop(u: Uniform) -> Parts:
    depth, thickness = u(0.64, 0.78), u(0.025, 0.055)
    yield box(1, thickness, depth, z=depth / 2)
    yield box(1, depth * u(0.92, 1), u(0.015, 0.03)).turned("x", -u(2, 30)).moved(0, thickness / 2, 0.01)


def monitor(u: Uniform) -> Parts:
    height, lift, thickness, foot = u(0.58, 0.82), u(0.1, 0.22), u(0.04, 0.09), u(0.16, 0.24)
    yield box(1, height, thickness, y=lift).turned("x", -u(0, 8), (0, lift + height / 2, 0))
    yield box(u(0.08, 0.2), lift + height / 2, 0.05, z=-thickness / 2 - 0.015)
    if u(0, 1) < 0.5:
        yield spun([(foot, 0), (foot, 0.02), (0.05, 0.04)])
    else:
        yield box(2.2 * foot, 0.03, 1.5 * foot)


def sofa(u: Uniform) -> Parts:
    width, depth, lift, seat = u(1.6, 2.4), u(0.8, 0.98), u(0.03, 0.1), u(0.28, 0.34)
    arm, arm_height, back, seats = u(0.13, 0.26), u(0.5, 0.62), u(0.72, 0.88), int(u(2, 4))
    yield from _legs(u, width - 0.1, depth - 0.1, lift, 0.06)
    yield box(width, seat - lift, depth, y=lift)
    yield box(width, back - lift - 0.06, 0.16, y=lift, z=0.08 - depth / 2)
    rolled, cushion, lean = u(0, 1) < 0.4, (width - 2 * arm) / seats, u(5, 16)
    for x in (side * (width - arm) / 2 for side in SIDES):
        yield box(arm, arm_height - lift, depth, x, lift)
        if rolled:
            yield rod((x, arm_height - 0.04, -depth / 2), (x, arm_height - 0.04, depth / 2), 0.62 * arm)
    for x in (np.arange(seats) - (seats - 1) / 2) * cushion:
        yield box(cushion - 0.015, 0.13, depth - 0.16, x, seat, 0.09)
        yield box(cushion - 0.015, back - seat, 0.17).turned("x", -lean).moved(x, seat, 0.28 - depth / 2)


def stairs(u: Uniform) -> Parts:
    steps, rise, run, width = int(u(7, 15)), u(0.17, 0.21), u(0.23, 0.29), u(0.8, 1.3)
    edge = [(run * step, rise * (step + high)) for step in range(steps) for high in (0, 1)]
    end, top = run * steps, rise * steps
    if u(0, 1) < 0.5:
        yield prism([*edge, (end, top), (end, top - 1.3 * rise), (0.3 * run, 0)], width)
        return
    yield from (box(1.1 * run, 0.04, width, x + run / 2, y - 0.04) for x, y in edge[1::2])
    beam = prism([(0, 0), (0, rise), (end - run, top), (end, top), (end, top - rise), (run, 0)], 0.05)
    yield from (beam.moved(0, 0, side * width / 2) for side in SIDES)


def stool(u: Uniform) -> Parts:
    height, seat, size, count = u(0.6, 0.85), u(0.15, 0.2), u(0.014, 0.022), int(u(3.4, 5))
    yield rod((0, height, 0), (0, height + u(0.03, 0.07), 0), seat)
    angles = (np.arange(count) + 0.5) * 2 * np.pi / count
    ring = np.column_stack([np.cos(angles), np.zeros(count), np.sin(angles)]) * seat
    feet, tops = ring * u(1.1, 1.5), ring * 0.75 + (0, height + 0.01, 0)
    yield from (rod(foot, top, size) for foot, top in zip(feet, tops, strict=True))
    for level in [u(0.22, 0.38), 0.62][: int(u(1, 2.6))]:
        joints = feet + level * (tops - feet)
        yield from (rod(joints[index - 1], joints[index], 0.7 * size) for index in range(count))


def table(u: Uniform) -> Parts:
    height, thickness = u(0.55, 0.78), u(0.025, 0.06)
    if u(0, 1) < 0.25:
        radius = u(0.5, 0.7)
        yield rod((0, height, 0), (0, height + thickness, 0), radius)
        yield spun([(0.5 * radius, 0), (0.5 * radius, 0.03), (0.06, u(0.05, 0.15)), (u(0.04, 0.08), height)])
        return
    width, depth, inset = u(1.1, 1.9), u(0.8, 1.1), u(0.04, 0.2)
    yield box(width, thickness, depth, y=height)
    yield from _legs(u, width - inset, depth - inset, height, u(0.045, 0.09))
    if u(0, 1) < 0.5:
        yield box(width - inset - 0.02, 0.07, depth - inset - 0.02, y=height - 0.07)


def vase(u: Uniform) -> Parts:
    belly, widest = u(0.24, 0.4), u(0.3, 0.6)
    neck = belly * u(0.35, 0.6)
    heights = [0, 0.45 * widest, widest, u(0.74, 0.8), 0.9, 1]
    radii = [belly * u(0.4, 0.65), belly * u(0.8, 1), 1.1 * belly, 1.2 * neck, neck, neck * u(1.1, 1.6)]
    yield vessel(_curve(heights, radii), u(0.012, 0.025))


DESIGNS: dict[str, Callable[[Uniform], Parts]] = {
    design.__name__: design
    for design in (
        airplane, bed, bench, bookshelf, bottle, bowl, chair, cone,
        guitar, lamp, laptop, monitor, sofa, stairs, stool, table, vase,
    )
}  # fmt: skip

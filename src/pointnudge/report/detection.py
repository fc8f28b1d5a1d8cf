"""What the report of a detector adds: recall by distance, and boxes around each object."""

from collections.abc import Callable, Sequence

from pointnudge.evaluation.rows import Record, Row
from pointnudge.report.cells import Cell, Table, score_cell
from pointnudge.report.entries import Cloud, box


def definition(detection: Record) -> str:
    objects = "" if detection["labelled"] else " The scans have no labels: the objects are the detector's own finds."
    return (
        f"An object is found when a box of its class, with a score of at least {detection['threshold']:g}, "
        f"overlaps it at a 3-D IoU of {detection['iou']:g}. Recall is the share found.{objects}"
    )


def distance_table(detection: Record, titles: dict[str, str]) -> Table:
    """A column for each band of distance, and a row for each threat in `titles` and for each level's worst case."""
    bands = detection["by_distance"]
    rates = {"No attack": [band["clean"] for band in bands]}
    rates |= {title: [band["threats"].get(name) for band in bands] for name, title in titles.items()}
    for level in bands[0]["levels"] if bands else ():
        rates[f"Worst case, {level} budget"] = [band["levels"][level] for band in bands]
    return Table(
        "Recall by distance from the sensor",
        ["Threat", *(f"{band['name']} (n = {band['objects']:,})" for band in bands)],
        [[Cell(name), *map(score_cell, row)] for name, row in rates.items()],
        f"{definition(detection)} Each threat is at its largest budget, and n counts the objects.",
        sortable=False,
    )


def _best(boxes: list[Record], label: str) -> Record | None:
    """The detection of the object's class that overlaps it most."""
    touching = [each for each in boxes if each["class"] == label and each["iou"] > 0]
    return max(touching, key=lambda each: each["iou"], default=None)


def _answer(boxes: list[Record], label: str, found: bool) -> str:
    if (best := _best(boxes, label)) is None:
        return "no detection"
    return f"{'found' if found else 'box misplaced'}, IoU {best['iou']:.2f}, score {best['score']:.2f}"


def with_boxes(detection: Record, rows: Sequence[Row]) -> Callable[[Cloud], None]:
    """What adds an object's distance, and the detector's boxes before and after, to its entry in the list."""

    def annotate(cloud: Cloud) -> None:
        own = detection["objects"][cloud["number"]]
        cloud["name"] += f", at {own['distance']:.0f} m"
        for case in cloud["cases"]:
            row = rows[case["attack"]]
            case["before"] = _answer(own["boxes"], own["class"], own["found"])
            case["boxes"] += [box("before", "detected", each["box"]) for each in own["boxes"]]
            if after := own if row["attack"] == "none" else own["hidden_by"].get(row["threat"]):
                case["after"] = _answer(after["boxes"], own["class"], after.get("found", False))
                case["boxes"] += [box("after", "detected", each["box"]) for each in after["boxes"]]

    return annotate

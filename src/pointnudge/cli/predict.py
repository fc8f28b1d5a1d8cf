from dataclasses import asdict

from pointnudge.cli import options, terminal

_LISTED = 20


@options.with_inputs
def predict(inputs: options.Inputs, model: options.Model, data: options.Data, json: options.Json = False) -> None:
    """Predict each cloud's class, and measure accuracy."""
    from pointnudge.detection import DETECTION
    from pointnudge.evaluation.examples import class_name
    from pointnudge.evaluation.prediction import predicted
    from pointnudge.report.names import heading

    with terminal.working():
        found = predicted(*inputs.load(model, data), inputs.seed)
    terminal.print_notes(found.notes)
    if json:
        terminal.print_json(
            {
                "total": found.total,
                "correct": found.accuracy and found.accuracy.count,
                "accuracy": found.accuracy and asdict(found.accuracy),
                **{"miou": None} | found.measures,
                "predictions": [each.tolist() for each in found.predictions],
                "names": found.names,
                "classes": found.classes,
                **({"boxes": found.boxes} if found.boxes else {}),
            }
        )
        return
    if found.accuracy is None or len(found.names) <= _LISTED:
        places = [f" (at x {x:.1f} m, y {y:.1f} m)" for x, y, *_ in found.boxes] or [""] * len(found.names)
        for name, place, labels in zip(found.names, places, found.predictions, strict=True):
            commonest = class_name(found.classes, int(labels.flatten().mode().values))
            print(f"{name}{place}: {'mostly ' * labels.ndim}{commonest}")
    if rate := found.accuracy:
        print(
            f"{'Recall' if found.task == DETECTION else 'Accuracy'} {rate}: {rate.count:,} of {rate.total:,} {rate.of}"
        )
    for name, value in found.measures.items():
        print(f"{heading(name)} {value or 0:.1%}")

"""Deciding whether the work that earlier runs stored may be reused, by running the models again."""

from collections.abc import Iterator
from pathlib import Path

from pointnudge import progress
from pointnudge.archives import Arrays
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.execution import Job, execute, step_response
from pointnudge.experiments.folder import set_aside
from pointnudge.experiments.responses import close, same_processor, same_response
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import AttackStep, JudgeStep, Step, Study, needs, shard_key
from pointnudge.memo import Memo
from pointnudge.result import Result
from pointnudge.victims.fingerprints import is_ours


def check_stored(studies: list[Study], store: Store) -> None:
    """Leave in `store` only work that these studies reproduce. One difference casts doubt on all of it."""
    if not store.unchecked():
        return
    reproduced: set[Path] = set()
    for study in studies:
        for path, agrees in _checks(study, store):
            if not agrees:
                progress.note(
                    f"The work stored in {store.folder} could not be reproduced, so a model, attack or defence has "
                    f"changed. It was moved to {set_aside(store)}, and is done again."
                )
                return
            reproduced.add(path)
    store.checked.update(reproduced)
    if reproduced:
        progress.note(f"Reusing {len(reproduced):,} steps stored in {store.folder}: the models reproduce them.")


def _checks(study: Study, store: Store) -> Iterator[tuple[Path, bool]]:
    """Each stored file, and whether its victim still responds as it did. Some steps are also repeated in full."""
    repeated: set[str] = set()
    with progress.task("Checking stored work", len(study.data)) as advance:
        for shard in study.shards():
            key, memo = shard_key(shard), Memo()
            stored = _intact(study, store, key)
            for step in study.steps:
                name, path = study.key(step), store.path(key, study.key(step))
                if name not in stored or path in store.checked:
                    continue
                attacking = step if isinstance(step, AttackStep) else step.attacking
                fresh = step_response(study, step, Result.from_arrays(stored[study.key(attacking)]), memo)
                agrees = same_response(stored[name], fresh)
                if agrees and name not in repeated and _worth_repeating(step, stored[name], fresh):
                    repeated.add(name)
                    agrees = _repeats(study, step, shard, stored, memo)
                yield path, agrees
            advance(len(shard))


def _intact(study: Study, store: Store, shard: str) -> dict[str, Arrays]:
    """A shard's stored steps. Damaged files are removed, with the steps that were made from them."""
    stored: dict[str, Arrays] = {}
    for step in study.steps:
        if not store.has(shard, name := study.key(step)):
            continue
        try:
            arrays = store.read(shard, name)
        except PointnudgeError:
            arrays = {}
        if not {"seconds", "response_processor"} <= arrays.keys():
            progress.note(f"{store.path(shard, name)} is damaged, and is made again.")
        elif all(study.key(each) in stored for each in needs(step)):
            stored[name] = arrays
            continue
        store.path(shard, name).unlink()
    return stored


def _worth_repeating(step: Step, stored: Arrays, fresh: Arrays) -> bool:
    """Our own attacks depend on nothing but their settings and the victim, and are too slow to repeat."""
    return same_processor(stored, fresh) if isinstance(step, JudgeStep) else not is_ours(type(step.attack))


def _repeats(study: Study, step: Step, shard: Dataset, stored: dict[str, Arrays], memo: Memo) -> bool:
    made = {study.key(each): stored[study.key(each)] for each in needs(step)}
    ((name, fresh),) = execute(study, Job(shard_key(shard), shard, [step], made), memo)
    compared = [each for each in fresh if each != "seconds" and not each.startswith("response_")]
    return all(each in stored[name] and close(stored[name][each], fresh[each], 1e-5) for each in compared)

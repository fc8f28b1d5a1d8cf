import shutil

import numpy as np
import pytest
import torch

import pointnudge as pn
from pointnudge.training.provenance import FittedToAll, apart, held_out, record_of, unseen
from tests.toys import Tiny, clouds

QUICK = {"epochs": 1, "batch": 8, "against": {}, "network": {"width": 16}}


def write_scans(folder, seed=0):
    """Ten files in each of two classes, and no splits."""
    for number, cloud in enumerate(clouds(20, 60, seed=seed)):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / "ab"[number % 2] / f"{number}.xyz", cloud.numpy())
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, notes = tmp_path_factory.mktemp("trained"), []
    scans = write_scans(folder / "scans")
    pn.train("pointnet-robust", scans, folder / "m.safetensors", points=32, on_note=notes.append, **QUICK)
    assert any("Held out 4 of the 20" in note for note in notes)
    return pn.load_model(folder / "m.safetensors"), scans


def test_what_was_held_out_is_found_from_another_path_seed_size_and_frame(trained, tmp_path):
    victim, scans = trained
    left = unseen(victim, pn.load_data(scans))
    assert left.labels.tolist() == [0, 0, 1, 1] and "Left out the 16 of 20" in left.notes[-1]
    moved = shutil.copytree(scans, tmp_path / "elsewhere")
    assert unseen(victim, pn.data.open_data(moved, seed=5, points=40, frame="file")).names == left.names
    drawn = pn.data.open_data(moved, limit=16, seed=1)
    assert set(unseen(victim, drawn).names) == set(left.names) & set(drawn.names)
    assert victim.frame == "unit"


def test_other_clouds_with_the_same_names_are_all_new(trained, tmp_path):
    others = pn.load_data(write_scans(tmp_path, seed=1))
    assert unseen(trained[0], others) is others


def test_a_model_that_was_fitted_to_everything_says_so(trained, tmp_path):
    pn.train("pointnet-robust", trained[1], tmp_path / "m.safetensors", split="all", **QUICK)
    with pytest.raises(FittedToAll, match="all 20"):
        unseen(pn.load_model(tmp_path / "m.safetensors"), pn.load_data(trained[1]))


def test_fine_tuning_adds_to_the_record(trained, tmp_path):
    victim, scans = trained
    left = unseen(victim, pn.load_data(scans))
    pn.train(victim, left.take(slice(3)), tmp_path / "m.safetensors", epochs=1)
    assert unseen(pn.load_model(tmp_path / "m.safetensors"), pn.load_data(scans)).names == left.names[3:]


def test_copies_of_a_cloud_are_held_out_together():
    training, aside = held_out(pn.Dataset(clouds(10).repeat(3, 1, 1), torch.zeros(30)))
    assert len(aside) == 6 and not (training.points[:, None] == aside.points).flatten(2).all(2).any()


def test_hardening_never_audits_what_it_or_the_first_training_fitted():
    data, model = pn.Dataset(clouds(20), torch.zeros(20)), Tiny()
    training, test = apart(pn.Victim(model), data.take(slice(16)), data.take(slice(15, 20)))
    assert (len(training), len(test)) == (15, 5)
    training, test = apart(pn.Victim(model), data, data)
    assert (len(training), len(test)) == (16, 4) and not set(training.names) & set(test.names)
    model.trained_on = record_of(data.take(slice(17)))
    assert apart(pn.Victim(model), data, None)[1].names == data.names[17:]

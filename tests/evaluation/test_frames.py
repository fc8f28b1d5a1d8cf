import numpy as np
import pytest
import torch

import pointnudge as pn
from pointnudge.data import open_data
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.frames import framed_for, framed_for_all
from tests.toys import Sides

CLASSES = ("flat", "tall")


def box(label, seed, size=60):
    """In metres, z up, standing on the floor."""
    return np.random.default_rng(seed).uniform(0, [4, 4, 12 if label else 1], (size, 3))


def tall_along(axis, threshold):
    def scores(points):
        height = points[:, :, axis].amax(1) - points[:, :, axis].amin(1)
        return torch.stack([threshold - height, height - threshold], 1)

    return pn.Victim(scores, classes=CLASSES, channels_first=False)


def saved(folder, size=60, suffix="xyz", change=lambda points: points):
    for index in range(12):
        path = folder / CLASSES[index % 2] / f"{index}.{suffix}"
        path.parent.mkdir(exist_ok=True)
        (np.save if suffix == "npy" else np.savetxt)(path, change(box(index % 2, index, size)))
    return folder


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("scans"))


def declaring(frame):
    victim = tall_along(1, 1.2)
    victim.frame = frame
    return victim


@pytest.mark.parametrize(
    ("axis", "threshold", "settings"), [(2, 6, "--frame file:"), (1, 1.2, "--frame unit:"), (2, 0.8, "unit --up y:")]
)
def test_clean_accuracy_settles_the_frame(scans, axis, threshold, settings):
    victim = tall_along(axis, threshold)
    clouds = framed_for(victim, open_data(scans, limit=2)).read()
    assert victim.predict(clouds.points).tolist() == clouds.labels.tolist() == [0, 1]
    assert any(settings in note for note in clouds.notes)


def test_loaded_clouds_are_read_again_only_for_a_model_that_does_better(scans):
    data = pn.load_data(scans)
    assert framed_for(tall_along(1, 1.2), data) is data
    assert framed_for(tall_along(2, 6), data).points.equal(pn.load_data(scans, frame="file").points)


def test_the_file_frame_keeps_every_point_as_it_is(tmp_path):
    data = pn.load_data(saved(tmp_path, size=1500), frame="file", limit=1)
    assert np.allclose(data.points[0], np.loadtxt(tmp_path / data.names[0]))
    assert (data.frame, data.up) == ("file", "z")


def test_a_model_of_fixed_size_gets_its_points_in_metres(tmp_path):
    model = tall_along(2, 6).model
    victim = pn.Victim(lambda points: model(points.view(len(points), 1024, 3)), channels_first=False)
    source = framed_for(victim, open_data(saved(tmp_path, size=1100)))
    assert (source.frame, source.read([0]).points.shape[1]) == ("file", 1024)


def test_two_readings_that_do_equally_well_stop(scans):
    def elongation(points):
        low, middle, high = points.std(1).sort(1).values.unbind(1)
        return torch.stack([middle / low, high / middle], 1)

    with pytest.raises(PointnudgeError, match="set --frame: on 12 clouds, clean accuracy is 100% with --frame unit"):
        framed_for(pn.Victim(elongation, channels_first=False), open_data(scans))


def test_without_labels_the_frame_must_be_declared_or_chosen(scans):
    with pytest.raises(PointnudgeError, match="set --frame file"):
        framed_for(tall_along(2, 6), open_data(scans / "tall"))
    assert framed_for(declaring("file"), open_data(scans / "tall")).read().points.max() > 11
    assert framed_for(declaring("file"), open_data(scans / "tall", frame="unit")).read().points.max() <= 1


def test_a_segmenter_gets_whole_scenes_in_their_unit(tmp_path):
    np.savetxt(tmp_path / "room.xyz", box(1, 0, 1500))
    scene = framed_for(pn.Victim(Sides()), open_data(tmp_path)).read()
    assert np.allclose(scene.points[0], box(1, 0, 1500))


def test_arrays_are_normalised_only_if_they_need_it(tmp_path):
    millimetres = framed_for(
        declaring("unit"), open_data(saved(tmp_path, suffix="npy", change=lambda p: p[:, [0, 2, 1]] * 1000))
    )
    points = millimetres.read().points
    assert points.norm(dim=2).amax(1) == pytest.approx(1)
    np.save(tmp_path / "unit.npy", 0.95 * points)
    assert framed_for(declaring("unit"), open_data(tmp_path / "unit.npy")).read().points.equal(0.95 * points)


def test_clouds_that_the_caller_changed_are_not_read_again(scans):
    data = pn.load_data(scans)
    data.points[3] += 0.01
    assert framed_for(tall_along(2, 6), data) is data


def test_models_of_one_run_must_agree(scans):
    with pytest.raises(PointnudgeError, match="file for a, unit for b"):
        framed_for_all({"a": declaring("file"), "b": declaring("unit")}, open_data(scans))

"""Sequences, cameras, images and videos from Python."""

import pickle

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import volfluid as vf
from tests.shapes import SMALL, ball, block, studio, times, video

SIZE = 64, 36
FALLING = np.stack([block(5, 5, 5, spacing=0.02) - [0, 0.1 * k, 0] for k in range(3)])


def test_every_kind_of_source_gives_the_same_frames_under_one_look(tmp_path):
    np.save(tmp_path / "all.npy", np.asfortranarray(FALLING))
    for number, x in enumerate(FALLING):
        np.save(tmp_path / f"f{number}.npy", x)
    sources = torch.tensor(FALLING), [*map(vf.Particles, FALLING)], tmp_path / "all.npy"
    expected = vf.Sequence(FALLING).scene
    for source in (*sources, str(tmp_path / "f*.npy")):
        run = vf.Sequence(source)
        assert (len(run), [frame.number for frame in run[1:]], run[-1].time) == (3, [1, 2], 2 / 30)
        assert np.array_equal([frame.particles.positions for frame in run], FALLING)
        assert all(frame.scene == expected for frame in run)
    with pytest.raises(IndexError):
        run[3]
    with pytest.raises(vf.InputError, match="holds 3 frames"):
        vf.read_particles(tmp_path / "all.npy")
    (tmp_path / "all.npy").write_bytes((tmp_path / "all.npy").read_bytes()[:-8])
    with pytest.raises(vf.InputError, match="cut short"):
        vf.Sequence(tmp_path / "all.npy")


def _typed(positions):
    kinds = torch.arange(len(positions)) // 25  # a slice of the block each
    return vf.Particles(positions, spacing=0.02, attributes={"Kind": kinds})


def test_input_means_the_same_for_arrays_as_for_files(tmp_path):
    for number, x in enumerate(FALLING):
        kinds = _typed(x).attributes["Kind"]
        np.savez(tmp_path / f"f{number}.npz", positions=x, Kind=kinds, spacing=0.02)
    phases = [{"keep": {"kind": 1}}, {"keep": {"kind": [1, 2]}, "material": "oil"}]
    table = {"keep": {"kind": [1, 2, 3]}, "phase": phases, "up": "z", "unit": "cm"}
    scene = {"input": table | {"frame_time": 0.25}}
    held = vf.Sequence([*map(_typed, FALLING)], scene)
    read = vf.Sequence(str(tmp_path / "f*.npz"), scene)

    assert held.scene == read.scene
    for ours, theirs in zip(held, read, strict=True):
        assert (len(ours.particles), ours.time) == (75, theirs.time)
        assert torch.equal(ours.particles.positions, theirs.particles.positions)
        assert len(ours.particles.attributes) == 2  # the kind, and the oil's share
        torch.testing.assert_close(ours.particles.attributes, theirs.particles.attributes)


def test_kept_particles_have_their_gradients_and_a_wrong_key_is_named(caplog):
    positions = torch.tensor(FALLING[0], requires_grad=True)
    frames = [_typed(positions)]
    vf.Sequence(frames, {"input.keep": {"kind": 0}})[0].particles.positions.sum().backward()
    assert positions.grad[:, 0].tolist() == [1] * 25 + [0] * 100

    with pytest.raises(vf.InputError, match=r"frame 0: input\.keep names the unknown attribute"):
        vf.Sequence(frames, {"input.keep": {"sort": 0}})
    vf.Sequence(frames, {"input": {"group": "water", "phase": [{"files": "oil*.vtk"}]}})
    assert "input.group, input.phase[0].files have no effect" in caplog.text


def test_a_run_folder_is_only_read_and_a_scene_is_simulated_on_demand(command, tmp_path):
    command("simulate", "dam_break", *SMALL, "--frames", 2, "-o", "run")
    before, keys = times(tmp_path / "run"), {"fluid.spacing": 0.07, "time.duration": 0.2}
    stored, fresh = vf.Sequence("run"), vf.Sequence("dam_break", overrides=keys)
    for index in (3, 1):
        assert torch.equal(stored[index].particles.positions, fresh[index].particles.positions)
    assert times(tmp_path / "run") == before


def test_every_kind_of_sequence_can_be_pickled(tmp_path):
    np.save(tmp_path / "all.npy", FALLING)
    small = {"fluid.spacing": 0.07, "time.duration": 0.1}
    simulated = vf.Sequence("dam_break", overrides=small)
    simulated[1]
    for run in (vf.Sequence(FALLING), vf.Sequence(tmp_path / "all.npy"), simulated):
        other = pickle.loads(pickle.dumps(run))
        assert other.scene == run.scene
        for theirs, ours in zip(other, run, strict=True):
            assert torch.equal(theirs.particles.positions, ours.particles.positions)


@pytest.mark.slow
def test_a_data_loader_hands_frames_back_from_its_workers():
    run = vf.Sequence("dam_break", overrides={"fluid.spacing": 0.07, "time.duration": 0.1})
    loader = torch.utils.data.DataLoader(
        run, batch_size=None, num_workers=1, multiprocessing_context="spawn", timeout=300
    )
    for theirs, ours in zip(loader, run, strict=True):
        assert torch.equal(theirs.particles.positions, ours.particles.positions)


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("method", ["raymarch", "mesh-raster", "screen", "particles"])
@pytest.mark.parametrize("angles", [(-20, 40, 25), (-90, 0, 70)], ids=["rolled", "from above"])
def test_a_camera_from_a_matrix_shows_a_ball_where_it_projects(method, angles):
    turn, pose = Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), np.eye(4)
    seen = np.array([5.0, -3.0, -60.0])  # the ball's centre, from the camera
    pose[:3, :3], pose[:3, 3] = turn, -turn @ seen
    camera = vf.Camera.from_matrix(pose, [[130, 0, 40], [0, 110, 22], [0, 0, 1]], (96, 64))
    frame = vf.Frame(vf.Particles(ball(5), spacing=1), studio([0, 0, 50]))
    rows, columns = (vf.render(frame, method, camera=camera).mask > 0.5).nonzero().T + 0.5
    expected = 40 + 130 * 5 / 60, 22 + 110 * 3 / 60
    assert (columns.mean(), rows.mean()) == pytest.approx(expected, abs=0.4)
    assert columns.std() / rows.std() == pytest.approx(130 / 110, rel=0.05)


def test_a_variant_and_a_camera_are_the_same_as_scene_keys(dam):
    view = {"position": (1, 1, 2), "look_at": (0.5, 0, 0), "fov": 40}
    scene = vf.load_scene(dam[9].scene, {"camera": view, "render.bounces": 2})
    expected = vf.render(vf.Frame(dam[9].particles, scene), size=SIZE)
    image = vf.render(dam[9], "raymarch:bounces=2", camera=vf.Camera(**view), size=SIZE)
    assert torch.equal(image.color, expected.color)
    with pytest.raises(vf.InputError, match=r"camera\.fov"):
        vf.Camera((1, 1, 2), (0, 0, 0), fov=200)


@pytest.mark.parametrize("background", ["environment", "transparent"])
def test_an_image_loads_as_it_was_saved(dam, tmp_path, background):
    image = vf.render(dam[9], f"raymarch:exposure=1:background={background}", size=SIZE)
    for name in ("a.exr", "a.png", "b.exr"):
        image.save(tmp_path / name)
        loaded = vf.Image.load(tmp_path / name)
        assert np.abs(np.asarray(loaded, float) - np.asarray(image)).max() <= 1
        assert (loaded.has_geometry, loaded.alpha is None) == (name == "a.exr", image.alpha is None)
        image = loaded


def test_write_video(tmp_path):
    pictures = [np.full((10, 20, 3), 0.5), torch.zeros(3, 10, 20)]
    vf.write_video(iter(pictures), tmp_path / "a.mp4", fps=12)
    assert video(tmp_path / "a.mp4") == (2, 20, 10)
    with pytest.raises(vf.InputError, match="picture 2 has another size"):
        vf.write_video([*pictures, np.zeros((8, 8, 3))], tmp_path / "a.mp4")
    assert video(tmp_path / "a.mp4") == (2, 20, 10)

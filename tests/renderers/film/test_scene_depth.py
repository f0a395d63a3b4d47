"""An EXR file's bare Z is the whole scene's depth along the camera's axis."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import SMALL, ball
from volfluid.formats.images import read_exr, write_exr

SIZE = 64, 48
EYE_HEIGHT = 0.25
CAMERA = {"position": [0, EYE_HEIGHT, 2], "look_at": [0, EYE_HEIGHT, 0], "fov": 30}
FOCAL = 24 / np.tan(np.radians(15))
WALL = {"box": {"min": [0.3, 0.1, -0.1], "max": [0.6, 0.4, 0]}}  # it covers pixel [24, 52]


def ball_beside_a_wall(**keys):
    particles = vf.Particles(ball(6, 0.025) + np.array([0, EYE_HEIGHT, 0]), spacing=0.025)
    look = {"camera": CAMERA, "environment.floor.height": 0, "solid": [WALL], "render.samples": 4}
    return vf.Frame(particles, vf.load_scene(None, look | keys))


def saved(image, tmp_path):
    image.save(tmp_path / "saved.exr")
    return read_exr(tmp_path / "saved.exr")[0]


@pytest.mark.kernels
@pytest.mark.parametrize("layers", [False, True])
def test_z_holds_the_liquid_the_solids_the_floor_and_the_sky(layers, tmp_path):
    image = vf.render(ball_beside_a_wall(), size=SIZE, layers=layers)
    depth = saved(image, tmp_path)["Z"]
    # The wall faces the camera, so it has one depth. Along the ray it is up to 4 % farther.
    assert depth[20:28, 47:57] == pytest.approx(2, abs=1e-4)
    assert depth[44] == pytest.approx(EYE_HEIGHT * FOCAL / 20.5, abs=1e-4)
    assert depth[3, 3] == 1e10
    assert depth[24, 32] == pytest.approx(1.85, abs=0.0125)  # half a spacing
    assert image.depth[24, 52] == torch.inf
    rows, columns = np.nonzero(image.mask.numpy() == 1)
    secant = np.hypot(1, np.hypot(columns - 31.5, rows - 23.5) / FOCAL)
    assert depth[rows, columns] * secant == pytest.approx(image.depth[rows, columns], abs=1e-5)


def test_glass_solids_have_a_depth_also_in_a_glass_tank(tmp_path):
    pane = {"box": {"min": [-0.05, 0.2, 0.3], "max": [0.05, 0.3, 0.32]}, "material": "glass"}
    tank = {"min": [-0.7, 0, -0.5], "max": [0.7, 0.6, 0.5], "material": "glass"}
    frame = ball_beside_a_wall(solid=[WALL | {"material": "glass"}, pane], tank=tank)
    planes = saved(vf.render(frame, size=SIZE, layers=True), tmp_path)
    assert planes["Z"][24, [52, 32]] == pytest.approx([2, 1.68], abs=1e-4)
    assert planes["IndexOB.X"][24, [52, 32]].tolist() == [10, 11]
    assert planes["mask"][24, 32] == 1  # the liquid shows through the pane


def test_a_saved_image_comes_back_whole(tmp_path):
    image = vf.render(ball_beside_a_wall(camera=CAMERA | {"pixel_aspect": 2}), size=SIZE)
    first = saved(pickle.loads(pickle.dumps(image)), tmp_path)
    loaded = vf.Image.load(tmp_path / "saved.exr")
    assert torch.equal(loaded.depth, image.depth)
    second = saved(loaded, tmp_path)
    assert first.keys() == second.keys()
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert read_exr(tmp_path / "saved.exr")[1]["pixelAspectRatio"] == 2


def test_z_is_left_out_where_the_scene_is_unknown(tmp_path):
    image = vf.render(ball_beside_a_wall(), size=SIZE)
    parts = {name: getattr(image, name)[:30] for name in ("color", "mask", "normal", "depth")}
    for other in (vf.Image(**parts), replace(image, **parts)):
        assert "Z" not in saved(other, tmp_path)
        assert torch.equal(vf.Image.load(tmp_path / "saved.exr").depth, parts["depth"])


@pytest.mark.parametrize("has_layers", [False, True])
def test_an_earlier_release_s_z_is_still_read_as_the_liquid_s_distance(has_layers, tmp_path):
    names = "R", "G", "B", "A", "normal.X", "normal.Y", "normal.Z", "mask"
    planes = dict.fromkeys(names, np.ones((1, 2))) | {"Z": np.array([[1.5, np.inf]])}
    if has_layers:
        planes["depth.Z"] = np.array([[1.25, 3]])
    write_exr(tmp_path / "old.exr", planes, {"exposure": 0.0})
    image = vf.Image.load(tmp_path / "old.exr")
    assert image.depth.tolist() == [[1.5, np.inf]]
    again = saved(image, tmp_path)
    assert again["distance"].tolist() == [[1.5, np.inf]]
    if has_layers:
        assert again["Z"].tolist() == [[1.25, 3]]
    else:
        assert "Z" not in again


def test_the_reference_s_file_has_the_same_z_as_a_frame_s(command):
    words = "dam_break", *SMALL, "--frames", 1, "--size", "32x18", "--methods", "raymarch"
    assert command("render", *words, "--format", "exr", "-o", "drawn")[0] == 0
    assert command("compare", *words, "--reference", "raymarch", "-o", "scored")[0] == 0
    frame = vf.Image.load("drawn/frames/raymarch/frame_0000.exr")
    reference = vf.Image.load("scored/reference/frame_0000.exr")
    assert torch.equal(reference.find_scene_depth(), frame.layers["depth"])

"""The dataset of `render --views`, read by the rules of its readers and held against geometry."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tomli_w

import volfluid as vf
from tests.shapes import ball
from volfluid.pipeline.outputs.transforms import split_of

SPLITS = "train", "val", "test"
SIZE = 96, 64
SPACING = 0.02
DROP = np.array([-0.2, 0.3, 0.0])
DROP_RADIUS = (3 * len(ball(6)) / (4 * np.pi)) ** (1 / 3) * SPACING
SOLID = np.array([0.2, 0.2, 0.1])
SOLID_RADIUS = 0.15


@pytest.fixture
def dataset(command):
    """Render a drop beside a solid ball, scaled and moved. Return what the command said."""

    def render(views, *, frames=1, scale=1.0, offset=0.0, method="raymarch", size=SIZE, **tables):
        def placed(point):
            return (np.multiply(point, scale) + offset).tolist()

        np.save("drop.npy", [placed(ball(6, SPACING) + DROP)] * frames)
        scene = {
            "fluid": {"spacing": SPACING * scale},
            "environment": {"floor": {"height": placed([0, 0, 0])[1]}},
            "camera": {"position": placed([0.3, 0.7, 1.3]), "look_at": placed([0, 0.2, 0])},
            "solid": [{"sphere": {"center": placed(SOLID), "radius": SOLID_RADIUS * scale}}],
        }
        scene["camera"] |= tables.pop("camera", {})
        scene["solid"][0] |= tables.pop("solid", {})
        Path("drop.toml").write_text(tomli_w.dumps(scene | tables))
        words = "--scene", "drop.toml", "--size", "{}x{}".format(*size), "--methods", method
        status, _, said = command("render", "drop.npy", *words, "--views", views, "-o", "run")
        assert status == 0, said
        return said

    return render


def read_json(name):
    return json.loads(Path("run", name).read_text())


def read_pixels(name):
    return np.array(PIL.Image.open(Path("run", name)))


def points_as_nerfstudio_finds_them(meta, entry):
    """A value at the top wins, depths are millimetres along the axis, and poses are float32."""
    fx, fy, cx, cy = ((entry | meta)[key] for key in ("fl_x", "fl_y", "cx", "cy"))
    depth = read_pixels(entry["depth_file_path"]) / 1000
    rows, columns = np.indices(depth.shape) + 0.5
    steps = np.stack([(columns - cx) / fx, (cy - rows) / fy, -np.ones_like(rows)], -1)
    pose = np.float32(entry["transform_matrix"]).astype(float)
    eye = pose[:3, 3] - np.array(meta.get("applied_transform", np.zeros((3, 4))))[:, 3]
    return eye, steps @ pose[:3, :3].T, depth


def depth_of_sphere(eye, steps, centre, radius):
    """Solve |eye + depth step - centre| = radius. A miss is infinitely far."""
    square = (steps**2).sum(-1)
    nearest = steps @ (centre - eye) / square
    miss = np.linalg.norm(eye + nearest[..., None] * steps - centre, axis=-1)
    half_chord = np.sqrt((radius**2 - miss**2).clip(0) / square)
    return np.where(miss < radius, nearest - half_chord, np.inf)


def assert_shows_both_balls(meta, scale=1.0, offset=0.0):
    for entry in meta["frames"]:
        eye, steps, depth = points_as_nerfstudio_finds_them(meta, entry)
        eye = (eye - offset) / scale
        depth = depth / scale
        solid = depth_of_sphere(eye, steps, SOLID, SOLID_RADIUS)
        # The drop's surface is known to half a spacing.
        inner = depth_of_sphere(eye, steps, DROP, DROP_RADIUS - SPACING / 2)
        outer = depth_of_sphere(eye, steps, DROP, DROP_RADIUS + SPACING / 2)
        on_solid = solid < outer
        on_drop = inner < solid
        assert min(on_solid.sum(), on_drop.sum()) > 10  # in one view the drop hides much
        points = eye + depth[on_solid, None] * steps[on_solid]
        assert np.linalg.norm(points - SOLID, axis=1) == pytest.approx(SOLID_RADIUS, abs=6e-4)
        assert ((outer <= depth) & (depth <= inner))[on_drop].all()
        assert not depth[np.minimum(solid, outer) == np.inf].any()
        assert np.array_equal(read_pixels(entry["foreground_mask_path"]), 255 * (depth > 0))


def test_nerfstudio_finds_the_geometry_through_a_lens_that_zooms(dataset):
    zoom = [{"time": 0, "fov": 45}, {"time": 1 / 30, "fov": 30}]
    lens = {"keyframes": zoom, "shift": [0.1, -0.05], "pixel_aspect": 1.2, "roll": 10, "orbit": 90}
    said = dataset(3, frames=2, camera=lens)
    meta = read_json("transforms.json")
    assert len({entry["fl_y"] for entry in meta["frames"]}) == 2
    assert_shows_both_balls(meta)
    assert not any("mask_path" in entry for entry in meta["frames"])  # or no floor is learnt
    assert "camera_angle_x" not in read_json("transforms_train.json")
    assert "will refuse this dataset" in said


@pytest.mark.parametrize(
    ("scale", "offset"), [(100, 0), (0.005, 0), (1, np.array([5e6, 0, -3e5]))], ids=str
)
def test_nerfstudio_finds_the_geometry_at_any_size_and_place(dataset, scale, offset):
    dataset(3, scale=scale, offset=offset)
    assert_shows_both_balls(read_json("transforms.json"), scale, offset)


def test_the_blender_loaders_and_instant_ngp_find_the_same(dataset):
    said = dataset(3, frames=2)
    whole = read_json("transforms.json")
    assert "refuse" not in said
    for view, split in enumerate(SPLITS):
        meta = read_json(f"transforms_{split}.json")
        pictures = [entry["file_path"] + ".png" for entry in meta["frames"]]
        assert pictures == [f"views/view_0{view}/frame_000{frame}.png" for frame in (0, 1)]
        assert pictures == whole[f"{split}_filenames"]
        assert [entry["time"] for entry in meta["frames"]] == [0, 1]  # as D-NeRF asserts
        # They take the lens from one angle and the picture's size.
        height, width, _ = read_pixels(pictures[0]).shape
        focal = width / 2 / np.tan(meta["camera_angle_x"] / 2)
        lens = {"fl_x": focal, "fl_y": focal, "cx": width / 2, "cy": height / 2}
        assert_shows_both_balls(meta | lens)
        for entry in meta["frames"]:  # instant-ngp divides a frame's cx by that frame's own w
            assert (entry["cx"] / entry["w"], entry["cy"] / entry["h"]) == (0.5, 0.5)
            metres = read_pixels(entry["depth_path"]) * meta["integer_depth_scale"]
            assert metres == pytest.approx(points_as_nerfstudio_finds_them(meta, entry)[2])
        low, high = meta["aabb"]
        assert np.all((low < DROP - DROP_RADIUS) & (high > SOLID + SOLID_RADIUS))


@pytest.mark.parametrize("frames", [1, 2, 3, 20])
def test_each_split_has_pictures_of_its_own_for_any_number_of_views(frames):
    for views in range(1, 50):
        held = {split: set() for split in SPLITS}
        for view, frame in np.ndindex(views, frames):
            held[split_of(view, views, frame, frames)].add(view)
        assert sum(map(bool, held.values())) == min(views * frames, 3)
        assert 0 in held["train"]
        if views >= 2:
            assert not held["train"] & (held["val"] | held["test"])
        if views >= 3:
            assert not held["val"] & held["test"]
        if views >= 8:
            assert held["test"] == set(range(7, views, 8))


@pytest.mark.parametrize(("views", "frames"), [(1, 1), (1, 3), (2, 1), (2, 2), (9, 1)])
def test_every_picture_is_in_one_split(dataset, views, frames):
    said = dataset(views, frames=frames, size=(16, 12))
    parts = [read_json(f"transforms_{split}.json")["frames"] for split in SPLITS]
    listed = [Path("run", entry["file_path"] + ".png") for part in parts for entry in part]
    assert sorted(listed) == sorted(Path("run").glob("views/*/*.png"))
    assert len(listed) == views * frames
    assert all(parts) == (views * frames >= 3)
    assert all(parts) == ("too few pictures" not in said)


@pytest.mark.parametrize(
    "tables",
    [
        {"solid": {"material": "holdout"}},
        {"solid": {"visible": False}},
        {"solid": {"material": "glass"}},
        {"tank": {"min": [-0.4, 0, -0.2], "max": [0.4, 0.45, 0.3], "material": "glass"}},
    ],
    ids=["holdout", "invisible", "glass", "glass tank"],
)
def test_the_mask_holds_what_the_picture_s_alpha_does(dataset, tables):
    dataset(2, render={"background": "transparent"}, **tables)
    for entry in read_json("transforms.json")["frames"]:
        alpha = read_pixels(entry["file_path"])[..., 3]
        mask = read_pixels(entry["foreground_mask_path"])
        is_clear = (alpha == 0) | (alpha == 255)
        assert (alpha == 255).sum() > 100
        assert np.array_equal(mask[is_clear], alpha[is_clear])


def test_a_glass_tank_does_not_hide_the_depth_of_its_contents(dataset):
    dataset(1, tank={"min": [-0.4, 0, -0.2], "max": [0.4, 0.9, 0.3], "material": "glass"})
    meta = read_json("transforms.json")
    eye, steps, depth = points_as_nerfstudio_finds_them(meta, meta["frames"][0])
    solid = depth_of_sphere(eye, steps, SOLID, SOLID_RADIUS)
    assert depth[solid < np.inf] == pytest.approx(solid[solid < np.inf], abs=6e-4)


def test_no_colour_bar_is_drawn_into_a_view(dataset):
    tables = {"render": {"background": "transparent"}}
    dataset(1, method="surface", size=(160, 90), **tables)
    assert read_pixels("views/view_00/frame_0000.png")[-1, -1, 3] == 0


def test_a_method_that_returns_only_colours_still_gets_masks_and_depths(dataset):
    vf.register_method("black", lambda frame, size: np.zeros((size[1], size[0], 3)))
    dataset(1, method="black")
    assert_shows_both_balls(read_json("transforms.json"))

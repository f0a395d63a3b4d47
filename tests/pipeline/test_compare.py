import json
import shutil

import numpy as np
import PIL.Image
import pytest
import trimesh

import volfluid as vf
from tests.shapes import SMALL, assert_closed, video
from volfluid.renderers.api import registry as methods


@pytest.mark.usefixtures("egl", "plots")
def test_compare_end_to_end(command, tmp_path):
    status, out, err = command("compare", "dam_break", *SMALL, "--size", "81x45")
    run = tmp_path / "outputs/dam_break"
    scores = json.loads((run / "metrics.json").read_text())
    assert (status, scores["reference"], scores["frames"]) == (0, "pathtrace", [1, 3, 5])
    assert list(scores["methods"]) == ["mesh-raster", "mesh-trace", "raymarch", "screen"]
    for name, row in scores["methods"].items():
        assert all(
            row[key] > 0
            for key in ("psnr", "ssim", "flip", "liquid_flip", "iou", "flicker", "ms_per_frame")
        )
        assert video(run / f"{name}.mp4") == (7, 82, 46)
        assert name in out
    assert video(run / "compare.mp4") == (7, 162, 90)
    assert "simulating" in err
    for number in range(7):
        assert_closed(trimesh.load(run / f"meshes/frame_{number:04d}.obj", process=False))
    with np.load(run / "particles/frame_0003.npz") as stored:
        assert (stored["positions"].dtype, stored["time"], stored["spacing"]) == (
            np.float32,
            0.1,
            0.07,
        )
    assert len(json.loads((run / "cameras.json").read_text())["frames"]) == 7

    assert (
        command(
            "metrics", run, "--require", "raymarch.flip<0.1", "--require", "meshes.watertight>0"
        )[0]
        == 0
    )
    status, _, err = command("metrics", run, "--require", "raymarch.psnr>=99")
    assert (status, "raymarch.psnr is" in err) == (1, True)
    assert command("metrics", run, "--require", "raymarch.flop<1")[0] == 2
    assert (
        command("metrics", run, "--reference", "raymarch", "--require", "raymarch.flip<=0")[0] == 0
    )


def test_a_foreign_sequence_needs_no_option(data, command, tmp_path):
    folder = data / "particles/splishsplash_dam"
    status, _, err = command(
        "compare", folder, "--frames", "8:11", "--size", "64x36", "--methods", "raymarch"
    )
    run = tmp_path / "outputs/splishsplash_dam"
    scene = vf.load_scene(run / "scene.toml")
    assert (status, "note:" in err) == (0, False)
    assert sorted(path.stem[-2:] for path in run.glob("meshes/*")) == ["09", "10", "11"]
    assert scene.fluid.spacing == pytest.approx(0.03, rel=0.05)
    assert abs(scene.environment.floor.height) < 0.02
    assert scene.camera.look_at[0] == pytest.approx(
        0.8, abs=0.15
    )  # the whole run, not these frames


def test_variants_and_other_peoples_methods_are_equals(command, tmp_path):
    vf.register_method("grey", lambda frame, size: np.full((size[1], size[0], 3), 0.2))
    shared = "dam_break", *SMALL, "--frames", 2, "--size", "64x36", "--reference", "raymarch"
    assert command("compare", *shared, "-o", "first", "--methods", "raymarch")[0] == 0
    shutil.copytree(tmp_path / "first", tmp_path / "theirs")
    more = "--external", "pictures=theirs/frames/raymarch", "--external", "shapes=theirs/meshes"
    names = "raymarch:bounces=1,raymarch:material.absorption=[9,9,9],grey"
    assert command("compare", *shared, "-o", "all", "--methods", names, *more)[0] == 0
    rows = json.loads((tmp_path / "all/metrics.json").read_text())["methods"]
    flips = {row["label"]: row["flip"] for row in rows.values()}
    assert (
        flips["pictures"]
        == 0
        < flips["shapes"]
        < flips["raymarch material.absorption=[9,9,9]"]
        < flips["grey"]
    )
    assert video(tmp_path / "all/compare.mp4") == (2, 192, 72)
    methods.own_methods.clear()
    assert (
        command(
            "metrics", "all", "--reference", "raymarch:bounces=2", "--require", "grey.flip>0.2"
        )[0]
        == 0
    )


def test_a_wipe_a_gif_and_exr_frames(command, tmp_path):
    keys = {"fluid.spacing": 0.07, "video": {"layout": "wipe", "gif": True}}
    vf.compare(
        "dam_break",
        "run",
        methods="raymarch,screen",
        size=(64, 36),
        frames=3,
        overrides=keys,
        reference="raymarch",
    )
    assert video(tmp_path / "run/compare.mp4") == (3, 64, 36)
    assert PIL.Image.open(tmp_path / "run/compare.gif").n_frames == 3
    assert command("compare", "run", "--methods", "screen")[0] == 2
    assert command("render", "run", "--methods", "screen", "--format", "exr", "--frames", 1)[0] == 0
    assert (
        vf.image_metrics(
            *(tmp_path / f"run/frames/screen/frame_0000.{suffix}" for suffix in ("exr", "png"))
        ).flip
        == 0
    )


@pytest.mark.parametrize(
    ("name", "method", "coarse"),
    [
        ("ink_2d", "texture", "smoke.cells=32"),
        ("smoke_plume", "scatter", "smoke.cells=24"),
        ("dissolve", "raymarch", "dissolve.grid=12"),
    ],
)
@pytest.mark.usefixtures("plots")
def test_other_sources_use_the_same_pipeline(command, tmp_path, name, method, coarse):
    status, _, _ = command(
        "compare",
        name,
        "--set",
        coarse,
        "--frames",
        "6:12:3",
        "--size",
        "48x32",
        "--quality",
        "draft",
    )
    assert (status, video(tmp_path / f"outputs/{name}/{method}.mp4")) == (0, (2, 48, 32))
    assert (tmp_path / f"outputs/{name}/report.html").is_file()

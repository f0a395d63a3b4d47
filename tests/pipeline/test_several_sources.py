"""Several sources in one comparison, a figure of them, and a dataset of views."""

import json
import re
import shlex
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import volfluid as vf
from tests.shapes import ball, block, times, video
from volfluid.pipeline.commands import comparing
from volfluid.pipeline.request import Request
from volfluid.renderers.integrators import photon_mapping

X, SIZE = block(5, 5, 5, spacing=0.02), ("--size", "48x28")


def thrown(folder, numbers, fps, speed=1.0):
    folder.mkdir(parents=True)
    for number in numbers:
        x = X + np.array([speed * number / fps, 0, 0])
        np.savez(folder / f"f{number}.npz", positions=x, time=number / fps)


def test_sources_are_matched_by_time_and_the_folder_is_whole(command, tmp_path, monkeypatch):
    thrown(tmp_path / "in/truth", range(5), 20)
    thrown(tmp_path / "in/a/out", range(3), 10)
    thrown(tmp_path / "in/b/out", range(9), 40, speed=1.1)
    status, _, err = command("compare", "in/truth", "in/a/out", "in/b/out", *SIZE, "-o", "run")
    assert (status, "only 3 of 5 frames" in err) == (0, True)
    rows = json.loads((tmp_path / "run/metrics.json").read_text())["sources"]
    assert (list(rows), rows["a-out"]["flip"], rows["a-out"]["mse"]) == (
        ["truth", "a-out", "b-out"],
        0,
        0,
    )
    shifts = [at["sinkhorn"] ** 0.5 for at in rows["b-out"]["frames"]]
    assert shifts == pytest.approx([0, 0.01, 0.02], abs=1e-5)
    assert rows["b-out"]["kinetic_energy_error"] == pytest.approx(1.1**2 - 1)
    assert video(tmp_path / "run/compare.mp4") == (3, 144, 28)

    shutil.rmtree(tmp_path / "in")
    run, before = tmp_path / "run", times(tmp_path / "run")
    monkeypatch.chdir(run)
    line = re.search(r'id="command">(.*?)</pre>', (run / "report.html").read_text())[1]
    assert command(*shlex.split(unescape(line))[1:])[0] == 0
    assert json.loads(command("metrics", ".", "--format", "json")[1])["sources"] == rows
    assert command("figure", ".", "--frame", 4, "--zoom", "8,4,16,16", "-o", "../a.pdf")[0] == 0
    assert {Path(name).name for name, _ in times(run).items() - before.items()} <= {"run.json"}
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert (b"/FontFile2" in pdf, b"/ToUnicode" in pdf) == (True, True)  # text, and not outlines
    for wrong in (("--frame", 1), ("--zoom", "40,0,16,16"), ("-o", "frames/truth/frame_0000.png")):
        assert command("figure", ".", "-o", "../a.png", *wrong)[0] == 2


def test_a_figure_shows_the_reference_once(tmp_path):
    sources = {"truth": X[None], "guess": X[None] + 0.01}
    vf.compare(sources, tmp_path / "run", methods="particles", size=(48, 28))
    columns = []
    comparing.figure(Request(tmp_path / "run"), None, tmp_path / "a.png", len, columns.extend)
    assert [column.label for column in columns] == ["truth (reference)", "guess"]


def test_shorter_arrays_do_not_inherit_the_frames_of_longer_ones(tmp_path, caplog):
    truth = np.stack([X, X + 0.01, X + 0.02])
    for count in (3, 2):
        sources = {"truth": truth[:count], "guess": truth[:count] + 0.01}
        rows = vf.compare(sources, tmp_path, methods="particles", size=(48, 28))["sources"]
        assert len(rows["guess"]["frames"]) == count
    assert "is gone" not in caplog.text
    assert video(tmp_path / "compare.mp4")[0] == 2


def test_sources_share_a_spacing_unless_their_resolution_differs(tmp_path, caplog):
    coarse = block(4, 4, 4, spacing=0.04)
    sources = {"truth": block(8, 8, 8, spacing=0.02), "coarse": coarse}
    sources["squeezed"] = 0.08 + 0.85 * (sources["truth"] - 0.08)
    frames = {name: x[None] for name, x in sources.items()}
    rows = vf.compare(frames, tmp_path, size=(48, 28))["sources"]
    assert re.findall(r"(\w+): keeps its own spacing", caplog.text) == ["coarse"]
    assert rows["coarse"]["iou"] > 0.85


def test_files_with_no_times_are_matched_by_number(command, tmp_path):
    for name, numbers in (("truth", range(3)), ("mine", range(1, 4))):
        (tmp_path / name).mkdir()
        for number in numbers:
            np.save(tmp_path / f"{name}/f{number}.npy", X + 0.02 * number)
    assert "by their numbers" in command("compare", "truth", "mine", *SIZE)[2]
    assert command("metrics", "outputs/truth", "--require", "mine.chamfer<=0")[0] == 0
    assert command("compare", "truth", "mine", "--reference", "mine")[0] == 2


def test_a_rollout_that_diverges_is_scored_until_then(command, tmp_path):
    np.save(tmp_path / "truth.npy", [X, X, X])
    np.save(tmp_path / "mine.npy", [X, X, X * np.nan])
    status, out, err = command("compare", "truth.npy", "mine.npy", *SIZE)
    assert (status, "mine.npy, frame 2" in err, "frames 0, 1\n" in out) == (2, True, True)


def test_simulations_bring_their_own_solids(tmp_path):
    keys = {"fluid.spacing": 0.07, "time.duration": 0.04}
    other = vf.load_scene("dam_break", {"solid[0].sphere.radius": 0.2})
    rows = vf.compare(["dam_break", "dam_break", other], tmp_path, overrides=keys, size=(48, 28))
    _, same, bigger = rows["sources"].values()
    assert (same["flip"], bigger["chamfer"] < 1e-3, bigger["flip"] > 0.005) == (0, True, True)


def test_the_cameras_of_a_dataset_project_the_particles_onto_its_masks(
    command, tmp_path, monkeypatch
):
    x = np.vstack(
        [ball(4, 0.02) + np.array([0.15, 0.3, 0]), ball(3, 0.02) + np.array([0, 0.1, 0.1])]
    )
    np.save(tmp_path / "a.npy", frames := np.stack([x, x + np.array([0.05, 0, 0])]))
    traced, trace = [], photon_mapping.trace_photons
    monkeypatch.setattr(photon_mapping, "trace_photons", lambda *a: traced.append(1) or trace(*a))
    orbit = "--set", "camera.orbit=400"
    assert command("render", "a.npy", "--views", 3, "--size", "96x64", *orbit, "-o", "run")[0] == 0
    data = json.loads((tmp_path / "run/transforms.json").read_text())
    assert (len(data["frames"]), len(traced)) == (6, 2)
    assert data["frames"][0]["file_path"] == "views/view_00/frame_0000.png"
    for entry in data["frames"]:
        mask, depth = (
            np.array(PIL.Image.open(tmp_path / "run" / entry[key]))
            for key in ("foreground_mask_path", "depth_file_path")
        )
        pose = np.array(entry["transform_matrix"])
        right, up, back = ((frames[entry["frame"]] - pose[:3, 3]) @ pose[:3, :3]).T
        at = np.int32(
            [data["cy"] + data["fl_y"] * up / back, data["cx"] - data["fl_x"] * right / back]
        )
        assert mask[*at].mean() > 0.98 * 255
        assert np.ptp(np.argwhere(mask), axis=0) == pytest.approx(np.ptp(at, axis=1), abs=4)
        # The nearest surface lies about half a spacing before the nearest particle.
        assert depth[mask > 0].min() / 1000 == pytest.approx(-back.max() - 0.01, abs=0.01)
    train = json.loads((tmp_path / "run/transforms_train.json").read_text())["frames"]
    assert all((tmp_path / f"run/{entry['file_path']}.png").is_file() for entry in train)

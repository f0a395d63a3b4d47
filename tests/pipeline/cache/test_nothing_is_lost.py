"""Only `volfluid clean` deletes a finished file."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh

import volfluid as vf
from tests.pipeline.cache.folders import COMPARED, DRAWN, WINE, report_command
from tests.shapes import SMALL, block, contents, hoard, redone, times, video
from volfluid.formats.images import write_exr
from volfluid.pipeline.keys import stages
from volfluid.scene.tables.fields import Stage


def sequence(folder, count=3, side=5):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        np.save(folder / f"f{number}.npy", block(side, 4 + number, side, spacing=0.02))
    return folder


@pytest.mark.parametrize(
    ("change", "back", "untouched"),
    [
        ("material.preset=wine", "material.preset=water", "meshes"),
        ("fluid.viscosity=0.01", "fluid.viscosity=1e-6", "assets"),
        ("time.duration=0.1", "time.duration=0.2", "particles/frame_0003"),
    ],
)
def test_a_change_moves_files_and_going_back_computes_nothing(ok, run, change, back, untouched):
    before, written = hoard(run), times(run)
    err = ok("render", "run", *DRAWN, "--frames", 1, "--set", change)
    assert (
        len(re.findall(rf"moved \d+ files \(.* MB\) to run/previous/001, since {change[:9]}", err))
        == 1
    )
    assert before <= hoard(run)
    assert all(times(run)[name] == written[name] for name in written if name.startswith(untouched))
    err = ok("compare", "run", *COMPARED, "--set", back)
    assert (times(run), before <= hoard(run)) == (written, True)
    assert not re.search("simulating|raymarch|video|report", err.splitlines()[-1])


def test_clean_frees_previous_and_nothing_else(ok, run, command):
    ok("render", "run", *DRAWN, *WINE)
    current = times(run)
    assert "MB" in command("clean", "run")[1]
    assert (times(run), (run / "previous").exists()) == (current, False)
    assert command("clean", "nowhere")[0] == 2


@pytest.mark.parametrize(
    "typo",
    [
        "render run --methods particles --set render.color_by=nope",
        "render run --methods texture --set camera.fov=20",
        "render run --methods raymarch --set camera.fov=20 --size 20000x20",
        "render run --methods screen --set camera.fov=20 --external a=run/meshes/../nothing",
        "mesh run --format ply --set mesh.attributes=['nope']".replace("'", '\\"'),
        "mesh run --set surface.level=0.4 --format stl",  # a user's file is in the way
    ],
)
def test_a_refused_command_changes_nothing(command, run, typo):
    (run / "meshes/frame_0006.stl").write_text("mine")
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert command(*shlex.split(typo))[0] == 2
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before


def test_before_and_after_in_one_folder(ok, run):
    water = (run / "frames/raymarch/frame_0003.png").read_bytes()
    both = *DRAWN, "--reference", "raymarch", "--external", "before=run/frames/raymarch", *WINE
    for arguments in (("compare", "run", *both), ("compare", "run", *both), ("metrics", "run")):
        ok(*arguments)
        assert json.loads((run / "metrics.json").read_text())["methods"]["before"]["flip"] > 0.03
        assert (run / "frames/before/frame_0003.png").read_bytes() == water


def test_two_sources_of_one_name_get_a_folder_each(ok, tmp_path):
    for name, side in (("A", 4), ("B", 5), ("A", 4)):
        ok("mesh", sequence(tmp_path / name / "out", side=side).relative_to(tmp_path))
    folders = sorted(tmp_path.glob("outputs/*"))
    assert [(one.name, (one / "previous").exists()) for one in folders] == [
        ("out", False),
        ("out-2", False),
    ]


@pytest.mark.parametrize("suffix", ["png", "exr"])
def test_videos_and_cameras_cover_all_the_frames_of_the_folder(ok, run, suffix):
    ok("render", "run", *DRAWN, "--frames", 1, "--format", suffix)
    ok("compare", "run", *COMPARED, "--frames", "2:4")
    assert [video(run / name)[0] for name in ("raymarch.mp4", "compare.mp4")] == [7, 7]
    assert len(json.loads((run / "cameras.json").read_text())["frames"]) == 7


@pytest.mark.parametrize("mishap", ["removed", "cut", "copied", "removed and added"])
def test_an_imported_run_keeps_its_good_copies(ok, tmp_path, mishap):
    source = sequence(tmp_path / "in")
    ok("mesh", source, "-o", "run")
    before = times(tmp_path / "run")
    if mishap == "copied":
        source = shutil.copytree(source, tmp_path / "copy", copy_function=shutil.copyfile)
    elif mishap == "cut":
        (source / "f2.npy").write_bytes((source / "f2.npy").read_bytes()[:300])
    else:
        (source / "f0.npy").rename(source / ("f3.npy" if "added" in mishap else "gone"))
    for _ in range(2):
        assert ("its own copy of 1 frame" in ok("mesh", source, "-o", "run")) == (
            mishap != "copied"
        )
        assert before.items() <= times(tmp_path / "run").items()


def test_a_file_that_was_repaired_is_read(command, ok, tmp_path):
    (sequence(tmp_path / "in") / "f1.npy").write_bytes(b"")
    assert command("mesh", "in", "-o", "run")[0] == 2
    sequence(tmp_path / "in")
    ok("mesh", "run")
    assert len(contents(tmp_path / "run/meshes")) == 3


def test_a_users_edits_and_files_survive(ok, run):
    for name in ("meshes/frame_0002.obj", "scene.toml"):
        (run / name).write_text((run / name).read_text() + "# mine\n")
    for name in (".journal", ".lock", ".partial-download.zip", "meshes/.partial-12-mine.obj"):
        (run / name).write_text(f"my {name}")
    before, mine = hoard(run), {path: path.read_text() for path in run.glob(".[jp]*")}
    assert "edited" in ok("mesh", "run")
    assert (run / "scene.toml").read_text().endswith("# mine\n")
    ok("mesh", "run/scene.toml", "-o", "run", "--set", "surface.level=0.4")
    assert before <= hoard(run)
    assert {path: path.read_text() for path in run.glob(".[jp]*")} == mine
    assert (run / "meshes/.partial-12-mine.obj").exists()


def test_a_runs_own_mesh_as_a_solid(ok, run):
    mesh = (run / "meshes/frame_0000.obj").read_bytes()
    solid = 'solid[0].mesh={path="run/meshes/frame_0000.obj", scale=0.3, position=[1, 0, 0]}'
    for more in (("--set", "solid[0].sphere=", "--set", solid), ()):
        ok("mesh", "run", "--frames", 2, *more)
        assert Path(vf.load_scene(run / "scene.toml").solid[0].mesh.path).read_bytes() == mesh


def test_another_reference_keeps_a_report(ok, run):
    ok("metrics", "run", "--reference", "raymarch:bounces=1")
    assert "raymarch-bounces-1" in (run / "report.html").read_text()


def test_scores_are_made_again_when_their_version_rises(ok, run, monkeypatch):
    monkeypatch.setitem(stages.VERSIONS, Stage.SCORES, 99)
    before = times(run)
    ok("metrics", "run")
    assert redone(run, before) == {"reference", "errors"}


def test_new_files_are_found_in_a_folder_that_is_its_own_run(ok, tmp_path):
    ok("render", sequence(tmp_path / "in", 2), "-o", "in", *DRAWN)
    before = times(tmp_path / "in")
    ok("render", sequence(tmp_path / "in", 3), "-o", "in", *DRAWN)
    assert video(tmp_path / "in/raymarch.mp4")[0] == 3
    assert before.items() <= times(tmp_path / "in").items()


@pytest.mark.parametrize(
    "name",
    [
        "frames/raymarch/frame_0001.png",
        "particles/frame_0002.npz",
        "checkpoint/state.npz",
        "run.json",
        ".volfluid-journal",
    ],
)
def test_damage_is_repaired(ok, run, name):
    whole, particles = contents(run), times(run)["particles/frame_0006.npz"]
    (run / name).write_bytes((run / name).read_bytes()[:200] if (run / name).exists() else b"[1]")
    ok("compare", "run", *COMPARED, "--set", "time.duration=0.24")
    changed = {key for key, _ in whole.items() - contents(run).items()}
    assert {key for key in changed if key.startswith(("frames", "meshes", "particles"))} == set()
    assert times(run)["particles/frame_0006.npz"] == particles


def test_an_imported_run_is_rebuilt_from_its_copies(ok, tmp_path):
    ok("mesh", sequence(tmp_path / "in"), "-o", "run")
    meshes = contents(tmp_path / "run/meshes")
    shutil.rmtree(tmp_path / "in")
    (tmp_path / "run/run.json").write_text('{"format_version": 2, "run": 5}')
    assert "rebuilt" in ok("mesh", "run")
    assert contents(tmp_path / "run/meshes") == meshes


def test_a_run_folder_is_whole_on_another_machine(ok, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    write_exr(home / "sky.exr", dict.fromkeys("RGB", np.ones((4, 8))), {})
    trimesh.creation.box([0.2] * 3).export(home / "box.gltf")
    solid = f'solid=[{{mesh={{path="{home}/box.gltf", position=[1, 0.1, 0.3]}}}}]'
    settings = "--set", solid, "--set", f"environment.sky={home}/sky.exr"
    ok("compare", "dam_break", *SMALL, *COMPARED, *settings, "--frames", 2, "-o", home / "run")
    run = shutil.copytree(home / "run", tmp_path / "theirs", copy_function=shutil.copyfile)
    shutil.rmtree(home)
    assert not any(str(home).encode() in content for content in hoard(run))
    before = times(run)
    monkeypatch.chdir(run)
    ok(*report_command(run))
    assert redone(run, before) == set()
    ok("render", ".", *DRAWN, "--frames", 3)

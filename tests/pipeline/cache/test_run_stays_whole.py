"""A command moves aside only the kinds of file that it replaces, and those that show them."""

import json
import shutil

import numpy as np
import pytest

import volfluid as vf
from tests.pipeline.cache.folders import (
    COMPARED,
    DRAWN,
    WINE,
    changed,
    in_place,
    info,
    report_command,
    restoring_commands,
)
from tests.shapes import SMALL, block, contents, hoard, video
from volfluid.renderers.api.registry import own_methods

ROUGH = "--set", "surface.level=0.4"
SHOWING = {"raymarch.mp4", "compare.mp4", "errors", "metrics.json", "report.html", "report.toml"}
DOTS = "--methods", "particles", "--size", "48x28"


def arrays(folder, **shifts):
    for name, shift in shifts.items():
        start = block(4, 4, 4, spacing=0.05)
        np.save(folder / f"{name}.npy", np.stack([start, start + shift]))


def scores(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_mesh_leaves_the_video_and_the_report_of_a_draft(ok, command, tmp_path):
    probe = "--set", 'probe=[{name="wall", position=[0, 0.1, 0.3]}]'
    source = "dam_break", *SMALL, *probe, "--frames", 2, "-o", "run"
    ok("compare", *source, *COMPARED, "--quality", "draft")
    before = in_place(tmp_path / "run")
    notice = ok("mesh", *source)
    assert changed(before, tmp_path / "run") == {"meshes", "scene.toml"}
    assert ": meshes/*.obj. To bring them back" in notice
    others = info(command, "run")["other_settings"]
    assert {name.split("/")[0] for name in others} == SHOWING | {"frames", "reference"}
    assert "surface.cells_per_spacing" in others["report.html"]
    assert "frames/raymarch/*.png" in command("info", "run")[1].split("other settings")[1]


def test_a_look_test_leaves_the_usd_scene_and_its_sky(ok, command, run):
    pytest.importorskip("pxr")
    ok("export", "run", "--format", "usd", "--frames", 1, "--set", "environment.preset=outdoor")
    (run / "scene.usdc").write_bytes((run / "scene.usdc").read_bytes() + b" ")
    before = in_place(run)
    assert "sky.exr" in before
    ok("render", "run", *DRAWN, "--frames", 1, *WINE, "--set", "environment.preset=studio")
    ok("clean", "run")
    assert changed(before, run) - {"cameras.json"} == SHOWING | {"frames", "scene.toml"}
    assert "material.preset" in info(command, "run")["other_settings"]["scene.usdc"]


@pytest.mark.parametrize(
    ("arguments", "moved"),
    [
        (("simulate", *WINE, *ROUGH), set()),
        (("export", "--format", "npy", *ROUGH), set()),
        (("mesh", "--format", "ply", *ROUGH), set()),
        (("mesh", "--set", "camera.fov=20"), set()),  # cameras.json stays with the pictures
        (("mesh", "--set", "whitewater.enabled=true"), set()),
        (("render", *DOTS, *WINE), set()),
        (("render", *DRAWN, "--views", 2, *WINE), set()),
        (("render", *DRAWN, "--format", "exr", *WINE), {"raymarch.mp4"}),
        (("render", *DRAWN, "--set", "mesh.decimate=0.1"), set()),
        (("render", *DRAWN, *ROUGH), SHOWING | {"frames"}),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, tuple) else "",
)
def test_what_each_command_moves(ok, run, arguments, moved):
    before = in_place(run)
    ok(arguments[0], "run", *arguments[1:], "--frames", 1)
    assert changed(before, run) - {"scene.toml"} == moved


def test_other_particles_move_everything(ok, run):
    ok("simulate", "run", "--frames", 1, "--set", "fluid.viscosity=0.01")
    stays = {"scene.toml", "cameras.json", "particles/frame_0000.npz", "checkpoint/state.npz"}
    assert set(in_place(run)) == stays


def test_naming_the_files_again_without_the_look_keeps_the_pictures(ok, tmp_path):
    arrays(tmp_path, mine=0.01)
    look = *WINE, "--set", "camera.fov=20"
    probe = "--set", 'probe=[{name="top", kind="height", position=[0.1, 0, 0.1]}]'
    ok("compare", "mine.npy", *COMPARED, *look, *ROUGH, *probe)
    before = in_place(tmp_path / "outputs/mine")
    for more in (probe, ()):
        ok("mesh", "mine.npy", *more)
        assert changed(before, tmp_path / "outputs/mine") == {"meshes", "scene.toml"}


def test_one_kind_never_mixes_two_settings(ok, command, run):
    ok("mesh", "run", "--frames", 2, *ROUGH)
    ok("render", "run", *DRAWN, "--set", "surface.level=0.5")  # which the first meshes have
    assert sorted(contents(run / "meshes")) == ["frame_0000.obj", "frame_0001.obj"]
    assert info(command, "run")["other_settings"] == {"meshes/*.obj": ["surface.level"]}
    ok("render", "run", *DRAWN, "--format", "exr", "--frames", 2, *WINE)
    assert video(run / "raymarch.mp4")[0] == 2


def test_a_new_report_shows_no_video_of_other_settings(ok, run):
    ok("metrics", "run", "--methods", "particles", *WINE)
    assert (run / "compare.mp4").is_file()
    assert "<video" not in (run / "report.html").read_text()


def test_a_functions_pictures_are_not_scored_under_another_look(ok, command, run):
    vf.register_method("grey", lambda frame, size: np.full((size[1], size[0], 3), 0.2))
    ok("render", "run", "--methods", "grey")
    own_methods.clear()
    ok("render", "run", *DRAWN, *WINE)
    before = in_place(run)
    assert command("metrics", "run", "--methods", "grey", "--reference", "raymarch")[0] == 2
    assert in_place(run) == before


def test_scores_and_figures_are_of_the_pictures_that_are_there(ok, run):
    ok("mesh", "run", *ROUGH)
    before = in_place(run)
    ok("metrics", "run")
    ok("figure", "run", "-o", "figure.png")
    assert changed(before, run) == set()


def test_the_reports_command_has_the_reports_settings(ok, run, monkeypatch):
    crop = "mesh.crop={min=[0, 0, 0], max=[1, 0.1, 1]}"
    before = in_place(run)
    ok("mesh", "run", *ROUGH, *WINE, "--set", crop)
    monkeypatch.chdir(run)
    ok(*report_command(run))
    assert changed(before, run) == set()


@pytest.mark.parametrize(
    "change",
    [
        ("render", *DRAWN, *WINE, "--set", "camera.fov=20"),
        ("render", *DRAWN[:2], "--size", "24x24"),
        ("mesh", *ROUGH),
        ("mesh", "--set", "fluid.viscosity=0.01", "--set", "time.duration=0.3"),
        ("simulate", "--set", "time.duration=0.1"),
        ("simulate", "--backend", "torch", "--frames", 1),
        ("compare", *DRAWN, "--reference", "raymarch:bounces=1"),
    ],
    ids=lambda change: " ".join(map(str, change)),
)
def test_the_notices_command_brings_everything_back(ok, command, run, change):
    run = run.rename(run.with_name("my 'run'"))
    before = in_place(run)
    back, *_ = restoring_commands(ok(change[0], run.name, *change[1:]))
    after, everything = in_place(run), hoard(run)
    (forth,) = restoring_commands(ok(*back))
    assert in_place(run) == before
    assert everything <= hoard(run)
    assert info(command, run.name)["other_settings"] == {}
    assert "note:" not in ok("metrics", run.name)
    ok(*forth)
    assert in_place(run) == after


def test_restoring_replaces_all_of_a_kind(ok, run):
    ok("render", "run", *DOTS, "--frames", 2)
    before = in_place(run)
    (back,) = restoring_commands(ok("render", "run", *DOTS, *WINE))
    ok(*back)
    assert in_place(run) == before
    assert len(contents(run / "frames/particles")) == 2


def test_restoring_pictures_brings_back_their_particles(ok, run):
    before = in_place(run)
    (back,) = restoring_commands(ok("render", "run", *DRAWN, *WINE))
    ok("simulate", "run", "--set", "fluid.viscosity=0.01")
    ok(*back)
    assert changed(before, run) <= {"meshes", "reference", "cameras.json"}
    assert "simulating" not in ok("compare", "run", *COMPARED)
    assert changed(before, run) == set()


def test_restoring_an_import_whose_files_are_gone(ok, tmp_path):
    arrays(tmp_path, first=0.01, second=0.02)
    ok("mesh", "first.npy", "-o", "run")
    before = in_place(tmp_path / "run")
    ok("mesh", "second.npy", "-o", "run")
    (tmp_path / "first.npy").unlink()
    ok("restore", "run")
    ok("mesh", "run")
    assert in_place(tmp_path / "run") == before


def test_a_refused_restore_changes_nothing(ok, command, run):
    assert command("restore", "run")[0] == 2
    ok("render", "run", *DRAWN, *WINE)
    (run / "report.html").write_text("mine")
    before = contents(run)
    assert "choose one of 1" in command("restore", "run", 7)[2]
    assert "did not write it" in command("restore", "run", 1)[2]
    assert contents(run) == before


@pytest.fixture
def rollouts(tmp_path):
    start = block(4, 4, 4, spacing=0.05)
    truth = np.stack([start, start + 0.01])
    sources = {"the truth": truth, "guess": truth + 0.02}
    vf.compare(sources, tmp_path / "made", methods="particles", size=(48, 28))
    return shutil.move(tmp_path / "made", tmp_path / "renamed")


def test_a_source_is_shown_by_its_own_name(command, tmp_path):
    arrays(tmp_path, **{"[bold]x[red]": 0.01, "b": 0.02})
    status, out, _ = command("compare", "[bold]x[red].npy", "b.npy", *DOTS, "-o", "run")
    assert status == 0
    assert "bold-x-red" not in out
    for text in (out, (tmp_path / "run/report.html").read_text()):
        assert "reference: [bold]x[red]" in text


def test_compare_goes_on_with_several_sources(ok, rollouts):
    before = in_place(rollouts)
    assert "note:" not in ok("compare", "renamed")
    assert in_place(rollouts) == before
    ok("render", "renamed", *DRAWN)
    ok("compare", "renamed", "--set", "camera.fov=20", "-o", "wide")
    for folder in (rollouts, rollouts.with_name("wide")):
        assert list(scores(folder)["sources"]) == ["the truth", "guess"]
    ok("compare", "renamed", "--methods", "particles,raymarch", "--reference", "raymarch")
    assert list(scores(rollouts)["methods"]) == ["particles", "raymarch"]


def test_the_reports_command_makes_a_second_run_from_a_renamed_folder(ok, rollouts, monkeypatch):
    monkeypatch.chdir(rollouts)
    ok(*report_command(rollouts), "-o", "../second")
    second = rollouts.with_name("second")
    assert contents(second / "frames") == contents(rollouts / "frames")
    assert list(scores(second)["sources"]) == ["the truth", "guess"]
    assert report_command(second) == report_command(rollouts)

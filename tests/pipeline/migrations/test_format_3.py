"""Run folders of the current format, as an earlier release wrote them."""

import json
import shutil
from pathlib import Path

import pytest

from tests.pipeline.cache.folders import changed, in_place, info
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.keys import stages
from volfluid.renderers.methods import BUILT_IN
from volfluid.scene.tables.fields import Stage

DOTS = "--methods", "particles", "--size", "32x18"


def stored(name, tmp_path):
    fixture = Path(__file__).parents[1] / name
    return shutil.copytree(fixture, tmp_path / "run", copy_function=shutil.copyfile)


@pytest.fixture(autouse=True)
def _versions_of_that_release(monkeypatch):
    versions = {Stage.SURFACE: 3, Stage.RENDER: 3, Stage.MESH: 2, Stage.SCORES: 2}
    monkeypatch.setattr(stages, "VERSIONS", versions)
    monkeypatch.setitem(BUILT_IN, "particles", BUILT_IN["particles"]._replace(version=1))


@pytest.mark.parametrize("name", ["run_v3", "run_v3_files"])
def test_the_manifest_is_written_as_it_was_read(tmp_path, name):
    run = stored(name, tmp_path)
    content = json.loads((run / "run.json").read_text())
    content["run"]["of_a_later_release"] = [1, 2]
    (run / "run.json").write_text(json.dumps(content))

    Manifest(run).save()
    written = json.loads((run / "run.json").read_text())
    # As text, since 1 and 1.0 are equal numbers, and give different cache keys.
    assert json.dumps(written, sort_keys=True) == json.dumps(content, sort_keys=True)


def test_a_comparison_is_taken_with_nothing_made_again(ok, command, tmp_path):
    run = stored("run_v3", tmp_path)
    before = in_place(run)
    assert info(command, "run")["other_settings"] == {}
    assert "note:" not in ok("compare", "run", *DOTS, "--reference", "particles")
    assert in_place(run) == before


def test_earlier_pictures_come_back_from_previous(ok, tmp_path):
    run = stored("run_v3", tmp_path)
    kept = (run / "previous/001/frames/particles/frame_0001.png").read_bytes()
    notices = ok("render", "run", *DOTS, "--set", "camera.fov=50")
    assert "particles" not in notices.splitlines()[-1]  # which lists the stages that took time
    assert (run / "frames/particles/frame_0001.png").read_bytes() == kept


def test_a_simulation_resumes(ok, tmp_path):
    run = stored("run_v3", tmp_path)
    before = in_place(run)
    ok("simulate", "run", "--set", "time.duration=0.07")
    assert changed(before, run) == {"checkpoint", "scene.toml", "cameras.json", "probes.csv"}
    assert (run / "whitewater/frame_0002.npz").is_file()


def test_imported_frames_are_taken_with_nothing_made_again(ok, tmp_path):
    run = stored("run_v3_files", tmp_path)
    before = in_place(run)
    assert "moved" not in ok("render", "run", *DOTS)
    assert in_place(run) == before
    assert not (run / "previous").exists()

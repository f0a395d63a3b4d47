"""Cache keys follow from the stages that scene keys declare."""

import shutil
from pathlib import Path
from typing import Annotated

import pytest
import trimesh

import volfluid as vf
from tests.pipeline.cache.folders import DRAWN
from tests.shapes import hoard, redone, times
from volfluid.pipeline.keys import stages
from volfluid.pipeline.keys.names import KeyName, Subject
from volfluid.scene.tables.fields import Stage
from volfluid.scene.tables.physics import FluidTable

STAGES = Stage.SIMULATION, Stage.WHITEWATER, Stage.SURFACE, Stage.MESH, Stage.RENDER


class _NewFluid(FluidTable):
    sparkle: Annotated[float, Stage.RENDER] = 0.0


def _changed(before, after):
    return {s for s in STAGES if stages.stage_key(before, s) != stages.stage_key(after, s)}


def test_a_new_key_changes_only_its_own_stage_and_none_at_its_default():
    scene = vf.load_scene("dam_break")
    default, chosen = (
        scene.model_copy(update={"fluid": _NewFluid(**dict(scene.fluid), sparkle=value)})
        for value in (0.0, 1.0)
    )
    assert (_changed(scene, default), _changed(scene, chosen)) == (set(), {Stage.RENDER})


def test_a_file_counts_by_its_content(tmp_path):
    knot = Path(__file__).parents[3] / "scenes/knot.ply"
    here, there = (
        vf.load_scene("dam_break", {"solid": [{"mesh": {"path": str(path)}}]})
        for path in (knot, shutil.copy(knot, tmp_path))
    )
    assert _changed(here, there) == set()
    (tmp_path / "knot.ply").write_bytes(knot.read_bytes() + b" ")
    assert _changed(here, there) == set(STAGES) - {Stage.MESH}


def test_a_gltf_counts_with_its_buffers(tmp_path):
    trimesh.creation.box().export(path := tmp_path / "box.gltf")
    scene = vf.load_scene("dam_break", {"solid": [{"mesh": {"path": str(path)}}]})
    before, buffer = stages.stage_key(scene, Stage.RENDER), max(tmp_path.glob("*.bin"))
    buffer.write_bytes(buffer.read_bytes()[::-1])
    assert stages.stage_key(scene, Stage.RENDER) != before


@pytest.mark.parametrize(
    ("raised", "again"),
    [
        (None, set()),
        (Stage.MESH, {"meshes"}),
        (Stage.RENDER, {"frames"}),
        (Stage.SURFACE, {"meshes", "frames"}),
    ],
)
def test_a_folder_is_kept_until_a_stage_raises_its_version(ok, run, monkeypatch, raised, again):
    if raised is not None:
        monkeypatch.setitem(stages.VERSIONS, raised, stages.VERSIONS[raised] + 1)
    for expected in (again, set()):
        before = times(run)
        ok("mesh", "run")
        ok("render", "run", *DRAWN)
        assert redone(run, before) == expected


def test_a_folder_of_version_1_keeps_its_particles_and_sets_its_pictures_aside(ok, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "run_v1_pictures", tmp_path / "run")
    stored = hoard(run)
    for expected in ({"meshes", "frames"}, set()):
        before = times(run)
        ok("mesh", "run", "--format", "ply")
        ok("render", "run", *DRAWN)
        assert redone(run, before) == expected
    assert stored <= hoard(run)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("look", KeyName(Subject.LOOK)),
        ("gauges", KeyName(Subject.PROBES)),
        ("frame 0", KeyName(Subject.FRAME, frame=0)),
        ("whitewater -3", KeyName(Subject.WHITEWATER, frame=-3)),
        ("method raymarch-bounces-2", KeyName(Subject.METHOD, "raymarch-bounces-2")),
        ("method 12", KeyName(Subject.METHOD, "12")),
        ("source run 2 7", KeyName(Subject.OTHER_FRAME, "run 2", 7)),
        ("probes", KeyName(Subject.UNKNOWN, "probes")),  # of format 2
        ("frame by frame", KeyName(Subject.UNKNOWN, "frame by frame")),
        ("look 2", KeyName(Subject.UNKNOWN, "look 2")),
    ],
)
def test_a_keys_name_is_read_and_written_as_run_json_spells_it(text, name):
    assert KeyName.parse(text) == name
    assert str(name) == text

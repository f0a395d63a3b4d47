"""Cache keys follow from the stages that scene keys declare."""

import shutil
from pathlib import Path
from typing import Annotated

import pytest
import trimesh

import volfluid as vf
from tests.shapes import redone, times
from volfluid.pipeline.cache import keys
from volfluid.scene.fields import Stage
from volfluid.scene.physics import Fluid

STAGES = Stage.SIMULATION, Stage.WHITEWATER, Stage.SURFACE, Stage.MESH, Stage.RENDER


class _NewFluid(Fluid):
    sparkle: Annotated[float, Stage.RENDER] = 0.0


def _changed(before, after):
    return {s for s in STAGES if keys.stage_key(before, s) != keys.stage_key(after, s)}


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
    before, buffer = keys.stage_key(scene, Stage.RENDER), max(tmp_path.glob("*.bin"))
    buffer.write_bytes(buffer.read_bytes()[::-1])
    assert keys.stage_key(scene, Stage.RENDER) != before


@pytest.mark.parametrize(
    ("raised", "again"),
    [
        (None, set()),
        (Stage.MESH, {"meshes"}),
        (Stage.RENDER, {"frames"}),
        (Stage.SURFACE, {"meshes", "frames"}),
    ],
)
def test_a_folder_of_version_1_is_kept_until_a_stage_raises_its_version(
    command, tmp_path, monkeypatch, raised, again
):
    run = shutil.copytree(Path(__file__).parents[1] / "run_v1_pictures", tmp_path / "run")
    monkeypatch.setattr(keys, "VERSIONS", {stage: 1 + (stage == raised) for stage in keys.VERSIONS})
    for expected in (again, set()):
        before = times(run)
        assert command("mesh", "run", "--format", "ply")[0] == 0
        assert command("render", "run", "--methods", "raymarch", "--size", "48x28")[0] == 0
        assert redone(run, before) == expected

"""`[[input.phase]]`, and what a run keeps of mixtures and probes."""

import csv

import numpy as np
import pytest
import trimesh

import volfluid as vf
from tests.shapes import block, contents, redone, times
from volfluid.formats.writers.vtk import write_points

CUBE = block(12, 12, 12, spacing=0.02)
UPPER = CUBE[:, 1] > 0.12
PHASES = {
    "together.vtk": 'input.phase = [{ keep = { phase = 1 }, material = "wine" }]',
    "apart": 'input.phase = [{ files = "Oil_*.vtk", material = "wine" }]',
    "apart/": 'input.phase = [{ files = "Water_*" }, { files = "Oil_*", material = "wine" }]',
}
SCENE = """
time = { duration = 0.3, fps = 20 }
tank = { max = [0.3, 0.3, 0.1], motion = { shake = [0.01, 0, 0], rock = [0, 0, 3], period = 0.6 } }
fluid = { spacing = 0.025, diffusivity = 1e-4 }
liquid = [{ box = { max = [0.3, 0.1, 0.1] }, material = "coffee" }]
emitter = [{ position = [0.1, 0.2, 0.05], radius = 0.025, material = "milk" }]
solid = [{ name = "post", box = { min = [0.2, 0, 0], max = [0.25, 0.05, 0.1] } }]
probe = [{ name = "P 1", position = [0, 0.02, 0.05] }]
"""


@pytest.fixture
def files(tmp_path):
    write_points(tmp_path / "together.vtk", CUBE, {"phase": UPPER.astype(np.int32)}, 0.0)
    (tmp_path / "apart").mkdir()
    for number in (1, 2):
        for name, rows in (("Oil", UPPER), ("Water", ~UPPER)):
            ids = {"id": np.arange(rows.sum())}
            write_points(tmp_path / f"apart/{name}_{number}.vtk", CUBE[rows], ids, number / 10)


@pytest.mark.parametrize(("source", "suffix"), [*zip(PHASES, ("ply", "obj", "glb"), strict=True)])
def test_two_phases_are_one_body_whose_colour_changes(command, tmp_path, files, source, suffix):
    (tmp_path / "a.toml").write_text(PHASES[source])
    assert command("mesh", source, "--scene", "a.toml", "--format", suffix, "-o", "run")[0] == 0
    mesh = trimesh.load(min(tmp_path.glob(f"run/meshes/*.{suffix}")), force="mesh")
    assert (mesh.body_count, mesh.volume) == (1, pytest.approx(0.24**3, rel=0.01))
    y, green = mesh.vertices[:, 1], mesh.visual.vertex_colors[:, 1]
    assert green[y > 0.14].max() < 10 < 100 < green[y < 0.1].min()
    ids = vf.Sequence(tmp_path / "run")[0].particles.ids
    assert len(ids.unique()) == len(CUBE)


def test_a_phase_that_changes_is_read_again_and_mistakes_are_named(command, tmp_path, files):
    (tmp_path / "a.toml").write_text(PHASES["apart/"])
    words = "mesh", "apart", "--scene", "a.toml", "-o", "run"
    assert command(*words)[0] == 0
    write_points(tmp_path / "apart/Oil_2.vtk", CUBE[CUBE[:, 1] > 0.2], {}, 0.2)
    assert command(*words)[0] == 0
    assert len(vf.Sequence(tmp_path / "run")[1].particles) == 8 * 144
    assert command("mesh", "run", "--set", "input.phase[1].material=oil")[0] == 0
    assert "[[input.phase]]" in command("mesh", "apart")[2]
    assert "matches nothing" in command(*words, "--set", "input.phase[1].files=Air_*")[2]
    assert "share one ior" in command(*words, "--set", "input.phase[1].material.ior=1.4")[2]


def test_heights_of_particle_files(command, tmp_path, files):
    gauge = 'probe = [{ name = "H", kind = "height", position = [0.1, 0, 0.1] }]'
    (tmp_path / "a.toml").write_text(f"{PHASES['apart']}\n{gauge}")
    assert command("mesh", "apart", "--scene", "a.toml", "-o", "run")[0] == 0
    rows = np.loadtxt(tmp_path / "run/probes.csv", delimiter=",", skiprows=1)
    assert rows == pytest.approx(np.array([[0.1, 0.24], [0.2, 0.24]]), abs=0.002)


def test_a_run_goes_on_with_its_probes_and_takes_a_new_material(command, tmp_path):
    (tmp_path / "a.toml").write_text(SCENE)
    for folder, frames in (("whole", 7), ("parts", 4), ("parts", 7)):
        assert command("mesh", "a.toml", "-o", folder, "--frames", frames)[0] == 0
    assert contents(tmp_path / "parts").items() >= contents(tmp_path / "whole").items()
    header, *rows = csv.reader((tmp_path / "whole/probes.csv").read_text().splitlines())
    assert header == ["time", "P 1", *(f"post.{a}{b}" for a in "ft" for b in "xyz")]
    assert len(rows) == sum(one.health.steps for one in vf.simulate(tmp_path / "a.toml"))
    before = times(tmp_path / "whole")
    assert command("mesh", "whole", "--set", "emitter[0].material=juice")[0] == 0
    assert redone(tmp_path / "whole", before) == {"meshes"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Run 3\n\nTime (ms);X [mm]\n0;0\n1000;12,5\n", None),
        ("time,x\n0,0\n0,1\n", "line 3: expected a later time"),
        ("time,sway\n0,0\n", "has a column 'sway'"),
    ],
)
def test_a_table_of_motion(tmp_path, text, words):
    (tmp_path / "m.csv").write_text(text)
    solid = {"sphere": {}, "motion": {"table": str(tmp_path / "m.csv")}}
    scene = vf.load_scene(None, {"solid": [solid]})
    if words is None:
        assert vf.Frame(vf.Particles(CUBE), scene, time=1.0).poses[0, 0, 3] == pytest.approx(0.0125)
    else:
        with pytest.raises(vf.InputError, match=f"m.csv: {words}"):
            vf.Frame(vf.Particles(CUBE), scene)

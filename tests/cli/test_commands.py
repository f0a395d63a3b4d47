import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from volfluid.scene.loader import bundled_scenes, load_scene


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mesh", "gone.vtk"], "gone.vtk: no such file"),
        (["mesh", "dam_brake"], "did you mean 'dam_break'?"),
        (["compare", "dam_break", "--set", "fluid.spaceing=1"], "did you mean 'spacing'?"),
        (["simulate", "dam_break", "--set", "fluid.spacing=-1"], "expected a number above 0"),
        (["simulate", "dam_break", "--set", "fluid.spacing=1e-5"], "raise fluid.spacing"),
        (["mesh", "nan.csv"], "nan.csv: positions of 1 of 2 particles are not finite"),
        (["render", "dam_break", "--size", "big"], "as in 640x360"),
        (["render", "dam_break", "--size", "99999x99999"], "pixels at most"),
        (["render", "dam_break", "--methods", "raymarch:bonces=2"], "did you mean 'bounces'?"),
        (["render", "dam_break", "--frames", "1-5"], "expected a count or a slice"),
        (["render", "dam_break", "--external", "../up=."], "cannot name a method"),
        (["render", "smoke_plume", "--methods", "screen"], "use scatter"),
        (["mesh", "dam_break", "--up", "z"], "for particle files"),
        (["metrics", "."], "not a run folder"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(command, tmp_path, arguments, message):
    (tmp_path / "nan.csv").write_text("x,y,z\n0,0,0\n1,nan,1\n")
    status, out, err = command(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "outputs").exists()


def test_cuda_without_a_gpu(command, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, _, err = command("simulate", "dam_break", "--device", "cuda")
    assert (status, "no GPU" in err) == (2, True)


def test_info_of_a_scene(command):
    facts = json.loads(command("info", "dam_break", "--json")[1])
    assert (facts["frames"], facts["count"], facts["spacing"]) == (61, 22500, 0.02)
    assert facts["min"] + facts["max"] == pytest.approx([0.01, 0.01, 0.01, 0.49, 0.59, 0.59])


def test_new_scenes_and_doctor(command):
    assert command("new", "my pour")[0] == 0
    assert command("simulate", "my pour.toml", "--frames", 2)[0] == 0
    assert command("new", "my pour")[0] == 2
    assert [line.split()[0] for line in command("scenes")[1].splitlines()] == list(bundled_scenes())
    assert all(
        part in command("doctor")[1] for part in ("device", "EGL", "encoder", "kernel cache")
    )


@pytest.mark.parametrize("name", bundled_scenes())
@pytest.mark.slow
def test_every_bundled_scene_starts(command, name):
    """A pool settles before its second frame, which takes long, so it gets a coarser spacing."""
    spacing = load_scene(name).fluid.spacing
    coarse = ["--set", f"fluid.spacing={2 * spacing}"] if spacing else []
    assert command("simulate", name, "--frames", 1)[0] == 0
    assert command("simulate", name, "--frames", 2, "-o", "coarse", *coarse)[0] == 0


def test_help_does_not_wait_for_torch_and_importing_prints_nothing():
    helped = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "volfluid", "--help"],
        capture_output=True,
        text=True,
    )
    assert ("compare" in helped.stdout, " torch" in helped.stderr) == (True, False)
    imported = subprocess.run(
        [sys.executable, "-c", "from volfluid import *"], capture_output=True, text=True
    )
    assert (imported.returncode, imported.stdout, imported.stderr) == (0, "", "")


def test_the_wheel_holds_all_that_it_needs(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, root],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    code = "import volfluid as vf; print(vf.load_scene('melt').dissolve.mesh.path)"
    found = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert Path(found.strip()) == tmp_path / "volfluid/scenes/knot.ply"
    assert all(
        (tmp_path / "volfluid" / name).is_file()
        for name in ("report/template.html", "cli/new_scene.toml", "py.typed")
    )

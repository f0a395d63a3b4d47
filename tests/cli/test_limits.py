"""What could only hang, fill the memory or crash is refused at once, or else simply works."""

import json
import os
import re
import shlex

import numpy as np
import pytest

import volfluid as vf
from tests.shapes import SMALL, block
from volfluid.cli import console
from volfluid.scene.loader import bundled_scenes


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("time.duration=1e9", "time.duration"),
        ("time.fps=1e9", "time.fps"),
        ("time={fps=1e-6, duration=1e7}", "time.fps"),
        ("emitter=[{position=[1, 0.5, 0.3], radius=1000}]", "emitter[0].radius"),
        ("emitter=[{position=[1, 0.5, 0.3], speed=1e6}]", "emitter[0].speed"),
        ("emitter=[{position=[1, 0.5, 0.3], rate=10}]", "emitter[0].rate"),
        ("fluid.gravity=[0, -1e12, 0]", "fluid.gravity"),
        ("fluid.surface_tension=1e9", "fluid.surface_tension"),
        ("liquid[0].velocity=[1e30, 0, 0]", "liquid.velocity"),
        ("solid[0].keyframes=[{time=0}, {time=1, translation=[1e9, 0, 0]}]", "keyframes"),
        pytest.param(f"camera.position={'[' * 5000}{']' * 5000}", "nested", id="brackets"),
    ],
)
def test_endless_work_is_refused(command, setting, named):
    status, _, err = command("simulate", "dam_break", *SMALL, "--set", setting, "--frames", 2)
    assert (status, named in err) == (2, True), err


def test_a_file_of_nested_brackets(command, tmp_path):
    (tmp_path / "deep.toml").write_text(f"a = {'[' * 5000}{']' * 5000}")
    assert "deep.toml: its brackets are nested" in command("simulate", "deep.toml")[2]


@pytest.mark.parametrize("others", [0, 20])
def test_nearly_coincident_particles(command, tmp_path, others):
    # Those at exactly one point would be taken as unused.
    crowd = np.repeat(block(10, 10, 10, spacing=1e-7), 100, 0)
    x = np.vstack(
        [
            crowd + np.random.default_rng(0).uniform(0, 1e-9, crowd.shape),
            block(*[others] * 3, spacing=0.02),
        ]
    )
    np.save(tmp_path / "a.npy", x)
    status, _, err = command("mesh", "a.npy", "--set", "fluid.spacing=0.02")
    assert (status, "a.npy" in err, "fluid.spacing" in err) == (2, True, True)
    for method in ("raymarch", "screen"):
        with pytest.raises(vf.InputError, match="duplicates"):
            vf.render(vf.Frame(vf.Particles(x, spacing=0.02)), method, size=(8, 8))


def test_a_folder_whose_name_is_not_utf_8(command, tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    np.save(folder / "f0.npy", block(5, 5, 5, spacing=0.02))
    small = "--methods", "raymarch", "--size", "32x18", "--set", "render.samples=2"
    assert command("compare", folder.name, *small)[0] == 0
    assert (tmp_path / "outputs" / folder.name / "report.html").is_file()
    assert command("export", f"outputs/{folder.name}", "--format", "vti")[0] == 0


@pytest.mark.parametrize("frames", [":", "5:6"])
def test_a_long_run_shows_its_steps_and_the_time_left(command, monkeypatch, frames):
    monkeypatch.setattr(console, "_FIRST_LINE", 0)
    monkeypatch.setattr(console, "_LINE_EVERY", 0)
    err = command("simulate", "dam_break", *SMALL, "--frames", frames)[2]
    assert re.search(r"step 2 of about \d+ in frame 1, about \d+:\d\d:\d\d left", err)


@pytest.mark.parametrize(
    ("line", "ignored"),
    [
        ("render --methods raymarch --set render.color_by=density", "render.color_by"),
        ("render --methods raymarch:filter=gaussian", "render.filter"),
        ("render --methods particles --set material.ior=1.5", "material.ior"),
        ("render --methods raymarch --set camera.focus=1", "camera.focus"),
        ("simulate --set fluid.max_speed=3", "fluid.max_speed"),
        ("simulate --set fluid.solver=wcsph --set fluid.tolerance=0.01", "fluid.tolerance"),
        ("mesh --set mesh.attributes=[\\'pressure\\']", "mesh.attributes"),
        ("render --methods raymarch,particles --set render.color_by=density", None),
        ("render --methods raymarch --quality draft", None),
    ],
)
def test_a_key_that_nothing_reads_gets_a_notice(command, line, ignored):
    name, *words = shlex.split(line)
    size = ["--size", "16x9"] * (name == "render")
    status, _, err = command(name, "dam_break", *SMALL, *words, *size, "--frames", 1)
    assert (status, re.findall(r"note: (.*) ha\w+ no effect", err)) == (
        0,
        [ignored] * bool(ignored),
    )


@pytest.mark.parametrize("name", ["spheric_test2", "dissolve"])
def test_new_copies_a_bundled_scene(command, tmp_path, name):
    assert command("new", f"mine/{name}")[0] == 0
    assert (tmp_path / f"mine/{name}.toml").read_bytes() == bundled_scenes()[name].read_bytes()
    assert command("info", f"mine/{name}.toml")[0] == 0


def test_info_on_a_run_that_starts_empty(command):
    coarse = "--set", "fluid.spacing=0.04", "--set", "liquid="
    assert "emitters add liquid" in command("info", "fountain", *coarse)[1]
    command("simulate", "fountain", *coarse, "--frames", 3, "-o", "run")
    facts = json.loads(command("info", "run", "--json")[1])
    assert (facts["count"], facts["first_filled"]["frame"]) == (0, 1)
    assert facts["first_filled"]["count"] > 0


@pytest.mark.parametrize("name", ["mesh", "export"])
def test_exports_come_with_their_cameras(command, tmp_path, name):
    command(name, "dam_break", *SMALL, "--frames", 2, "-o", "run")
    assert len(json.loads((tmp_path / "run/cameras.json").read_text())["frames"]) == 2

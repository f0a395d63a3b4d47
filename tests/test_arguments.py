"""The public functions take what a user would expect, or say what they take."""

import pytest
import torch

import volfluid as vf
from tests.shapes import block

POINTS = torch.tensor(block(4, 4, 4, spacing=0.05))
PARTICLES = vf.Particles(POINTS, spacing=0.05)


def test_a_scene_is_a_name_a_dict_or_a_scene():
    tank = vf.load_scene("dam_break").tank
    assert vf.Frame(PARTICLES, "dam_break").scene.tank == tank
    assert vf.splat(PARTICLES, {"surface.cells_per_spacing": 1}).cell_size == 0.05
    scene = vf.load_scene({"tank": {"max": [1, 2, 3]}, "fluid.spacing": 0.1}, {"time.fps": 5})
    assert (scene.tank.max, scene.fluid.spacing, scene.time.fps) == ((1, 2, 3), 0.1, 5)
    assert len(vf.Simulation({"tank.max": [1, 1, 1]}, PARTICLES).frame.particles) == 64
    assert vf.Sequence(POINTS[None], {"camera.fov": 20}).scene.camera.fov == 20
    pool = {"tank.max": [1, 2, 3], "liquid": [{"box": {}}], "fluid.spacing": 0.2}
    tank = vf.Sequence(pool, {"tank": {"material": "glass"}}).scene.tank
    assert (tank.max, tank.material) == ((1, 2, 3), "glass")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vf.Simulation("dam_break", POINTS), "initial: expected Particles, got Tensor"),
        (lambda: vf.simulate("dam_break", POINTS.numpy()), "initial: expected Particles"),
        (lambda: vf.Simulation(PARTICLES), "scene: expected a file"),
        (lambda: vf.Frame(PARTICLES, 3), "scene: expected a file"),
        (lambda: vf.Particles(POINTS, spacing=[1, 1, 2]), "spacing must be one length"),
        (lambda: vf.Particles(POINTS, attributes=POINTS), "attributes must be a dict"),
        (lambda: vf.Volume.from_dense(POINTS[None], (1, 1, 2)), "expected one cell_size"),
        (lambda: vf.Volume.from_dense(POINTS[None], 1, (0, 0)), "expected an origin"),
        (lambda: vf.mesh_metrics("a.obj", particles=POINTS), "particles: expected Particles"),
        (lambda: vf.splat(POINTS), "splat: expected Particles"),
        (lambda: vf.load_scene({"fluid": {"spacing": -1}}), "scene: fluid.spacing: expected a n"),
        (lambda: vf.load_scene(None, ["time.fps=2"]), "overrides: expected a dict"),
        (lambda: vf.load_scene(None, {"time.fsp": 2}), "overrides: time.fsp: unknown key"),
        (lambda: vf.load_scene("dam_break", {"solid[5].name": "a"}), "overrides: solid[5].name"),
        (lambda: vf.Sequence("dam_break", overrides={"time.fps": 0}), "overrides: time.fps: exp"),
        (lambda: vf.render(vf.Frame(PARTICLES), (64, 36)), "method: expected a name"),
        (lambda: vf.render(vf.Frame(PARTICLES), "raymarch:bounces=0"), "raymarch:bounces=0: rend"),
        (lambda: vf.Camera([0, 0], [0, 0, 0]), "camera.position: expected three numbers"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(vf.InputError) as error:
        call()
    assert str(error.value).startswith(message)


def test_the_command_blames_its_own_option(command):
    status, _, said = command("info", "dam_break", "--set", "time.fsp=2")
    assert status == 2
    assert "error: --set time.fsp: unknown key" in said


@pytest.mark.parametrize(
    ("name", "keys", "method"),
    [
        ("smoke_plume", {"smoke.cells": 12}, "scatter"),
        ("ink_2d", {"smoke.cells": 16}, "texture"),
        ("dam_break", {"fluid.spacing": 0.08, "material.preset": "smoke"}, "scatter"),
    ],
)
def test_each_frame_has_a_default_method_that_suits_it(name, keys, method):
    *_, frame = vf.simulate(vf.load_scene(name, keys | {"time.duration": 0.2}))
    expected = vf.render(frame, method, size=(32, 18))
    assert torch.equal(vf.render(frame, size=(32, 18)).color, expected.color)
    with pytest.raises(vf.InputError, match=f"smoke has no surface.*use {method}"):
        vf.render(frame, "raymarch", size=(32, 18))

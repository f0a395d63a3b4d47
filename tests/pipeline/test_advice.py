"""A large DFSPH scene is told once of the FLIP solver, unless that is the wrong one for it."""

import pytest
import torch

import volfluid as vf
from tests.shapes import SMALL
from volfluid.solvers.sph import advice

LARGE = {"fluid.spacing": 0.012}  # 104,000 particles


def notices(caplog, overrides, name="dam_break", **arguments):
    vf.simulate(vf.load_scene(name, overrides), **arguments)
    return [record.message for record in caplog.records if "flip" in record.message]


def test_a_large_scene_is_told_what_it_would_save(caplog):
    (notice,) = notices(caplog, LARGE)
    assert "about 100,000 particles" in notice
    assert "20 times as fast" in notice


def test_so_is_one_that_emitters_will_make_large(caplog):
    assert notices(caplog, {"fluid.spacing": 0.009, "time.duration": 3}, "fountain")


@pytest.mark.parametrize(
    ("overrides", "arguments"),
    [
        ({}, {}),
        (LARGE | {"fluid.solver": "flip"}, {}),
        (LARGE | {"fluid.surface_tension": 0.07}, {}),
        (LARGE | {"fluid.viscosity": 1.0}, {}),
        (LARGE, {"backend": "torch"}),
        (LARGE, {"parameters": {"fluid.viscosity": torch.tensor(1e-6, requires_grad=True)}}),
    ],
    ids=["small", "flip", "drops", "thick", "torch", "gradients"],
)
def test_other_scenes_are_not(overrides, arguments, caplog):
    assert not notices(caplog, overrides, **arguments)


def test_a_command_says_it_once_and_only_if_it_simulates(command, monkeypatch):
    monkeypatch.setattr(advice, "_LARGE", 100)
    for count in (1, 0):
        status, _, err = command("simulate", "dam_break", *SMALL, "-o", "run")
        assert (status, err.count("fluid.solver=flip")) == (0, count)


def test_flip_refuses_gradients_and_the_torch_backend_at_once():
    scene = vf.load_scene("dam_break", {"fluid.solver": "flip"})
    gravity = torch.tensor([0, -9.81, 0], requires_grad=True)
    with pytest.raises(vf.InputError, match=r"gradients.*flip"):
        vf.simulate(scene, parameters={"fluid.gravity": gravity})
    with pytest.raises(vf.InputError, match=r"flip.*backend"):
        vf.simulate(scene, backend="torch")

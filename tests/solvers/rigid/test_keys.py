"""The keys of a free solid, which are read before any solver runs."""

import pytest

import volfluid as vf
from tests.solvers.liquid.scenes import POOL, run
from volfluid.resolving.boundaries import resolve_boundaries

BALL = {"sphere": {"center": [0, 2, 0], "radius": 0.1}, "density": 500}


def start_with(solid):
    run("dfsph", 0, tank={"min": [-2, 0, -2], "max": [2, 4, 2]}, liquid=[POOL], solid=[solid])


def test_the_automatic_camera_sees_a_throw():
    ball = BALL | {"velocity": [3, 3, 0]}  # it is back at its height after 1.83 m
    liquid = [{"sphere": {"center": [0, 2, 0.3], "radius": 0.05}}]
    camera = run("dfsph", 0.6, liquid=liquid, solid=[ball])[0].scene.camera
    assert camera.look_at[0] == pytest.approx(1.83 / 2, abs=0.15)


def test_a_throw_is_converted_from_the_files_axes():
    ball = BALL | {"velocity": [100, 200, 300], "spin": [1, 2, 3]}
    given = vf.load_scene(None, {"input": {"up": "z", "unit": "cm"}, "solid": [ball]})
    (solid,) = resolve_boundaries(given).solids
    assert (solid.velocity, solid.spin) == ((1, 3, -2), (1, 3, -2))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"density": None, "velocity": [1, 0, 0]}, "velocity is for a free solid; add a density"),
        ({"density": None, "spin": [1, 0, 0]}, "spin is for a free solid"),
        ({"density": None, "release": 0}, "release is for a free solid"),
        ({"keyframes": [{"time": 0}]}, "add the time of its release, or remove density or keyf"),
        ({"release": -1}, r"solid\[0\].release"),
        ({"velocity": [1e9, 0, 0]}, r"solid\[0\].velocity gives speeds of 1e\+09 m/s"),
        ({"spin": [1e9, 0, 0]}, r"solid\[0\].spin gives speeds of 1e\+08 m/s"),
        ({"contact_angle": 181}, r"solid\[0\].contact_angle"),
    ],
)
def test_wrong_keys_are_refused(keys, words):
    with pytest.raises(vf.InputError, match=words):
        start_with(BALL | keys)


def test_a_contact_angle_without_tension_gets_a_notice(caplog):
    start_with(BALL | {"contact_angle": 30})
    assert "contact_angle has no effect: fluid.surface_tension is 0" in caplog.text

"""Motion blur and depth of field, against their closed forms.

A blur adds its own variance to a picture's: L² / 12 along a streak of length L, and r² / 4 along
each side for a disc of radius r.
"""

import math

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import ball, studio

SIZE, DISTANCE, FOV = (64, 48), 2.0, 20
FOCAL = SIZE[1] / 2 / math.tan(math.radians(FOV / 2))  # pixels
METHODS = ["raymarch", "screen", "pathtrace"]
FEW = {"samples": 32, "noise": 0}


def variances(plane):
    plane, places = plane.double(), torch.tensor(np.indices(plane.shape))
    means = [(plane * at).sum() / plane.sum() for at in places]
    return np.array(
        [(plane * (at - m) ** 2).sum() / plane.sum() for at, m in zip(places, means, strict=True)]
    )[::-1]


def drop(speed=0.0, **keys):
    points = ball(3, 0.02)
    scene = studio([0, 0, DISTANCE], fov=FOV, render=FEW, material__absorption=[1e3] * 3, **keys)
    return vf.Frame(vf.Particles(points, 0 * points + [speed, 0, 0], spacing=0.02), scene)


def widening(sharp, blurred, method, plane=lambda image: 1 - image.color.mean(2)):
    before, after = (plane(vf.render(one, method, size=SIZE)) for one in (sharp, blurred))
    assert float(after.sum()) == pytest.approx(float(before.sum()), rel=0.06)
    return variances(after) - variances(before)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("mover", ["liquid", "camera"])
def test_a_streak_is_speed_times_shutter_long(method, mover):
    speed, keys = 18.0, {"camera__shutter": 0.5}
    if mover == "camera":
        ends = (
            (t, {"position": [speed * t, 0, DISTANCE], "look_at": [speed * t, 0, 0]})
            for t in (-1, 1)
        )
        keys["camera__keyframes"] = [{"time": t} | view for t, view in ends]
    moving = drop(speed * (mover == "liquid"), **keys)
    for plane in lambda image: 1 - image.color.mean(2), lambda image: image.mask:
        along, across = widening(drop(), moving, method, plane)
        assert math.sqrt(12 * along) == pytest.approx(speed * 0.5 / 30 * FOCAL / DISTANCE, rel=0.1)
        assert abs(across) < 0.03 * along


@pytest.mark.parametrize("method", ["raymarch", "pathtrace"])
@pytest.mark.parametrize("mover", ["keyframes", "free"])
def test_a_solids_streak_and_its_alpha(method, mover):
    solid = {"sphere": {"radius": 0.06}, "color": [0, 0, 0]}
    keys = [{"time": t, "translation": [0, 6 * t, 0]} for t in (-1, 1)]
    solid |= {"keyframes": keys} if mover == "keyframes" else {"density": 500}

    def frame(shutter):
        look = FEW | {"background": "transparent"}
        scene = studio(
            [0, 0, DISTANCE], fov=FOV, solid=[solid], render=look, camera__shutter=shutter
        )
        made = vf.Frame(vf.Particles([], spacing=0.02), scene)
        made.twists = np.array([[0, 6, 0, 0, 0, 0]])
        return made

    _, along = widening(frame(0), frame(1), method, lambda image: image.alpha)
    assert math.sqrt(12 * along) == pytest.approx(6 / 30 * FOCAL / DISTANCE, rel=0.1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("focus", [1.0, 8.0])
def test_a_blur_circle_is_the_thin_lenss(method, focus):
    lens = {"camera__aperture": 0.12, "camera__focus": focus}
    found = 2 * np.sqrt(widening(drop(), drop(**lens), method))
    assert found == pytest.approx([FOCAL * 0.12 * abs(1 / focus - 1 / DISTANCE)] * 2, rel=0.1)


def test_what_is_looked_at_is_in_focus():
    assert widening(drop(), drop(camera__aperture=0.12), "raymarch") == pytest.approx(
        [0, 0], abs=0.3
    )


def test_whitewaters_streak_follows_the_shutter():
    def frame(shutter):
        made = vf.Frame(
            vf.Particles([], spacing=0.02),
            studio([0, 0, DISTANCE], fov=FOV, camera__shutter=shutter),
        )
        named = {"kind": [0], "radius": [0.01]}
        made.whitewater = vf.Particles([[0, 0, 0]], [[5.0, 0, 0]], attributes=named)
        made.scene = vf.load_scene(made.scene, {"render.background": "transparent"})
        return made

    short, long = (variances(vf.render(frame(s), size=SIZE).alpha)[0] for s in (0.01, 1))
    assert math.sqrt(12 * (long - short)) == pytest.approx(5 / 30 * FOCAL / DISTANCE, rel=0.1)


def test_a_free_solids_velocity_is_stored_and_files_give_their_own_frame_time(tmp_path):
    falling = {"solid": [{"sphere": {"center": [0, 5, 0]}, "density": 500}], "time.duration": 0.1}
    run = vf.Sequence(
        vf.load_scene(None, falling | {"liquid": [{"box": {}}], "fluid.spacing": 0.25})
    )
    assert run[3].twists[0] == pytest.approx([0, -0.981, 0, 0, 0, 0], abs=0.01)
    for number in range(2):
        np.savez(tmp_path / f"a_{number}.npz", positions=ball(2), time=0.25 * number)
    assert vf.Sequence(tmp_path, overrides={"camera.shutter": 0.5}).scene.time.fps == 4

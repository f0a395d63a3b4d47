"""Whitewater in the traced methods: refracted, mirrored and casting a shadow."""

import math

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import block, studio

POOL = vf.Particles(block(40, 16, 40, spacing=0.025) - [0.5, 0.4, 0.5], spacing=0.025)
TRACED = ["raymarch", "mesh-trace", "pathtrace"]
FEW = {"samples": 16, "noise": 0}


def added(scene, method, centre, kind, liquid=POOL):
    """Return what a clump of whitewater changes about each pixel."""
    frame, points = vf.Frame(liquid, scene), block(4, 4, 4, spacing=0.008) - 0.016 + centre
    plain = vf.render(frame, method, size=(64, 64)).color
    named = {"kind": [kind] * 64, "radius": [0.008] * 64}
    frame.whitewater = vf.Particles(points, 0 * points, attributes=named)
    return (vf.render(frame, method, size=(64, 64)).color - plain).mean(2)


def middle(plane):
    weights = (plane - plane.max() / 2).clamp_min(0)
    return [
        float((weights.sum(axis) * (torch.arange(64) + 0.5)).sum() / weights.sum())
        for axis in (0, 1)
    ]


@pytest.mark.parametrize("method", TRACED)
def test_a_bubble_is_seen_where_snells_law_puts_it(method):
    # The middle ray meets the surface at 60° and goes on at asin(sin 60° / n).
    reach = 0.3 * math.tan(math.asin(math.sin(math.radians(60)) / 1.333))
    around = {"environment__floor": {"height": -0.39, "colors": [[0, 0, 0]]}, "render": FEW}
    scene = studio([-2 * math.sqrt(3), 2, 0], fov=6, **around)
    assert middle(added(scene, method, [reach, -0.3, 0], 2)) == pytest.approx([32, 32], abs=1.5)


@pytest.mark.parametrize("method", TRACED)
def test_spray_is_mirrored_in_the_water(method):
    # Its image lies as far below the surface, and it is itself out of view.
    around = {"sky": [0, 0, 0], "floor": "none", "sun": {"direction": [0, 1, 1]}}
    scene = studio([-3, 1, 0], fov=3, environment=around, material__absorption=[50] * 3, render=FEW)
    change = added(scene, method, [0.45, 0.15, 0], 0)
    assert change.max() > 0.02
    assert middle(change) == pytest.approx([32, 32], abs=3)


@pytest.mark.parametrize("method", [*TRACED, "screen"])
def test_spray_shades_a_dry_floor(method):
    floor = {"height": 0, "colors": [[0.5] * 3], "contrast": 0}
    around = {"sky": [0, 0, 0], "floor": floor, "sun": {"direction": [1, 1, 0]}}
    scene = studio([0, 1, 0], fov=15, environment=around, render=FEW)
    change = -added(scene, method, [0.5, 0.5, 0], 1, vf.Particles(np.zeros((0, 3)), spacing=0.025))
    assert change.max() > 0.3 * 3 * math.sqrt(0.5) * 0.5 / math.pi
    assert middle(change) == pytest.approx([32, 32], abs=1.5)


def test_foam_takes_the_liquids_colour():
    points = block(4, 4, 4, spacing=0.008) - 0.016
    named, colors = {"kind": [1] * 64, "radius": [0.02] * 64}, []
    for absorption in ([0, 0, 0], [0, 1000 / 3, 1000]):
        scene = studio([0, 0, 1], fov=10, material__absorption=absorption)
        frame = vf.Frame(vf.Particles(np.zeros((0, 3)), spacing=0.025), scene)
        frame.whitewater = vf.Particles(points, 0 * points, attributes=named)
        colors.append(vf.render(frame, "screen", size=(32, 32)).color[16, 16])
    # The mean of exp(-a s) over paths s with an exponential mean of 3 mm is 1 / (1 + 0.003 a).
    assert (colors[1] / colors[0]).tolist() == pytest.approx([1, 1 / 2, 1 / 4], abs=0.02)

"""Pictures that must agree, since what differs between their scenes should not show."""

from unittest import mock

import numpy as np
import torch

import volfluid as vf
from tests.shapes import block, studio
from volfluid.renderers.integrators.path import passes


def test_a_dim_scene_that_is_exposed_for_longer_gets_the_same_edge_rays():
    points = block(20, 20, 20, spacing=0.02) - 0.2
    drop = vf.Particles(points[np.linalg.norm(points, axis=1) < 0.2], spacing=0.02)

    def exposed(stops):
        around = {"sky": [2**-stops] * 3, "floor": {"height": -0.3, "tile": 0.1}}
        around["sun"] = {"intensity": 3 * 2**-stops}
        scene = studio([0, 0.5, 1], environment=around, render={"exposure": stops})
        return vf.render(vf.Frame(drop, scene), "raymarch", size=(64, 64)).color * 2**stops

    assert torch.allclose(exposed(6), exposed(0), atol=1e-3)


def test_a_bead_of_metal_does_not_darken_the_rim_of_a_wide_pool():
    pool = vf.Particles(block(100, 3, 100, spacing=0.02) - [1, 0, 1], spacing=0.02)
    floor = {"height": 0, "colors": [[0.5] * 3], "contrast": 0}
    around = {"sky": [0, 0, 0], "floor": floor, "sun": {"direction": [0.1, 1, 0.3]}}

    def across(material):
        bead = {"sphere": {"center": [0, 0.02, 0.5], "radius": 0.02}, "material": material}
        scene = studio([0.9, 1, 0.001], [0.9, 0, 0], fov=10, solid=[bead], environment=around)
        return vf.render(vf.Frame(pool, scene), "raymarch", size=(80, 80)).color[40]

    assert torch.allclose(across("metal"), across("diffuse"), rtol=0.02)


def test_pathtrace_finds_liquid_behind_panes_whatever_the_bounces():
    panes = [
        {"box": {"min": [-1, -1, z], "max": [1, 1, z + 0.05]}, "material": "glass"}
        for z in (0.4, 0.6)
    ]
    water = vf.Particles(block(10, 10, 10, spacing=0.02) - 0.1, spacing=0.02)
    scene = studio([0, 0, 2], fov=2, solid=panes, render={"samples": 8, "noise": 0, "bounces": 1})
    assert vf.render(vf.Frame(water, scene), "pathtrace", size=(4, 4)).mask.min() == 1


def test_no_two_seeds_share_their_photons(monkeypatch):
    spy = mock.Mock(wraps=passes.random_caustics)
    monkeypatch.setattr(passes, "random_caustics", spy)
    water = vf.Particles(block(4, 4, 4, spacing=0.02), spacing=0.02)
    for seed in (0, 1, 256, 9984, 10_000):
        scene = studio([0, 0, 1], render={"samples": 32, "noise": 0, "seed": seed})
        vf.render(vf.Frame(water, scene), "pathtrace", size=(4, 4))
    photon_seeds = [call.args[-1] for call in spy.call_args_list]
    assert len(set(photon_seeds)) == len(photon_seeds) >= 20

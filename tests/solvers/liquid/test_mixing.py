"""Liquids that mix, and shapes that melt."""

import math

import numpy as np
import pytest
import trimesh

import volfluid as vf
from tests.shapes import block
from tests.solvers.liquid.scenes import TANK, each_family, each_solver, run


@each_solver
def test_mixing_conserves_the_dye(solver):
    column = {"box": {"max": [0.12, 0.2, 0.1]}, "material": "wine"}
    jet = {"position": [0.3, 0.2, 0.05], "radius": 0.03, "stop": 0.1, "material": "milk"}
    fluid = {"diffusivity": 2e-3}
    frames = run(solver, 0.5, tank=TANK, liquid=[column], emitter=[jet], fluid=fluid)
    wine, milk = (frames[-1].particles.attributes[f"share_{index}"] for index in range(2))
    assert float(wine.sum()) == pytest.approx(300, rel=1e-5)
    assert float(milk.sum()) == pytest.approx(len(milk) - 300, rel=1e-5)
    assert 0 <= milk.min() <= milk.max() <= 1
    assert milk.square().sum() < 0.7 * milk.sum()


@each_family
def test_dye_diffuses_by_ficks_law(solver):
    # A share of 1/2 + cos(k x) / 2 fades as exp(-D k² t). Walls cut 5 % off the particles' sums.
    x = block(16, 12, 12, spacing=0.02)
    wave, tank = np.cos(math.pi * x[:, 0] / 0.32), {"max": [0.32, 0.24, 0.24]}
    start = vf.Particles(x, spacing=0.02, attributes={"share_0": (1 + wave) / 2})
    fluid, dyed = {"gravity": [0, 0, 0], "diffusivity": 0.005}, {"box": tank, "material": "wine"}
    last = run(solver, 1.0, initial=start, tank=tank, liquid=[dyed], fluid=fluid)[-1].particles
    left = (2 * last.attributes["share_0"].numpy() - 1) @ wave / (wave @ wave)
    assert -math.log(left) == pytest.approx(0.005 * (math.pi / 0.32) ** 2, rel=0.07)


@each_family
def test_melting_releases_the_whole_volume(solver):
    keys = {"dissolve.duration": 0.4, "time.duration": 0.6}
    scene = vf.load_scene("melt", keys | {"fluid.solver": solver, "fluid.spacing": 0.02})
    counts = [len(frame.particles) for frame in vf.simulate(scene)]
    assert counts == sorted(counts)
    assert counts[0] == 0 < counts[9] < counts[-1]
    assert counts[-1] * 0.02**3 == pytest.approx(
        trimesh.load_mesh(scene.dissolve.mesh.path).volume / 8, rel=0.05
    )

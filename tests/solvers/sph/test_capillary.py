"""Surface tension as an attraction of particles. Lengths are in spacings."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

import volfluid as vf
from benchmarks.validation.capillary import CELL, box, in_cells, metres, scene
from benchmarks.validation.resolution import particles_at

ROOM = box((-40, 0, -40), (40, 40, 40))


@pytest.mark.parametrize("solver", ["dfsph", "wcsph"])
def test_stray_particles_neither_merge_nor_hop_on_the_floor(solver):
    pair = [[-20, 6, 0], [-19, 6, 0]]
    triple = [[20, 6, 0], [21, 6, 0], [20, 6, 1]]
    start = particles_at(solver, CELL, np.array(pair + triple))
    frames = list(vf.simulate(scene(solver, 40, 10, gravity=(0, -0.14, 0), tank=ROOM), start))
    assert min(pdist(in_cells(frame)).min() for frame in frames) > 0.5
    assert max(in_cells(frame)[:, 1].max() for frame in frames[-4:]) < 1


@pytest.mark.kernels
def test_wetting_matches_its_twin():
    solids = [
        {"sphere": {"center": metres(5, 3, 0), "radius": 3 * CELL}, "density": 800},
        {"box": box((-9, 0, -9), (-4, 9, 9)), "contact_angle": 140},
    ]
    tables = {
        "tank": ROOM | {"contact_angle": 40},
        "liquid": [{"box": box((-4, 0, -3), (2, 5, 3))}],
    }
    ours, twin = (
        list(vf.simulate(scene("dfsph", 1, 1, solid=solids, **tables), backend=backend))[-1]
        for backend in ("compiled", "torch")
    )
    tolerance = {"atol": 2e-3 * CELL, "rtol": 0}  # float32 rounding, over a few steps
    torch.testing.assert_close(ours.particles.positions, twin.particles.positions, **tolerance)
    assert ours.poses[0, :3, 3] == pytest.approx(twin.poses[0, :3, 3], abs=tolerance["atol"])

"""Mixing and melting on the FLIP solver's grid."""

import math

import numpy as np
import pytest

import volfluid as vf
from benchmarks.validation.frames import positions
from tests.solvers.liquid.scenes import run

SPACING = 0.01
STILL = {"gravity": [0, 0, 0], "diffusivity": 1e-3}


def dyed(points, share, tank, **tables):
    """Return the share of a dye after a second."""
    start = vf.Particles(points, spacing=SPACING, attributes={"share_0": share})
    liquid = [{"box": tank, "material": "wine"}]
    frames = run(
        "flip", 1.0, SPACING, initial=start, tank=tank, liquid=liquid, fluid=STILL, **tables
    )
    return frames[-1].particles.attributes["share_0"].numpy()


@pytest.mark.kernels
def test_dye_diffuses_by_ficks_law_among_uneven_particles():
    """The bound is that of the test with a lattice, whose variance is an eighth greater."""
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, (24 * 8 * 8, 3))
    points = (np.indices((24, 8, 8)).reshape(3, -1).T + 0.5 + jitter) * SPACING
    wave = np.cos(math.pi * points[:, 0] / 0.24)
    share = dyed(points, (1 + wave) / 2, {"max": [0.24, 0.08, 0.08]})
    left = (2 * share - 1) @ wave / (wave @ wave)
    assert -math.log(left) == pytest.approx(1e-3 * (math.pi / 0.24) ** 2, rel=0.07)


@pytest.mark.parametrize("place", [0.08, 0.09])
def test_dye_does_not_pass_a_thin_wall(place):
    """The wall lies between cells, or through their centres."""
    points = (np.indices((16, 6, 6)).reshape(3, -1).T + 0.5) * SPACING
    is_dyed = points[:, 0] < place
    wall = {"box": {"min": [place - 0.001, -1, -1], "max": [place + 0.001, 1, 1]}}
    share = dyed(points, 1.0 * is_dyed, {"max": [0.16, 0.06, 0.06]}, solid=[wall])
    assert share == pytest.approx(1.0 * is_dyed, abs=1e-6)


@pytest.mark.parametrize("duration", [pytest.param(0.1, marks=pytest.mark.kernels), 1.0])
def test_a_block_that_has_not_melted_yet_holds_back_a_pool(duration):
    """It is a dam across the tank. Its front starts long after the run has ended."""
    tank = {"max": [0.3, 0.2, 0.04]}
    dam = {"box": {"min": [0.11, 0, 0], "max": [0.17, 0.16, 0.04]}, "into": "liquid", "start": 9}
    pool = {"box": {"max": [0.11, 0.1, 0.04]}}
    first, *_, last = run("flip", duration, SPACING, tank=tank, dissolve=dam, liquid=[pool])
    assert positions(last)[:, 0].max() < 0.11 + SPACING
    # A layer of particles in the dam would lower the pool by a tenth.
    assert positions(last)[:, 1].mean() == pytest.approx(positions(first)[:, 1].mean(), rel=0.05)

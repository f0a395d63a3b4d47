"""What the liquid does to free solids: momentum, drag, buoyancy and added mass."""

import numpy as np
import pytest
import torch

import volfluid as vf
from benchmarks.validation import bodies
from tests.shapes import block
from tests.solvers.sph.test_flows import run
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.resolving.boundaries import resolve_boundaries
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.sph.coupling import list_solid_pairs
from volfluid.solvers.walls.compiled import CompiledWalls
from volfluid.solvers.walls.reference import Walls, wall_profile

SPACING = 0.02
both_solvers = pytest.mark.parametrize("solver", ["dfsph", "wcsph"])


def plate(low, high, **keys):
    """Return a free solid from the height `low` to `high`, wider than the liquid."""
    return {"box": {"min": [-0.2, low, -0.2], "max": [0.2, high, 0.2]}, "density": 200} | keys


def momenta(solids, solver, duration=0.1, fluid=None, **tables):
    """Return the final (3,) momentum of each weightless solid and of the liquid, in kg m/s."""
    fluid = {"gravity": [0, 0, 0], "solver": solver} | (fluid or {})
    *_, before, last = run(duration, fps=2000, solid=solids, fluid=fluid, **tables)
    velocities = (last.poses[:, :3, 3] - before.poses[:, :3, 3]) * 2000
    masses = [solid["density"] * bodies.volume_of(solid["box"]) for solid in solids]
    of_liquid = 1000 * SPACING**3 * last.particles.velocities.sum(0).numpy()
    return np.vstack([velocities * np.array(masses)[:, None], of_liquid])


@both_solvers
@pytest.mark.parametrize("layers", [1, 3])
def test_liquid_between_two_solids_passes_momentum_on(solver, layers):
    gap = layers * SPACING
    solids = [plate(-0.06, 0, velocity=[0, 0.5, 0]), plate(gap, gap + 0.06)]
    liquid = {"box": {"min": [-0.1, 0, -0.1], "max": [0.1, gap, 0.1]}}
    found = momenta(solids, solver, liquid=[liquid])[:, 1]
    given = 200 * 0.4 * 0.4 * 0.06 * 0.5
    # Frames blend the particles' velocities over a step, and not the solids'.
    assert found.sum() == pytest.approx(given, rel=0.01)
    assert found[1] > 0.1 * given  # the liquid also squirts out of the gap


@both_solvers
def test_spray_pushes_the_solid_that_it_strikes(solver):
    # Lone particles never have any pressure. They stick in the end, so all moves at one speed.
    positions = 3 * block(5, 1, 5, spacing=SPACING) - [0.15, 0, 0.15]
    spray = vf.Particles(positions, np.tile([0, -1.0, 0], (25, 1)), spacing=SPACING)
    of_plate, of_spray = momenta([plate(-0.06, 0)], solver, initial=spray)[:, 1]
    spray_mass, plate_mass = 25 * 1000 * SPACING**3, 200 * 0.4 * 0.4 * 0.06
    speed = spray_mass / (spray_mass + plate_mass)
    assert [of_plate / plate_mass, of_spray / spray_mass] == pytest.approx([-speed] * 2, rel=0.02)


FILM = {
    "liquid": [{"box": {"min": [-0.1, 0, -0.1], "max": [0.1, 0.02, 0.1]}, "velocity": [0.3, 0, 0]}],
    "fluid": {"viscosity": 1e-3},
}


@both_solvers
def test_a_floors_drag_does_not_move_a_solid_that_slips(solver):
    tank = {"min": [-1, 0, -1], "max": [1, 1, 1], "slip": False}
    of_plate, of_film = momenta([plate(0.02, 0.08)], solver, tank=tank, **FILM)[:, 0]
    lost = 1000 * 0.2 * 0.02 * 0.2 * 0.3 - of_film
    assert lost > 0.05 * of_film
    assert abs(of_plate) < 0.01 * lost


@both_solvers
@pytest.mark.parametrize("density", [200, 5])
def test_a_solid_with_no_slip_gains_what_the_liquid_loses(solver, density):
    sticky = plate(0.02, 0.08, slip=False, density=density)
    of_plate, of_film = momenta([sticky], solver, **FILM)[:, 0]
    lost = 1000 * 0.2 * 0.02 * 0.2 * 0.3 - of_film
    assert lost > 0.01 * of_film
    assert of_plate == pytest.approx(lost, rel=0.05)


@pytest.mark.kernels
def test_pairs_match_their_twin_and_add_up_to_the_contact():
    balls = [
        {"sphere": {"center": center, "radius": 2}, "density": 500, "slip": False}
        for center in ([3, 3, 5], [7.5, 3, 5], [5.2, 7, 5])
    ]
    boundaries = resolve_boundaries(vf.load_scene(None, {"solid": balls}))
    obstacles = Obstacles.of(boundaries, 1.0, np.zeros(3))
    x = torch.tensor(block(20, 20, 20, jitter=0.2)).float() / 2
    x = x[obstacles.clearance(x) > 0.3]
    profile = wall_profile(Smoothing.CUBIC)

    def pairs_of(walls):
        contact = walls.contact(obstacles, x, profile)
        count = int(contact.moving_count.sum())
        return list_solid_pairs(walls, obstacles, x, profile, contact, count)

    ours = pairs_of(CompiledWalls(obstacles, x.device))
    torch.testing.assert_close(ours, pairs_of(Walls()), atol=2e-3, rtol=1e-3)
    whole = ours.of_all_walls
    assert whole.moving_count.max() == 3
    for part, total in ((ours.contact.gradient, whole.gradient), (ours.contact.drag, whole.drag)):
        torch.testing.assert_close(torch.zeros_like(total).index_add(0, ours.rows, part), total)


@pytest.mark.slow
@pytest.mark.parametrize("density", [1100, 900])
def test_a_ball_sinks_and_rises_with_its_added_mass(density):
    # The theory leaves out the tank's walls and the wake, which both slow the ball.
    assert bodies.ball("dfsph", density).figures["ratio"] == pytest.approx(1, abs=0.25)


@pytest.mark.slow
def test_a_ball_as_dense_as_the_liquid_stays_put():
    # An error of 1 % in its buoyancy would move it by 2.5 to 5 mm, with its shell or without.
    assert abs(bodies.ball("dfsph", 1000).figures["rise, mm"]) < 2.5

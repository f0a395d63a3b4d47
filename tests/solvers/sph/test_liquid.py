"""What is particular to SPH: its twins in plain torch, its gradients, and WCSPH's limits."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.shapes import block
from tests.solvers.liquid.scenes import SHALLOW, WIDE_TANK, run, scene
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.resolving import resolve_boundaries, resolve_simulation
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.control import Schedule
from volfluid.solvers.registry import make_simulator
from volfluid.solvers.sph.coupling import list_solid_pairs
from volfluid.solvers.walls.compiled import CompiledWalls
from volfluid.solvers.walls.reference import Walls, wall_profile

CPU = torch.device("cpu")


@pytest.mark.kernels
@pytest.mark.parametrize("solver", ["dfsph", "wcsph"])
def test_backends_agree(solver):
    tables = {
        "tank": WIDE_TANK,
        "liquid": [SHALLOW | {"velocity": [0.1, 0, 0]}],  # at rest, it would settle for long first
        "fluid": {"surface_tension": 0.5},
    }
    tables["solid"] = [{"sphere": {"center": [0.2, 0.05, 0.1], "radius": 0.05}, "density": 400}]
    ours, twin = (
        run(solver, 0.01, fps=200, backend=backend, **tables)[-1].particles.positions
        for backend in ("compiled", "torch")
    )
    assert (ours - twin).abs().max() < 1e-3 * 0.02  # float32 rounding, over a few steps


@pytest.mark.kernels
def test_walls_match_their_twin(tmp_path):
    trimesh.creation.icosphere(1, 0.06).export(tmp_path / "ball.ply")
    solids = [
        {
            "box": {"min": [0.05, 0, 0.05], "max": [0.15, 0.1, 0.15]},
            "rotation": [10, 20, 30],
            "density": 1,
        },
        {"mesh": {"path": str(tmp_path / "ball.ply"), "position": [0.3, 0.1, 0.1]}, "slip": False},
    ]
    boundaries = resolve_boundaries(vf.load_scene(None, {"tank": WIDE_TANK, "solid": solids}))
    obstacles = Obstacles.of(boundaries, 0.02, np.zeros(3))
    x = torch.tensor(block(20, 10, 10, jitter=0.2)).float()
    x = x[obstacles.clearance(x) > 0.3]
    v, profile = 2 * (x * 7).sin(), wall_profile(Smoothing.CUBIC)
    ours, twin = (
        (*w.contact(obstacles, x, profile), *w.move(obstacles, obstacles, x, v, 0.3, 0.5))
        for w in (CompiledWalls(obstacles, CPU), Walls())
    )
    torch.testing.assert_close(ours, twin, atol=2e-3, rtol=1e-3)


def test_wcsph_limits_and_restitution():
    falling = run(
        "wcsph", 0.5, fps=30, liquid=[SHALLOW], fluid={"max_speed": 1.0, "max_acceleration": 5.0}
    )
    assert [falling[k].particles.velocities[:, 1].mean() for k in (3, 15)] == pytest.approx(
        [-0.5, -1.0], abs=0.02
    )
    lone = vf.Particles([[0.2, 0.1, 0.1]], [[0, -1.0, 0]], spacing=0.02)
    bounced = run(
        "wcsph",
        0.2,
        initial=lone,
        tank=WIDE_TANK | {"restitution": 0.5},
        fluid={"gravity": [0, 0, 0]},
    )
    assert bounced[-1].particles.velocities[0, 1] == pytest.approx(0.5, abs=0.01)


def test_gradients_pass_through_wcsph_and_the_splat():
    keys = {
        "tank": WIDE_TANK,
        "fluid": {"solver": "wcsph", "spacing": 0.02},
        "time": {"duration": 0.002, "fps": 500},
    }
    brief = vf.load_scene(None, keys)
    start = torch.tensor(block(3, 3, 3, spacing=0.0199, jitter=0.02) + 0.001)

    def loss(x, v):
        *_, last = vf.simulate(brief, vf.Particles(x, v, spacing=0.02), backend="torch")
        return last.particles.positions, last.volume.dense().square().sum()

    inputs = start.requires_grad_(), (0.1 * (200 * start.detach()).sin()).requires_grad_()
    assert torch.autograd.gradcheck(loss, inputs, eps=1e-8, atol=1e-4, rtol=1e-3, fast_mode=True)


def test_wcsph_keeps_its_speed_limit_in_thick_liquid():
    cube = {"box": {"max": [0.01, 0.01, 0.01]}}
    limited = {"viscosity": 5, "max_speed": 0.1}
    last = run("wcsph", 0.05, 0.00125, fps=20, liquid=[cube], fluid=limited)[-1]
    assert last.particles.velocities[:, 1].numpy() == pytest.approx(-0.1, rel=1e-4)


def test_a_runaway_does_not_hide_the_compression():
    # A block is squeezed by 3 % along each axis, which adds 9.6 % to its density below its outer
    # layer. One particle is 40 times too fast, so the step undoes only a twentieth of that.
    start = vf.Particles(block(12, 12, 12, spacing=0.02), spacing=0.02)
    weightless = scene("dfsph", 1, fps=2, tank={"max": [1, 1, 1]}, fluid={"gravity": [0, 0, 0]})
    settings = resolve_simulation(weightless)
    simulator = make_simulator(settings, CPU, "compiled", start)
    first = simulator.start()[0].last_step.end

    positions = first.particles.positions * 0.97 + 1
    velocities = torch.zeros_like(positions)
    positions[-1] += 10
    velocities[-1, 0] = 40 * first.speeds.reference
    state = replace(first.with_particles(positions=positions, velocities=velocities), time=0.1)
    step = simulator._stepper.step(state, Schedule(end=1.0, frame=1))

    inner_share = (10 / 12) ** 3
    assert step.stats.density_error == pytest.approx(0.096 * inner_share, rel=0.15)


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

"""Steady motion changes nothing: liquid that travels with its container behaves as at rest.

The oracle is Galilean invariance, and so the same scene at rest. Speeds are RMS values against the
container, over √(gH).
"""

import math

import numpy as np
import pytest
import torch

import volfluid as vf
from benchmarks.validation.resolution import lattice, particles_at, spacing_for
from tests.solvers.liquid.scenes import (
    assert_same,
    each_family,
    each_solver,
    for_each_family,
    open_box,
    stored,
)
from volfluid.resolving import resolve_simulation
from volfluid.solvers.registry import make_simulator
from volfluid.solvers.simulator import RunningSimulation

CELL, WIDTH, DEPTH, HEIGHT = 0.007, 0.056, 0.049, 0.1
WAVE_SPEED = math.sqrt(9.81 * DEPTH)
REST = (0, 0, 0)
ROOM = {"min": [-1, 0, -1], "max": [50, 1, 1]}
RAFT = {"box": {"min": [0.007, 0.035, 0.014], "max": [0.042, 0.063, 0.042]}, "density": 500}


@pytest.fixture(scope="module")
def cup(tmp_path_factory):
    return open_box(tmp_path_factory.mktemp("travel"), [0, 0, 0], [WIDTH, HEIGHT, WIDTH])


def steady(velocity, until=100.0):
    return {
        "keyframes": [{"time": 0}, {"time": until, "translation": [until * v for v in velocity]}]
    }


def drink(velocity, solver, duration=0.1):
    return {
        "time": {"duration": duration, "fps": 5 / duration},
        "fluid": {"spacing": spacing_for(solver, CELL), "solver": solver},
        "liquid": [{"box": {"max": [WIDTH, DEPTH, WIDTH]}, "velocity": list(velocity)}],
    }


def in_tank(velocity, **tank):
    return {"tank": {"max": [WIDTH, HEIGHT, WIDTH]} | steady(velocity) | tank}


def run(tables, initial=None):
    return list(vf.simulate(vf.load_scene(None, tables), initial))


def stirring(frames, velocity):
    relative = [frame.particles.velocities.numpy() - velocity for frame in frames]
    return np.array([math.sqrt((v**2).sum(1).mean()) for v in relative]) / WAVE_SPEED


def steps(frames):
    return sum(frame.health.steps for frame in frames)


def assert_as_at_rest(tables_at, velocity, initial_at=lambda _: None, speed=2e-4, way=0.05):
    """Only rounding differs, which so short a run amplifies to far less than these bounds."""
    moving, still = (run(tables_at(v), initial_at(v)) for v in (velocity, REST))
    assert stirring(moving, velocity) == pytest.approx(stirring(still, REST), rel=0.05, abs=speed)
    assert steps(moving) == pytest.approx(steps(still), abs=1)
    carried = moving[-1].particles.positions.numpy() - moving[-1].time * np.array(velocity)
    assert carried == pytest.approx(still[-1].particles.positions.numpy(), abs=way * CELL)


@each_solver
@pytest.mark.parametrize("velocity", [(7, 0, 0), (0.6, 0.8, 0), (0, -30, 1)], ids=str)
def test_a_tank_travels_as_at_rest(solver, velocity):
    assert_as_at_rest(lambda v: drink(v, solver) | in_tank(v, slip=False), velocity)


@each_solver
@pytest.mark.parametrize(
    ("velocity", "room"),
    [((7, 0, 0), {"tank": ROOM}), ((0, -30, 1), {})],
    ids=["in a tank", "none"],
)
def test_a_cup_travels_as_at_rest(solver, velocity, room, cup):
    def tables_at(v):
        return drink(v, solver) | room | {"solid": [cup | steady(v) | {"slip": False}]}

    assert_as_at_rest(tables_at, velocity)


@each_family
def test_a_cup_of_five_boxes_travels_as_at_rest(solver):
    low, high = np.array([[0, 0, 0], [WIDTH, HEIGHT, WIDTH]])
    walls = []
    for axis, side in [(0, 0), (0, 1), (1, 0), (2, 0), (2, 1)]:
        bounds = np.stack([low - 0.02, high + 0.02])
        bounds[1 - side, axis] = (low, high)[side][axis]
        walls.append({"box": {"min": bounds[0].tolist(), "max": bounds[1].tolist()}})
    assert_as_at_rest(
        lambda v: drink(v, solver) | {"solid": [one | steady(v) for one in walls]}, (0, 0, 7)
    )


@pytest.mark.parametrize("container", ["tank", "cup"])
@pytest.mark.parametrize("is_thrown", [False, True])
@each_family
def test_a_raft_travels_along(solver, container, is_thrown, cup):
    def tables_at(v):
        raft = RAFT | {"velocity": list(v)} if is_thrown else RAFT
        if container == "tank":
            return drink(v, solver) | in_tank(v) | {"solid": [raft]}
        return drink(v, solver) | {"solid": [raft, cup | steady(v)]}

    # Between the raft and a cup, the FLIP solver amplifies rounding to a tenth of a cell in a few
    # steps. A grid that did not travel along would stir the drink at 0.06.
    amplifies = (solver, container) == ("flip", "cup")
    bounds = {"speed": 0.01, "way": 0.25} if amplifies else {}
    assert_as_at_rest(tables_at, (7, 0, 0), **bounds)


@pytest.mark.parametrize("container", ["tank", "cup"])
@each_family
def test_given_particles_travel_as_at_rest(solver, container, cup):
    points = lattice(solver, 7, 7, 7) + 0.5

    def tables_at(v):
        holder = in_tank(v) if container == "tank" else {"solid": [cup | steady(v)]}
        return drink(v, solver, duration=0.05) | holder | {"liquid": []}

    if solver == "flip":
        # The block drops and splashes, and rounding then decides which of the grid's cells count as
        # liquid. So this solver is given the particles of a drink that rests.
        drink_at_rest = tables_at(REST) | {"liquid": drink(REST, solver)["liquid"]}
        first = next(vf.simulate(vf.load_scene(None, drink_at_rest)))
        points = first.particles.positions.numpy() / CELL

    def initial_at(v):
        return particles_at(solver, CELL, points, v)

    assert_as_at_rest(tables_at, (7, 0, 0), initial_at)


@each_solver
def test_liquid_that_spins_with_a_full_tank_turns_rigidly(solver):
    # The corners move at 0.25 m/s. A tenth of that is allowed for the lattice's giving way.
    spin = np.array([0, 2 * math.pi, 0])
    turning = [{"time": 0}, {"time": 10, "rotation": [0, 3600, 0]}]
    tables = drink(REST, solver) | {
        "tank": {"max": [WIDTH] * 3, "keyframes": turning},
        "liquid": [],
    }
    tables["fluid"]["gravity"] = [0, 0, 0]
    points = lattice(solver, 8, 8, 8)
    start = particles_at(solver, CELL, points, np.cross(spin, points * CELL - WIDTH / 2))
    for frame in run(tables, start):
        rigid = np.cross(spin, frame.particles.positions.numpy() - WIDTH / 2)
        assert np.abs(frame.particles.velocities.numpy() - rigid).max() < 0.025


@pytest.mark.parametrize("container", ["tank", "cup"])
@each_family
def test_a_travelling_drink_does_not_foam(solver, container, cup):
    velocity = (7, 0, 0)
    holder = in_tank(velocity) if container == "tank" else {"solid": [cup | steady(velocity)]}
    frames = run(drink(velocity, solver) | holder | {"whitewater": {"enabled": True}})
    assert not any(len(frame.whitewater) for frame in frames)


@each_family
def test_a_splash_foams_in_a_travelling_tank_as_at_rest(solver):
    def foam_at(velocity):
        column = {"box": {"max": [0.05, 0.15, 0.035]}, "velocity": list(velocity)}
        tables = drink(velocity, solver, duration=0.3) | in_tank(velocity, max=[0.2, 0.3, 0.035])
        last = run(tables | {"liquid": [column], "whitewater": {"enabled": True}})[-1]
        return last.whitewater.positions.numpy() - last.time * np.array(velocity)

    # A splash amplifies rounding, so only the amount and the middle are compared.
    moving, still = foam_at((7, 0, 0)), foam_at(REST)
    assert len(still) > 30
    assert len(moving) == pytest.approx(len(still), rel=0.3)
    assert moving.mean(0) == pytest.approx(still.mean(0), abs=3 * CELL)


@each_family
def test_a_cup_that_slides_over_a_rough_floor_is_calm(solver, cup):
    """The floor is within the liquid's reach, so the steps are as short as the speed makes them."""
    velocity = (7, 0, 0)
    tables = drink(velocity, solver) | {
        "tank": ROOM | {"slip": False},
        "solid": [cup | steady(velocity)],
    }
    # At rest on that floor, DFSPH has 0.003 and the FLIP solver 0.006. Drag would add to that.
    assert stirring(run(tables), velocity).max() < (0.008 if solver == "flip" else 0.005)


@pytest.mark.parametrize(("solver", "backend"), [*for_each_family("compiled"), ("dfsph", "torch")])
@pytest.mark.parametrize("ground", ["tank", "table"])
def test_a_rough_floor_does_not_drag_honey_through_a_cups_bottom(solver, ground, backend, cup):
    velocity = (1, 0, 0)
    tables = drink(velocity, solver, duration=0.02) | {
        "solid": [cup | steady(velocity) | {"slip": False}]
    }
    tables["fluid"]["viscosity"] = 0.05
    tables["liquid"] = []
    if ground == "tank":
        tables["tank"] = ROOM | {"slip": False}
    else:
        tables["solid"].append({"box": {"min": [-1, -1, -1], "max": [1, 0, 1]}, "slip": False})
    points = lattice(solver, 7, 3, 7) + np.array([0.5, 0.15 * spacing_for(solver), 0.5])
    start = particles_at(solver, CELL, points, velocity)

    last = list(vf.simulate(vf.load_scene(None, tables), start, backend=backend))[-1]
    # The block slumps alike along x and z, and only a drag would tell the two apart.
    along, _, across = last.particles.velocities.mean(0).tolist()
    assert along - across == pytest.approx(1, abs=1e-3)


@each_family
def test_a_drop_on_the_floor_slows_beside_a_travelling_cup_as_it_does_alone(solver, cup):
    velocity = (0.3, 0, 0)
    drop = {"box": {"min": [0, 0, 0.2], "max": [0.042, 0.021, 0.242]}, "velocity": list(velocity)}
    tables = drink(velocity, solver, duration=0.2) | {"tank": ROOM}
    tables["fluid"] |= {"surface_tension": 0.072, "gravity": [0, -0.1, 0]}
    beside = {"liquid": [*tables["liquid"], drop], "solid": [cup | steady(velocity)]}
    in_drop = len(lattice(solver, 6, 3, 6))
    losses = [
        0.3 - float(run(tables | more)[-1].particles.velocities[-in_drop:, 0].mean())
        for more in (beside, {"liquid": [drop]})
    ]
    assert losses[1] > 0.003
    assert losses[0] == pytest.approx(losses[1], rel=0.2)  # their steps differ in length


@each_family
def test_a_cup_is_calm_half_a_kilometre_away(solver, cup):
    """There, float32 would round a position by a hundredth of a spacing."""
    velocity = (1000, 0, 0)
    frames = run(drink(velocity, solver, duration=0.5) | {"solid": [cup | steady(velocity)]})
    assert stirring(frames, velocity).max() < 0.005
    middle = float(frames[-1].particles.positions[:, 0].mean())
    assert middle == pytest.approx(500 + WIDTH / 2, abs=0.1 * CELL)


@each_solver
def test_a_tank_that_stops_dead_compresses_its_liquid_no_more_than_any_flow(solver):
    # WCSPH's stiffness must have risen by then. A flow gives it 1.6 %, and a water hammer more.
    velocity = (3, 0, 0)
    tables = drink(velocity, solver, 0.15) | in_tank(velocity, **steady(velocity, until=0.125))
    frames = run(tables)
    assert stirring(frames[:5], velocity).max() < 0.03
    # The FLIP solver's particles cross four cells in a step, and crowd where the jets meet the
    # walls, until later steps shift them apart. With one long step into the stop it has 0.22.
    assert frames[-1].health.density_error < (0.15 if solver == "flip" else 0.05)
    assert float(frames[-1].particles.velocities[:, 0].mean()) < 1.5


@each_family
def test_a_cups_liquid_does_not_leap_over_a_drain(solver, cup):
    # A step of the cup at rest would carry it by 18 cells or more, and the drain is 2 thick.
    velocity = (30, 0, 0)
    drain = {"box": {"min": [1, -1, -1], "max": [1 + 2 * CELL, 1, 1]}}
    frames = run(
        drink(velocity, solver, duration=0.05)
        | {"solid": [cup | steady(velocity)], "drain": [drain]}
    )
    full = len(lattice(solver, 8, 7, 8))
    assert [len(frame.particles) for frame in frames] == [full] * 4 + [0, 0]


@each_family
def test_a_probe_and_a_nozzle_stay_in_place_when_the_origin_moves(solver, cup):
    velocity = (30, 0, 0)
    gauge = {"name": "level", "kind": "height", "position": [3 + WIDTH / 2, 0, WIDTH / 2]}
    jet = {"position": [3, 0.5, 0], "radius": 0.01, "speed": 1, "start": 0.1}
    tables = {"solid": [cup | steady(velocity)], "probe": [gauge], "emitter": [jet]}
    frames = run(drink(velocity, solver, duration=0.125) | tables)

    times, levels = (np.concatenate([f.probes[name] for f in frames]) for name in ("time", "level"))
    assert np.interp(0.1, times, levels) == pytest.approx(DEPTH, abs=CELL)
    assert np.interp(0.09, times, levels) == 0
    emitted = frames[-1].particles.positions[len(frames[0].particles) :]
    assert emitted.mean(0).tolist() == pytest.approx([3, 0.487, 0], abs=CELL)


@each_family
def test_a_far_journey_resumes_with_the_same_bytes(solver, cup):
    velocity = (70, 1, 0)
    post = {"sphere": {"center": [0.1, 3, 0.1], "radius": 0.03}}
    tables = drink(velocity, solver) | {"solid": [RAFT, cup | steady(velocity), post]}

    def simulation():
        settings = resolve_simulation(vf.load_scene(None, tables))
        return RunningSimulation(make_simulator(settings, torch.device("cpu"), "compiled"))

    whole, resumed = simulation(), simulation()
    for _ in range(2):
        whole.advance()
    assert whole.state.last_step.restart.offset.any()
    resumed.resume(stored(whole.checkpoint()))
    for _ in range(2):
        whole.advance()
        resumed.advance()
    assert_same(stored(resumed.checkpoint()), stored(whole.checkpoint()))

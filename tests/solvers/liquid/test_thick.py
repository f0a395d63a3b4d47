"""Thick liquid: it moves as Stokes flow says, and the less the thicker it is."""

import math

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import volfluid as vf
from benchmarks.validation import liquid, thick
from benchmarks.validation.frames import positions, velocities
from benchmarks.validation.resolution import lattice, particles_at, spacing_for
from benchmarks.validation.thick import simulate
from tests.solvers.liquid.scenes import G, each_family, each_solver, fine_run, for_each_family

CELL = 0.00125
HEIGHT = 0.01
CUBE = {"box": {"min": [-0.005, 0, -0.005], "max": [0.005, HEIGHT, 0.005]}}
TANK = {"min": [-0.05, 0, -0.05], "max": [0.05, 0.04, 0.05]}
NO_SLIP = TANK | {"slip": False}
DEEP = TANK | {"min": [-0.05, -0.01, -0.05]}
TABLE = {"box": {"min": [-0.02, -0.01, -0.02], "max": [0.02, 0, 0.02]}, "slip": False}


def fluid(solver, viscosity, cell=CELL, **more):
    return thick.fluid_table(solver, cell, viscosity) | more


def distortion(before, after):
    """Return the most that any two particles' distance has changed, in cells."""
    return np.abs(pdist(positions(after)) - pdist(positions(before))).max() / CELL


def travel(before, after):
    """Return how far the centre of mass has moved, in cells."""
    return (positions(after) - positions(before)).mean(0) / CELL


def pieces(frame, cell):
    tree = KDTree(positions(frame))
    return connected_components(tree.sparse_distance_matrix(tree, 1.5 * cell))[0]


@pytest.mark.parametrize(
    ("solver", "viscosity"), [*for_each_family(5, 500, 50_000), ("wcsph", 500)]
)
def test_a_cube_keeps_its_width(solver, viscosity):
    """Its weight strains it by g H t / 3ν at most, which is 0.3 % at the lowest viscosity."""
    assert thick.standing_cube(solver, viscosity).figures["change of width"] < 0.003


@each_family
def test_the_thicker_a_cube_is_the_slower_it_sinks(solver):
    viscosities = np.array([0.5, 5, 50, 500, 5000, 5e4, 1e10, 1e300])
    runs = (simulate(fluid(solver, nu), 0.05, tank=NO_SLIP, liquid=[CUBE]) for nu in viscosities)
    speeds = np.array([-velocities(last)[:, 1].mean() for _, last in runs])
    assert (np.diff(speeds) <= 0).all()
    # Stokes flow is linear. From about 7,000 m²/s on, SPH's viscosity is capped.
    assert speeds[:5] * viscosities[:5] == pytest.approx(speeds[2] * viscosities[2], rel=0.03)


@pytest.mark.parametrize(("solver", "viscosity"), [*for_each_family(0.05, 500), ("wcsph", 0.05)])
def test_a_column_slumps_at_troutons_rate(solver, viscosity):
    """Half of its particles lie at the surface. Liquid that could be compressed would give 1.5."""
    ratio = thick.slumping_column(solver, viscosity).figures["speed ratio"]
    assert ratio == pytest.approx(1, abs=0.1)


@each_family
def test_a_planar_puddle_spreads_by_hupperts_law(solver):
    ratio = thick.planar_puddle(solver, 0.001).figures["worst front ratio"]
    assert ratio == pytest.approx(1, abs=0.1)


@each_solver
def test_a_round_puddle_spreads_by_hupperts_law(solver):
    ratio = thick.round_puddle(solver, 0.003).figures["worst front ratio"]
    assert ratio == pytest.approx(1, abs=0.1)


STANDING = {
    "a ball": {"liquid": [{"sphere": {"center": [0, 0.005, 0], "radius": 0.005}}]},
    "a box that topples": {"liquid": [CUBE | {"rotation": [20, 30, 40]}]},
    "on a floor with slip": {"tank": TANK},
    "on a solid": {"tank": DEEP, "solid": [TABLE]},
    "on a free solid": {"tank": DEEP, "solid": [TABLE | {"density": 2000}]},
    "dropped": {"liquid": [{"box": {"min": [0, 0.015, 0], "max": [0.01, 0.025, 0.01]}}]},
    "thrown at a wall": {"tank": TANK, "liquid": [CUBE | {"velocity": [1, 0, 0]}]},
    "with surface tension": {"fluid.surface_tension": 0.072},
}


@pytest.mark.parametrize("case", STANDING)
@each_family
def test_a_very_thick_body_keeps_its_shape(solver, case):
    """Stokes flow gives under 0.001 cells. A frame between two steps of a turn adds more."""
    tables = {"tank": NO_SLIP, "liquid": [CUBE]} | STANDING[case]
    assert distortion(*simulate(fluid(solver, 500), 0.15, **tables)) < 0.01


@each_family
def test_a_tiny_weightless_cube_resists_its_surface_tension(solver):
    """Stokes flow strains it by about σ t / ρνL, which is 1e-7."""
    weightless = fluid(solver, 5e4, 1e-4, surface_tension=0.072, gravity=[0, 0, 0])
    start = particles_at(solver, 1e-4, lattice(solver, 6, 6, 6))
    first, last = simulate(weightless, 0.01, 1, start)
    assert positions(last) == pytest.approx(positions(first), abs=1e-8)


@pytest.mark.parametrize("slip", [True, False])
@pytest.mark.parametrize("viscosity", [5, 1e6])
@each_family
def test_a_table_bears_the_weight_of_a_cube(solver, viscosity, slip):
    """Most of that is viscous stress, and not pressure."""
    table = TABLE | {"slip": slip, "name": "table"}
    last = simulate(fluid(solver, viscosity), 0.05, tank=DEEP, solid=[table], liquid=[CUBE])[-1]
    assert last.probes["table.fy"][-1] == pytest.approx(-1000 * G * HEIGHT**3, rel=0.02)


@each_family
def test_a_body_turns_with_the_table_that_it_stands_on(solver):
    table = TABLE | {"motion": {"rock": [0, 90, 0], "period": 0.4}}
    cube = {"box": {"min": [0.005, 0, -0.005], "max": [0.015, HEIGHT, 0.005]}}
    first, last = simulate(fluid(solver, 50_000), 0.1, tank=DEEP, solid=[table], liquid=[cube])
    x, y, z = positions(first).T
    # Steps along the tangent would carry it outward by a third of a cell.
    assert positions(last) == pytest.approx(np.stack([z, y, -x], 1), abs=0.02 * CELL)


@pytest.mark.parametrize("tension", [0, 0.072])
@each_family
def test_uneven_particles_do_not_crawl_along_a_floor_with_slip(solver, tension):
    points = lattice(solver, 8, 6, 8)
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, points.shape) * spacing_for(solver)
    start = particles_at(solver, CELL, points + jitter)
    frames = simulate(fluid(solver, 500, surface_tension=tension), 0.2, 1, start, tank=TANK)
    assert travel(*frames)[::2] == pytest.approx(0, abs=1e-3)  # no force acts along the floor


@pytest.mark.parametrize(("solver", "viscosity"), [*for_each_family(50_000), ("wcsph", 5)])
def test_a_body_tumbles_in_free_fall_while_another_rests(solver, viscosity):
    arms = (lattice(solver, 10, 6, 4) - [5, 3, 2]) * CELL
    flying = np.cross([30, 50, 20], arms) + np.array([0.1, 0, 0])
    resting = lattice(solver, 6, 6, 6) * CELL
    points = np.vstack([arms + np.array([0, 0.2, 0]), resting])
    start = vf.Particles(
        points, np.vstack([flying, 0 * resting]), spacing=spacing_for(solver, CELL)
    )
    tank = NO_SLIP | {"max": [0.05, 0.3, 0.05]}
    duration = 0.12  # for more than a full turn
    first, last = simulate(fluid(solver, viscosity), duration, 1, start, tank=tank)

    x, v = positions(last)[: len(arms)], velocities(last)[: len(arms)]
    assert v.mean(0) == pytest.approx([0.1, -G * duration, 0], abs=1e-4)
    # A frame lies on the chord between two steps, each of which turns the body by up to 0.08 rad.
    angular_momentum = np.cross(x - x.mean(0), v).sum(0)
    assert angular_momentum == pytest.approx(np.cross(arms, flying).sum(0), rel=2e-3)
    assert pdist(x) == pytest.approx(pdist(arms), rel=2e-3)
    assert positions(last)[len(arms) :] == pytest.approx(positions(first)[len(arms) :], abs=1e-5)


@pytest.mark.parametrize(("solver", "viscosity"), [*for_each_family(5), ("wcsph", 50_000)])
def test_an_extruded_bead_stays_whole_and_where_it_was_laid(solver, viscosity):
    way = [{"time": 0}, {"time": 1, "translation": [0.05, 0, 0]}]
    nozzle = {"position": [0, 0.011, 0], "radius": 0.0035, "speed": 0.06, "stop": 0.45}
    tables = {"tank": NO_SLIP, "emitter": [nozzle | {"keyframes": way}]}
    *_, laid, last = simulate(fluid(solver, viscosity), 0.75, 5, **tables)
    assert pieces(last, CELL) == 1
    assert np.ptp(positions(last)[:, 2]) < 2 * 0.007  # twice the nozzle's width
    # The pressure of the extrusion takes some hundred steps to even out.
    assert np.abs(positions(last) - positions(laid)).max() < 0.1 * CELL


@pytest.mark.slow
@each_family
def test_a_thread_of_honey_coils(solver):
    cell = 0.003
    tank = {"min": [-0.1, 0, -0.1], "max": [0.1, 0.2, 0.1], "slip": False}
    nozzle = {"position": [0, 0.15, 0], "radius": 0.008, "speed": 0.35}
    frames = simulate(fluid(solver, 0.02, cell), 1.0, 50, tank=tank, emitter=[nozzle])
    assert pieces(frames[-1], cell) == 1

    # Follow the thread's centre just above the heap, once it has buckled.
    slices = (x[np.abs(x[:, 1] - 0.045) < cell] for x in map(positions, frames[30:]))
    centres = np.array([x[:, 0].mean() + 1j * x[:, 2].mean() for x in slices])
    assert np.abs(centres).mean() > cell
    assert np.ptp(np.unwrap(np.angle(centres))) > 2 * math.pi


@each_family
def test_a_thick_pool_comes_to_rest(solver):
    cell, viscosity = 0.005, 0.005
    tank = {"min": [0, 0, 0], "max": [0.05, 0.15, 0.04], "slip": False}
    pool = {"box": {"min": [0, 0, 0], "max": [0.05, 0.05, 0.04]}}
    last = simulate(fluid(solver, viscosity, cell), 0.6, tank=tank, liquid=[pool])[-1]
    # One particle's weight would move it through the others at about g s² / ν.
    assert np.linalg.norm(velocities(last), axis=1).mean() < 0.01 * G * cell**2 / viscosity
    pressure = float(last.particles.attributes["pressure"].mean())
    assert pressure == pytest.approx(1000 * G * 0.025, rel=0.05)


@pytest.mark.slow
@each_family
def test_a_heavy_ball_sinks_at_stokes_speed(solver):
    """Its radius is 3.5 cells, and the drag of a wall is placed to about a quarter of one."""
    figures = thick.sinking_ball(solver, viscosity=5).figures
    assert figures["speed ratio"] == pytest.approx(1, abs=0.15)
    assert figures["fastest liquid / ball"] < 1.05  # in Stokes flow nothing outruns the ball


@each_family
def test_a_shear_wave_decays_rightly_just_short_of_being_thick(solver):
    ratio = liquid.shear_wave(solver, viscosity=2e-4).figures["rate ratio"]
    assert ratio == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("viscosity", [0.05, 50])
@each_family
def test_a_piston_pushes_a_plug_rigidly_along_walls_with_slip(solver, viscosity):
    """Nothing shears it, so only rounding may. Its weight is too slight to level it."""
    speed = 0.1
    stroke = [{"time": 0}, {"time": 10, "translation": [10 * speed, 0, 0]}]
    piston = {"box": {"min": [0, -0.01, -0.01], "max": [0.005, 0.02, 0.02]}, "keyframes": stroke}
    plug = {"box": {"min": [0.005, 0, 0], "max": [0.015, 0.01, 0.01]}, "velocity": [speed, 0, 0]}
    tables = {"tank": {"max": [0.05, 0.01, 0.01]}, "solid": [piston], "liquid": [plug]}
    first, last = simulate(fluid(solver, viscosity, gravity=[0, -1e-3, 0]), 0.1, **tables)
    assert np.abs(velocities(last) - [speed, 0, 0]).max() < 0.01 * speed
    assert distortion(first, last) < 0.02


SMALL_TANK = {"max": [0.02, 0.03, 0.0125], "slip": False}
POOL = {"box": {"max": [0.02, 0.01, 0.0125]}}
SUNKEN_BOX = {"box": {"min": [0.006, 0, 0.004], "max": [0.014, 0.005, 0.01]}, "density": 100}
SUNKEN_BALL = {"sphere": {"center": [0.01, 0.003, 0.00625], "radius": 0.003}, "density": 8000}
SPINNING_BALL = {
    "sphere": {"center": [0.01, 0.005, 0.00625], "radius": 0.003},
    "density": 3000,
    "spin": [0, 0, 100],
}


@pytest.mark.parametrize(
    ("solid", "viscosity"),
    [
        (SUNKEN_BOX, 50),
        (SUNKEN_BALL | {"slip": False}, 5e4),
        (SPINNING_BALL, 50),
        (SPINNING_BALL | {"slip": False}, 500),
    ],
    ids=["box on the floor", "ball on the floor", "spinning ball", "spinning ball with no slip"],
)
@each_family
def test_a_free_solid_stays_where_it_is_in_paste(solver, solid, viscosity):
    """At Stokes' speed it would cover under a ten-thousandth of a cell."""
    tables = {"tank": SMALL_TANK, "liquid": [POOL], "solid": [solid]}
    first, last = simulate(fluid(solver, viscosity), 0.06, **tables)
    assert last.poses[0, :3, 3] == pytest.approx(first.poses[0, :3, 3], abs=1e-3 * CELL)
    assert np.abs(velocities(last)).max() < 1e-5


@each_family
def test_a_table_that_tilts_bears_the_weight_of_a_cube(solver):
    """It turns steadily at 2 rad/s, so the cube's centripetal force is 0.4 % of its weight."""
    tilting = [{"time": 0}, {"time": 1, "rotation": [0, 0, math.degrees(2)]}]
    table = TABLE | {"name": "table", "keyframes": tilting}
    _, last = simulate(fluid(solver, 50), 0.1, solid=[table], liquid=[CUBE])
    weight = 1000 * G * HEIGHT**3
    assert last.probes["table.fy"][-1] == pytest.approx(-weight, rel=0.03)


@each_family
def test_a_probe_reads_the_suction_in_a_block_that_hangs_from_a_ceiling(solver):
    """The pressure is a third of the stress in a free column, and all of it in a confined one."""
    block = {"box": {"min": [-0.005, 0.03, -0.005], "max": [0.005, 0.04, 0.005]}}
    gauge = {"name": "p", "position": [0, 0.04 - CELL, 0]}
    _, last = simulate(fluid(solver, 5), 0.1, tank=NO_SLIP, liquid=[block], probe=[gauge])
    stress = 1000 * G * (HEIGHT - CELL)
    assert -stress < last.probes["p"][-1] < -stress / 3


@each_family
def test_honey_falls_as_one_thinning_thread(solver):
    tank = {"min": [-0.1, 0, -0.1], "max": [0.1, 0.15, 0.1], "slip": False}
    jet = {"position": [0, 0.1, 0], "radius": 0.012, "speed": 0.35}
    frames = fine_run(solver, 0.3, 0.003, tank=tank, fluid={"viscosity": 5e-3}, emitter=[jet])
    assert [frame.mesh.body_count for frame in frames[1:]] == [1, 1, 1]
    x = frames[-1].mesh.vertices
    rings = (x[np.abs(x[:, 1] - y) < 0.002][:, ::2] for y in np.arange(0.092, 0.05, -0.008))
    radii = [np.linalg.norm(ring - ring.mean(0), axis=1).mean() for ring in rings]
    assert (np.diff(radii) < 0).all()
    assert radii[-1] < 0.75 * radii[0]

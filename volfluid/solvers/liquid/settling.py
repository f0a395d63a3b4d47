"""Let a pool that is seeded at rest find its own packing first. Lengths are in particle spacings.

Under its weight a lattice gives way to a packing that is about 0.7 % denser. Left to the
simulation, that fall would stir the pool at up to 7 % of √(gH).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, hash_uniform, length, top_speed
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solids.obstacles import OPEN, Obstacles
from volfluid.solvers.liquid.moving_frame import Carrier
from volfluid.solvers.liquid.seeding import gaps_from
from volfluid.solvers.rigid.bodies import Bodies
from volfluid.solvers.sph.solver import Solver
from volfluid.solvers.sph.state import State
from volfluid.solvers.walls.reference import wall_profile

STEPS = 160  # at any size, since both the packing's pace and the step's follow √(p / ρ)
_SHAKE = 0.3  # the range of the offsets that get it going
_KEPT = 0.99  # of the velocities in each step
_EXPOSED = 0.25  # the slope of the density at a free surface is over twice this
_GAP = 1.5  # liquid this near to a wall lies against it, and this near to its top is level
_MOST_LOOSE = 0.01  # the share of a resting surface that may seem not to rest


def _held_still(solver: Solver) -> Solver:
    """Return a solver for a thin liquid among the same obstacles, none of which moves."""
    scene, obstacles = solver.scene, solver.bodies.obstacles
    fixed = {"density": None, "keyframes": (), "motion": None}
    solids = tuple(
        replace(one, moves=False, solid=one.solid.model_copy(update=fixed))
        for one in obstacles.solids
    )
    plain = {"tank": None, "fluid": scene.fluid.model_copy(update={"diffusivity": 0.0})}
    scene = scene.model_copy(update=plain | {"solid": tuple(one.solid for one in solids)})
    gravity = solver.carrier.gravity(solver.constants.host_gravity, 0.0)
    on_device = solver.constants.gravity.new_tensor(gravity)
    constants = replace(
        solver.constants, viscosity=0.0, tension=0.0, gravity=on_device, host_gravity=gravity
    )
    bodies = Bodies(scene, replace(obstacles, solids=solids))
    carrier = Carrier(None, obstacles.spacing, obstacles.origin)
    return type(solver)(scene, constants, bodies, carrier, solver.backend)


def _near_solids(obstacles: Obstacles, x: Tensor) -> Tensor:
    return replace(obstacles, tank=obstacles.tank + np.array([[-OPEN], [OPEN]])).clearance(x) < 2.5


def _unsupported(solver: Solver, state: State, shapes: list[range]) -> list[range]:
    """Return the shapes that meet the air anywhere but at a level top."""
    state, _ = solver.prepare(state, ReadBackBatch())
    x, obstacles = state.x, solver.bodies.obstacles
    wall = solver.walls.contact(obstacles, x, wall_profile(Smoothing.CUBIC)).gradient
    half = torch.full_like(solver.neighbours.density(Smoothing.CUBIC), 0.5)
    outward = solver.neighbours.apply_pressure(Smoothing.CUBIC, torch.zeros_like(x), half, wall)
    rows = (length(outward) > _EXPOSED).nonzero()[:, 0]
    x, ids, outward = x[rows], state.ids[rows], outward[rows] / length(outward[rows])[:, None]
    gaps = [obstacles.clearance(x + share * _GAP * outward) for share in (1 / 3, 2 / 3, 1)]
    in_air, up = torch.stack(gaps).amin(0) > 0.2, -solver.constants.gravity / solver.constants.g
    if obstacles.solids:  # the lattice leaves small hollows along them
        beyond = (x + _GAP * outward).cpu()
        near = state.x[_near_solids(obstacles, state.x)].cpu()
        in_air &= (gaps_from(near, beyond, 1.0) > 1.0).to(x.device)
    found = []
    for shape in shapes:
        if (own := in_air & (ids >= shape.start) & (ids < shape.stop)).any():
            heights = dot(x[own], up)
            loose = (dot(outward[own], up) < 0.5) | (heights < heights.max() - _GAP)
            found += [shape] * bool(loose.sum() > _MOST_LOOSE * len(loose))
    return found


def _among(ids: Tensor, shapes: list[range]) -> Tensor:
    return torch.stack([(ids >= one.start) & (ids < one.stop) for one in shapes]).any(0)


def settled(
    solver: Solver, state: State, shapes: list[range], tick: Callable[[int], None]
) -> State:
    """Settle those of the `shapes` that are pools. Each is a range of ids, and has no velocity."""
    if not (shapes and solver.constants.g):
        return state
    solver = _held_still(solver)
    # A shape may lean on another one that is about to fall.
    while loose := _unsupported(solver, state.where(_among(state.ids, shapes)), shapes):
        if not (shapes := [one for one in shapes if one not in loose]):
            return state
    pool, rest = state.where(inside := _among(state.ids, shapes)), state.where(~inside)
    shake = _SHAKE * (torch.stack([hash_uniform(pool.ids, axis) for axis in range(3)], 1) - 0.5)
    obstacles = solver.bodies.obstacles
    x, _ = solver.walls.move(obstacles, obstacles, pool.x, shake.to(pool.x), 1.0, 0.0)
    pool = solver.relax(replace(pool, x=x))
    for step in range(STEPS):
        fastest = (trip := ReadBackBatch()).add(top_speed(pool.v))
        pool, contact = solver.prepare(pool, trip)
        dt = solver.longest_step(float(fastest()))
        solver.step(pool, contact, 0.0, dt)
        solver.move(pool, 0.0, dt)
        pool.v = pool.v * _KEPT
        tick(step + 1)
    return replace(pool, v=torch.zeros_like(pool.v)).join(rest)

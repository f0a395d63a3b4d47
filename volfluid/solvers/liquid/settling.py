"""Let a pool that is seeded at rest find its own packing first. Lengths are in particle spacings.

Under its weight a lattice gives way to a packing that is about 0.7 % denser. Left to the
simulation, that fall would stir the pool at up to 7 % of √(gH). So the pool is shaken, and
simulated with damping for a while, before the clock starts.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.rows import top_speed
from volfluid.core.maths.tensors import dot, hash_uniform, length
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solids.obstacles import OPEN, Obstacles
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.seeding import distance_to_nearest
from volfluid.solvers.liquid.solver import PackingSolver
from volfluid.solvers.model import BodyModel, Model
from volfluid.solvers.state import ParticleState, State
from volfluid.solvers.tank_frame import TankFrame

SETTLING_STEPS = 160  # at any size, since both the packing's pace and the step's follow √(p / ρ)
_SHAKE = 0.3  # the range of the random offsets that get the lattice going
# The share of the velocities that each step keeps. Little damping lets the packing go on quickly.
# In the second half, more of it stops a compressible pool from ringing, which it would otherwise
# do at 0.6 % of √(gH).
_DAMPING = 0.99
_FINAL_DAMPING = 0.9

# What tells a pool from a shape that is about to fall or to spread.
_SURFACE_GRADIENT = 0.25  # the density's gradient at a free surface is over twice this
_NEAR = 1.5  # liquid this near to a wall lies against it, and this near to its top is level
_TOUCHING = 0.2  # a point this near to a wall has met it
_LEVEL_COSINE = 0.5  # a level surface's normal is within 60° of straight up
_MAX_LOOSE_SHARE = 0.01  # of a resting surface's particles, that may seem not to rest
_SOLID_REACH = 2.5  # liquid this near to a solid is searched for what lies beyond a hollow


def _settling_model(model: Model) -> Model:
    """Return the model of a thin liquid among the same obstacles, none of which moves."""
    solids = tuple(replace(solid, moves=False) for solid in model.obstacles.solids)
    gravity = model.gravity @ model.tank_frame.axes(0.0)
    return replace(
        model,
        obstacles=replace(model.obstacles, solids=solids),
        bodies=BodyModel(np.zeros_like(model.bodies.is_free), model.bodies.fluid_density),
        tank_frame=TankFrame(None, model.spacing, model.origin),
        gravity=gravity,
        device_gravity=model.device_gravity.new_tensor(gravity),
        viscosity=0.0,
        surface_tension=0.0,
        diffusivity=0.0,
        restitution=0.0,
    )


def _is_in(ids: Tensor, shape: range) -> Tensor:
    return (ids >= shape.start) & (ids < shape.stop)


def _is_in_any(ids: Tensor, shapes: Sequence[range]) -> Tensor:
    return torch.stack([_is_in(ids, shape) for shape in shapes]).any(0)


def _faces_air(obstacles: Obstacles, liquid: Tensor, surface: Tensor, normals: Tensor) -> Tensor:
    """Tell which `surface` points of the `liquid` have air along their normals, and not a wall."""
    gaps = [obstacles.clearance(surface + share * _NEAR * normals) for share in (1 / 3, 2 / 3, 1)]
    faces_air = torch.stack(gaps).amin(0) > _TOUCHING
    if not obstacles.solids:
        return faces_air

    # The lattice leaves small hollows along solids. Those have liquid on their far side.
    only_solids = replace(obstacles, tank=obstacles.tank + np.array([[-OPEN], [OPEN]]))
    near_solids = liquid[only_solids.clearance(liquid) < _SOLID_REACH].cpu()
    beyond = (surface + _NEAR * normals).cpu()
    is_empty_beyond = distance_to_nearest(beyond, near_solids, limit=1.0) > 1.0
    return faces_air & is_empty_beyond.to(surface.device)


def _unsupported(
    model: Model, solver: PackingSolver, state: State, shapes: Sequence[range]
) -> list[range]:
    """Return the shapes that, with no other liquid, meet the air anywhere but at a level top."""
    particles = state.particles.where(_is_in_any(state.particles.ids, shapes))
    state = solver.prepare(model, replace(state, particles=particles), ReadBackBatch())
    particles = state.particles

    gradient = solver.outward_gradient(model, state)
    rows = (length(gradient) > _SURFACE_GRADIENT).nonzero()[:, 0]
    surface = particles.positions[rows]
    surface_ids = particles.ids[rows]
    normals = gradient[rows] / length(gradient[rows])[:, None]
    faces_air = _faces_air(model.obstacles, particles.positions, surface, normals)

    up = -model.device_gravity / model.g
    unsupported = []
    for shape in shapes:
        is_exposed = faces_air & _is_in(surface_ids, shape)
        if not is_exposed.any():
            continue
        heights = dot(surface[is_exposed], up)
        is_steep = dot(normals[is_exposed], up) < _LEVEL_COSINE
        is_loose = is_steep | (heights < heights.max() - _NEAR)
        if is_loose.sum() > _MAX_LOOSE_SHARE * len(is_loose):
            unsupported.append(shape)
    return unsupported


def _pools(
    model: Model, solver: PackingSolver, state: State, shapes: Sequence[range]
) -> Sequence[range]:
    """Return the shapes that rest. It takes rounds, since one may lean on another that falls."""
    while shapes:
        unsupported = _unsupported(model, solver, state, shapes)
        if not unsupported:
            break
        shapes = [shape for shape in shapes if shape not in unsupported]
    return shapes


def _shaken(model: Model, solver: PackingSolver, particles: ParticleState) -> ParticleState:
    random = torch.stack([hash_uniform(particles.ids, axis) for axis in range(3)], 1)
    offsets = (_SHAKE * (random - 0.5)).to(particles.positions)
    return replace(particles, positions=solver.displace(model.obstacles, particles, offsets))


def _damped_step(model: Model, solver: PackingSolver, state: State, damping: float) -> State:
    batch = ReadBackBatch()
    fastest = batch.add(top_speed(state.particles.velocities))
    state = solver.prepare(model, state, batch)

    dt = solver.max_time_step(model, state, float(fastest()))
    state = solver.step(model, state, Control(dt)).state
    state = solver.advect(model, state, model.obstacles, dt)
    return state.with_particles(velocities=state.particles.velocities * damping)


def _with_first_velocities(settled: ParticleState, first: State) -> ParticleState:
    """Give particles the velocities in the world that they had in the `first` state."""
    motion = first.tank_motion
    absolute = motion.absolute_velocities(first.particles.positions, first.particles.velocities)
    by_id = absolute[first.particles.ids.argsort()]  # seeded ids count from 0
    velocities = motion.relative_velocities(settled.positions, by_id[settled.ids])
    return replace(settled, velocities=velocities)


def settle_pools(
    model: Model,
    solver_class: type[PackingSolver],
    first: State,
    shapes: Sequence[range],
    on_step: Callable[[int], None],
) -> State:
    """Return a `first` state with those of the `shapes` that are pools settled.

    Each shape is a range of ids, and rests in the world or in its container. It keeps its velocity
    in the world. `on_step` is told the steps so far.
    """
    if not (shapes and model.g):
        return first
    particles = first.particles
    has_jet = any(emitter.start <= 0 for emitter in model.settings.emitters)
    model = _settling_model(model)
    solver = solver_class(model)
    state = replace(first, bodies=replace(first.bodies, obstacles=model.obstacles))

    pools = _pools(model, solver, state, shapes)
    if not pools:
        return first
    in_pool = _is_in_any(particles.ids, pools)
    others = particles.where(~in_pool)
    started_calm = len(others) == 0 and not has_jet

    shaken = _shaken(model, solver, particles.where(in_pool))
    shaken = replace(shaken, velocities=torch.zeros_like(shaken.velocities))
    state = solver.relax(model, replace(state, particles=shaken, started_calm=started_calm))
    for step in range(SETTLING_STEPS):
        damping = _DAMPING if step < SETTLING_STEPS / 2 else _FINAL_DAMPING
        state = _damped_step(model, solver, state, damping)
        on_step(step + 1)

    settled = _with_first_velocities(state.particles, first)
    return replace(first, particles=settled.join(others), started_calm=started_calm)

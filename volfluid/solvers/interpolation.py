"""The liquid at a frame's time, which falls within a step. Lengths are in particle spacings.

Steps take no notice of frames, so the flow is the same at any frame rate. A particle moves in about
a straight line within a step, so linear interpolation gives its positions in between. That is only
approximate for a particle that a wall or a solid stops during the step. After a long step, that
line may cut through a solid, which then stops the particle in the frame too.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.rows import rows_near
from volfluid.core.runtime import floats
from volfluid.core.statistics.bounds import grown
from volfluid.solids.motion import tank_displacement
from volfluid.solids.transforms import Array, pose, rotation_matrix, spin_between
from volfluid.solvers.control import Schedule
from volfluid.solvers.leapfrog import LeapfrogFrame
from volfluid.solvers.liquid.solver import LiquidSolver
from volfluid.solvers.model import Model
from volfluid.solvers.state import ParticleState, State
from volfluid.solvers.stepping import Step

_CHORD_REACH = 2.0  # beyond a solid's bounds, a straight way neither lies in it nor has left a cup

Blend = Callable[[Tensor, Tensor], Tensor]  # from the values before and after a step to a frame's


@dataclass(frozen=True, eq=False)
class LiquidSnapshot:
    """All that moves, at one time, in the tank's frame.

    Unlike a state's, its velocities are relative to the world, so that they can be blended.
    """

    time: float
    particles: ParticleState
    poses: Array  # (S, 4, 4) of the solids, in metres
    twists: Array  # (S, 6)


def sample_state(model: Model, state: State) -> LiquidSnapshot:
    """Return what a state shows, in the tank's frame."""
    positions = state.with_offset_added(state.particles.positions)
    particles = replace(state.particles, positions=positions)
    twists = state.bodies.twists
    if model.tank_frame.moves:
        motion = state.tank_motion
        velocities = motion.absolute_velocities(particles.positions, particles.velocities)
        particles = replace(particles, velocities=velocities)
        twists = motion.absolute_twists(state.bodies.centres, twists)
    return LiquidSnapshot(state.time, particles, state.bodies.obstacles.poses, twists)


def sample_step(
    model: Model, solver: LiquidSolver, step: Step, schedule: Schedule
) -> LiquidSnapshot:
    """Return what there is at a `schedule`'s end, which lies within a step, in the tank's frame."""
    time = schedule.end
    end = sample_state(model, step.end)
    if time >= end.time and not step.end.lag:
        return replace(end, particles=_with_extra_pressure(end.particles, step))
    start = sample_state(model, step.start)
    share = (time - start.time) / (end.time - start.time)

    poses = end.poses.copy()
    for index, solid in enumerate(step.end.bodies.obstacles.solids):
        if (start.poses[index] != end.poses[index]).any():
            anchor = solid.geometry.anchor
            poses[index] = _blend_poses(start.poses[index], end.poses[index], anchor, share)

    old = start.particles
    particles = _blend_particles(old, end, step.end, time, share)
    if solver.takes_long_steps:
        leapfrog = LeapfrogFrame(model, step.start, step.end, schedule)
        twists = leapfrog.twists(start.twists, end.twists)
        velocities = _blend(old.velocities, particles.velocities, leapfrog.velocities)
        particles = replace(particles, velocities=velocities)
        if model.bodies.any_free:
            poses[:, :3, 3] += model.spacing * leapfrog.arc_offsets()
        if len(poses):
            _keep_out_of_solids(solver, step.start, poses, particles.positions[: len(old)])
    else:
        twists = start.twists + share * (end.twists - start.twists)
        velocities = _blend(old.velocities, particles.velocities, _lerp_by(share))
        pressure = _blend(old.pressure, particles.pressure, _lerp_by(share))
        particles = replace(particles, velocities=velocities, pressure=pressure)

    particles = _with_extra_pressure(particles, step)
    if step.birth_times:
        is_born = torch.cat(step.birth_times) <= time
        particles = particles.where(torch.nn.functional.pad(is_born, (len(old), 0), value=True))
    return LiquidSnapshot(time, particles, poses, twists)


def solids_in_world(model: Model, sample: LiquidSnapshot) -> tuple[Array, Array]:
    """Return a sample's (S, 4, 4) poses and (S, 6) twists in the world."""
    if not model.tank_frame.moves:
        return sample.poses, sample.twists
    poses = tank_displacement(model.settings.boundaries.tank, sample.time) @ sample.poses
    twists = sample.twists.reshape(-1, 3) @ model.tank_frame.axes(sample.time).T
    return poses, twists.reshape(-1, 6)


def _keep_out_of_solids(
    solver: LiquidSolver, start: State, poses: Array, positions: Tensor
) -> None:
    """Change a snapshot's (N, 3) `positions` to where solids stop the particles' ways to them.

    The particles set out from the state `start`, and the solids reach the (S, 4, 4) `poses`.
    """
    now = start.bodies.obstacles
    later = now.posed(poses)
    bounds = np.array([solid.bounds(now.spacing) for solid in later.solids]) + start.offset
    rows = rows_near(positions, grown(bounds, _CHORD_REACH))

    first = start.particles.positions[rows]
    ways = floats(positions[rows] - start.with_offset_added(first))
    stopped, _ = solver.walls.move(now, later, first, ways, 1.0, 0.0)
    positions[rows] = start.with_offset_added(stopped).to(positions.dtype)


def _with_extra_pressure(particles: ParticleState, step: Step) -> ParticleState:
    """Add what pressed on the particles in a step besides their own pressure, as probes do."""
    if step.extra_impulse is None:
        return particles
    impulse = step.extra_impulse
    if step.birth_times:
        impulse = torch.nn.functional.pad(impulse, (0, len(particles) - len(impulse)))
    dt = step.end.time - step.start.time
    return replace(particles, pressure=particles.pressure.add(impulse, alpha=1 / dt))


def _lerp_by(share: float) -> Blend:
    return functools.partial(torch.lerp, weight=share)


def _blend(before: Tensor, after: Tensor, blend: Blend, of_newborn: Tensor | None = None) -> Tensor:
    """Blend the values before and after a step. The newborn have their own, or those after."""
    old_count = len(before)
    if len(after) == old_count:
        return blend(before, after)
    if of_newborn is None:
        of_newborn = after[old_count:]
    return torch.cat([blend(before, after[:old_count]), of_newborn])


def _blend_particles(
    old: ParticleState, end: LiquidSnapshot, end_state: State, time: float, share: float
) -> ParticleState:
    """Return the particles of a step's `end`, with their positions and attributes at a `time`."""
    attributes = dict(end.particles.attributes)
    for name, values in end.particles.attributes.items():
        if values.is_floating_point():
            attributes[name] = _blend(old.attributes[name], values, _lerp_by(share))

    # A particle that was born in the step has no start, and is taken back along its velocity. Like
    # its position, that must be relative to the tank.
    after = end.particles.positions
    taken_back = None
    if len(after) > len(old):
        velocities = end_state.particles.velocities[len(old) :]
        taken_back = after[len(old) :] - (end.time - time) * velocities
    before = old.positions.to(after.dtype)  # which differs if the step has moved the origin
    positions = _blend(before, after, _lerp_by(share), taken_back)
    return replace(end.particles, positions=positions, attributes=attributes)


def _blend_poses(start: Array, end: Array, anchor: Array, share: float) -> Array:
    """Return a (4, 4) pose in between, as the solid turns evenly and its anchor goes straight."""
    rotation_vector = spin_between(start[:3, :3], end[:3, :3])
    rotation = rotation_matrix(share * rotation_vector) @ start[:3, :3]
    anchor_at_start = start[:3] @ [*anchor, 1]
    anchor_at_end = end[:3] @ [*anchor, 1]
    anchor_position = anchor_at_start + share * (anchor_at_end - anchor_at_start)
    return pose(anchor_position - rotation @ anchor, rotation)

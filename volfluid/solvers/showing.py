"""What a frame shows of a liquid: its particles, its solids and its energy, in the world and SI."""

import numpy as np
import torch
from torch import Tensor

from volfluid.core.layers import SolidsLayer
from volfluid.core.maths.affine import affine
from volfluid.core.maths.rows import is_long, rising_order, squared_lengths, sum_of_rows, take_rows
from volfluid.core.particles import Particles, unchecked_particles
from volfluid.core.pytorch.transfer import constant
from volfluid.solids.motion import scripted_poses, tank_displacement
from volfluid.solids.transforms import Array, pose
from volfluid.solvers.interpolation import LiquidSnapshot, solids_in_world
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import mechanical_energy
from volfluid.solvers.state import BodyState, ParticleState

# Positions are put into metres in float32 if the simulation's origin lies within this many spacings
# of the world's. That rounds them by about 0.0001 of a spacing at most, beyond what their distance
# from that origin has done, and lets a run folder store them in half the space with no loss.
_FLOAT32_REACH = 2048


def _positions_in_metres(model: Model, positions: Tensor, rows: Tensor, time: float) -> Tensor:
    """Return some `rows` of (N, 3) positions in the tank's frame as float64 in the world."""
    to_metres = pose(model.origin, model.spacing * np.eye(3))
    if model.tank_frame.moves:
        to_metres = tank_displacement(model.settings.boundaries.tank, time) @ to_metres

    positions = take_rows(positions, rows)
    if np.abs(to_metres[:3, 3]).max() > _FLOAT32_REACH * model.spacing:
        positions = positions.double()
    if model.tank_frame.moves or is_long(positions):
        positions = affine(to_metres, positions)
    else:  # which takes a GPU one launch
        origin = constant(tuple(model.origin), positions.device, positions.dtype)
        positions = origin.add(positions, alpha=model.spacing)
    return positions.double()


def liquid_layer(model: Model, particles: ParticleState, time: float) -> Particles:
    """Return a sample's particles at a `time`, in the order of their ids."""
    order = rising_order(particles.ids)
    positions = _positions_in_metres(model, particles.positions, order, time)

    velocities = take_rows(particles.velocities, order)
    if model.tank_frame.moves:
        velocities = affine(model.spacing * model.tank_frame.axes(time), velocities)
    else:
        velocities.mul_(model.spacing)

    attributes = {name: take_rows(values, order) for name, values in particles.attributes.items()}
    pressure_unit = model.settings.fluid.density * model.spacing**2
    attributes["pressure"] = take_rows(particles.pressure, order).mul_(pressure_unit)

    # The speeds have been checked, so all is finite.
    ids = take_rows(particles.ids, order)
    return unchecked_particles(positions, velocities, model.spacing, ids, attributes)


def solids_layer(model: Model, sample: LiquidSnapshot) -> SolidsLayer:
    """Return the solids' poses, and their twists if any of them is free."""
    poses, twists = solids_in_world(model, sample)
    poses = poses.copy()
    morphing = list(model.bodies.morphs)
    if morphing:  # each frame's own mesh has its motion, which the pose must leave out
        poses[morphing] = scripted_poses(model.settings.boundaries, sample.time)[morphing]

    if not model.bodies.any_free:
        return SolidsLayer(poses)
    return SolidsLayer(poses, twists * np.repeat([model.spacing, 1], 3))


def energy_sums(particles: ParticleState) -> Tensor:
    """Return the (4,) float64 sums of the particles' x, y, z and squared speeds."""
    squared_speeds = squared_lengths(particles.velocities)[:, None]
    return torch.cat([sum_of_rows(particles.positions.detach()), sum_of_rows(squared_speeds)])


def total_energy(model: Model, sample: LiquidSnapshot, sums: Array) -> float:
    """Return the energy of the liquid and the free solids in joules, from its `energy_sums`."""
    count = len(sample.particles)
    position_sum = sums[:3]
    if model.tank_frame.moves:
        position_sum = model.tank_frame.to_world(sample.time)[:3] @ [*position_sum, count]
    energy = sums[3] / 2 + (count * model.scales.datum - position_sum) @ model.gravity

    if model.bodies.any_free:
        poses, twists = solids_in_world(model, sample)
        bodies = BodyState(model.obstacles.posed(poses), twists)
        energy += mechanical_energy(model.bodies, bodies, model.gravity, model.scales.datum)
    return float(energy * model.settings.fluid.density * model.spacing**5)

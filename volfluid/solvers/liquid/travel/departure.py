"""How liquid sets out in a tank or on solids that move. Lengths are in particle spacings.

A scene gives its velocities in the world, and a `State` has them in the tank's frame.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.core.pytorch.transfer import upload_like
from volfluid.scene.settings import SimulationSettings
from volfluid.solids.motion import INSTANT
from volfluid.solids.transforms import Array
from volfluid.solvers.liquid.travel.carriers import Carrier, find_carriers
from volfluid.solvers.liquid.travel.journey import Journey, plan_journey, travels_with
from volfluid.solvers.model import BodyModel
from volfluid.solvers.rigid.bodies import scripted_anchor_poses, with_twists_to_reach
from volfluid.solvers.state import BodyState, ParticleState
from volfluid.solvers.tank_frame import TankFrame


class Departure(NamedTuple):
    """The motion at time 0.

    Attributes:
        velocities: (N, 3) of the particles, in the tank's frame.
        twists: (S, 6) of the solids, likewise. Free ones travel along if the liquid around them
            does, and otherwise rest in the world.
        carriers: there are none in a tank that moves.
        journey: if most of the liquid starts with its container's velocity.
        riding_shapes: the ids of each liquid shape that starts with any container's velocity.
    """

    velocities: Tensor
    twists: Array
    carriers: tuple[Carrier, ...] = ()
    journey: Journey | None = None
    riding_shapes: tuple[range, ...] = ()


def _in_moving_tank(
    settings: SimulationSettings,
    tank_frame: TankFrame,
    bodies: BodyState,
    particles: ParticleState,
    shapes: tuple[range, ...],
) -> Departure:
    """Take the particles' velocities into the frame of a tank that has a script."""
    motion = tank_frame.first_motion()
    to_world = tank_frame.to_world(0.0)
    absolute = affine(to_world[:3, :3].T, particles.velocities)
    relative = motion.relative_velocities(particles.positions, absolute)
    of_tank = absolute - relative
    riding = tuple(
        ids
        for ids in shapes
        if travels_with(absolute[ids.start : ids.stop], of_tank[ids.start : ids.stop])
    )

    if not travels_with(absolute, of_tank):
        is_free = np.array([solid.is_free for solid in bodies.obstacles.solids], dtype=bool)
        twists = motion.twists_at_rest(bodies.centres) * is_free[:, None]
        return Departure(relative, twists, riding_shapes=riding)

    middle = bodies.obstacles.tank.mean(0)
    velocity = -to_world[:3, :3] @ motion.drift @ [*middle, 1]
    journey = plan_journey(settings, velocity, absolute, relative)
    return Departure(relative, bodies.twists, journey=journey, riding_shapes=riding)


def _on_carriers(
    settings: SimulationSettings,
    model: BodyModel,
    bodies: BodyState,
    particles: ParticleState,
    shapes: tuple[range, ...],
) -> Departure:
    """Find the carriers in a still tank or none, and set them and their free solids going."""
    obstacles = bodies.obstacles
    velocities = particles.velocities
    positions = particles.positions.detach()
    liquids = [positions[ids.start : ids.stop] for ids in shapes] or [positions]
    carriers = find_carriers(model, obstacles, liquids, np.array(settings.fluid.gravity))
    if not carriers:
        return Departure(velocities, bodies.twists)

    poses = scripted_anchor_poses(model, obstacles, INSTANT)
    bodies = with_twists_to_reach(bodies, poses, INSTANT)
    carrier_velocities = np.array([carrier.velocity(bodies) for carrier in carriers])
    on_device = upload_like(carrier_velocities, velocities)
    riding = tuple(
        ids
        for ids in shapes
        if any(travels_with(velocities[ids.start : ids.stop], one) for one in on_device)
    )
    if not travels_with(velocities, on_device[0]):
        return Departure(velocities, bodies.twists, carriers, riding_shapes=riding)

    is_in_carrier = (bodies.centres == bodies.centres.clip(*carriers[0].bounds(obstacles))).all(1)
    twists = bodies.twists.copy()
    twists[model.is_free & is_in_carrier, :3] = carrier_velocities[0]

    journey = plan_journey(settings, carrier_velocities[0], velocities, velocities - on_device[0])
    if model.morphs:  # their speed is known only against the world, and for the whole run
        deforming = max(morph.top_speed() for morph in model.morphs.values())
        journey = replace(journey, scripted_speeds=journey.scripted_speeds + deforming)
    return Departure(velocities, twists, carriers, journey, riding)


def depart(
    settings: SimulationSettings,
    model: BodyModel,
    tank_frame: TankFrame,
    bodies: BodyState,
    particles: ParticleState,
    shapes: tuple[range, ...],
) -> Departure:
    """Return how the first `particles` and `bodies` move. The `shapes` are ranges of rows."""
    if tank_frame.moves:
        return _in_moving_tank(settings, tank_frame, bodies, particles, shapes)
    return _on_carriers(settings, model, bodies, particles, shapes)

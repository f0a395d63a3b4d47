"""The forces that act on each particle and solid by itself. Lengths are in particle spacings.

They are gravity, a caller's acceleration, and the inertial forces of a moving tank.
"""

from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.core.maths.rows import add_to_rows
from volfluid.core.pytorch.transfer import upload_like
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Control
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import (
    BodyResponse,
    acceleration_by_load,
    body_response,
    free_solids,
)
from volfluid.solvers.state import State


def gravity_in_tank(model: Model, control: Control) -> Array:
    """Return the (3,) gravity of a step, in the tank's axes."""
    return model.gravity @ control.tank_axes


def accelerate_particles(model: Model, state: State, control: Control) -> Tensor:
    """Return the particles' (N, 3) velocities after the external forces of one step."""
    velocities = state.particles.velocities
    gravity = model.device_gravity
    if model.tank_frame.moves:
        velocities = control.tank_motion.coasted_velocities(
            state.tank_motion, state.particles.positions, velocities
        )
        gravity = upload_like(gravity_in_tank(model, control), velocities)
    velocities = add_to_rows(velocities, gravity, control.dt)

    for in_world in (control.acceleration, model.gravity_gradient_carrier):
        if in_world is not None:
            in_tank = affine(control.tank_axes.T, in_world.view(-1, 3))
            velocities = velocities.add(in_tank, alpha=control.dt)
    return velocities


def accelerate_bodies(model: Model, state: State, control: Control) -> BodyResponse:
    """Return what gravity, inertia and contacts do to the free solids, and how they then yield."""
    bodies = state.bodies
    free = free_solids(model.bodies, control)
    twists = bodies.twists.copy()
    if model.tank_frame.moves:
        coasted = control.tank_motion.coasted_twists(state.tank_motion, bodies.centres, twists)
        twists[free] = coasted[free]
    gravity = gravity_in_tank(model, control)
    twists[free, :3] += control.dt * gravity

    # The forces act from before the step's start, when a solid that is let go now was still held.
    for index, release in model.bodies.releases.items():
        if control.lag_before and index in free and release.holds_at(state.time):
            twists[index, :3] -= control.lag_before * gravity
            twists[index] -= control.lag_before * acceleration_by_load(model.bodies, bodies, index)
    return body_response(model.bodies, bodies, control, twists)

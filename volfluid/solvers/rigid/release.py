"""Letting go of solids that have been held, and throwing them. Lengths are in particle spacings.

Until its release, a solid with a density has its pose dictated like a scripted one. A step ends on
the release, and the next one begins by giving the solid its twist.
"""

from dataclasses import replace

import numpy as np

from volfluid.solids.motion import release_twist
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.model import BodyModel, Model, Release
from volfluid.solvers.state import BodyState, State

# No step is cut to less than this share for the sake of a release, which then comes that much
# early. A very short step would undo the liquid's compression with a blow.
_SHORTEST_CUT = 0.25


def make_releases(obstacles: Obstacles) -> dict[int, Release]:
    """Return the release of each free solid that is held at first or is thrown, by its index."""
    releases = {}
    for index, obstacle in enumerate(obstacles.solids):
        solid = obstacle.solid
        if not solid.is_free:
            continue
        velocity, spin = release_twist(solid)
        if velocity is not None:
            velocity = velocity / obstacles.spacing
        if solid.release > 0 or velocity is not None or spin is not None:
            releases[index] = Release(solid.release, velocity, spin)
    return releases


def step_to_events(times: list[float], time: float, dt: float) -> float:
    """Return the step from a `time`, shortened from `dt` so that one ends on each of `times`."""
    waits = [event - time for event in times]
    wait = min((wait for wait in waits if wait > _SHORTEST_CUT * dt), default=np.inf)
    if wait <= dt:
        return wait
    return min(dt, wait / 2)  # two even steps, and not a whole one and a sliver


def with_thrown_solids(model: Model, state: State, dt: float) -> BodyState:
    """Return the solids, with the twists of those that are let go in the step of `dt` from here."""
    bodies = state.bodies
    motion = state.tank_motion
    for index, release in model.bodies.releases.items():
        if not release.holds_at(state.time) or release.holds_at(state.time + dt):
            continue
        to_tank = model.tank_frame.axes(state.time).T
        twists = bodies.twists.copy()
        # These undo `TankMotion.absolute_twists`.
        if release.velocity is not None:
            drift = motion.drift @ [*bodies.centres[index], 1.0]
            twists[index, :3] = motion.rotation.T @ (to_tank @ release.velocity + drift)
        if release.spin is not None:
            twists[index, 3:] = to_tank @ release.spin + motion.drift_spin
        bodies = replace(bodies, twists=twists)
    return bodies


def thrown_speed(
    model: BodyModel, obstacles: Obstacles, observer_velocity: Array | float = 0.0
) -> float:
    """Return a bound on the speed of any point of a solid as that is let go, for an observer."""
    fastest = 0.0
    for index, release in model.releases.items():
        speed = 0.0
        if release.velocity is not None:
            speed += float(np.linalg.norm(release.velocity - observer_velocity))
        if release.spin is not None:
            speed += float(np.linalg.norm(release.spin)) * obstacles.solids[index].reach
        fastest = max(fastest, speed)
    return fastest

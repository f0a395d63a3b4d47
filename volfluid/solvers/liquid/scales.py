"""The scales of a simulation, which follow from its start. Lengths are in particle spacings."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from volfluid.core.maths.rows import bounds_of_rows, top_speed
from volfluid.core.statistics.bounds import corners, enclosing
from volfluid.scene.settings import SimulationSettings, SineScript
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import scripted_speed, source_bounds, swept_bounds
from volfluid.solvers.liquid.emitters import Nozzle
from volfluid.solvers.liquid.limits import check_speeds
from volfluid.solvers.liquid.travel.journey import Journey
from volfluid.solvers.model import BodyModel, Scales
from volfluid.solvers.rigid.release import thrown_speed
from volfluid.solvers.state import ParticleState
from volfluid.solvers.units import gravity_in_spacings, tension_in_spacings

_LEAST_HEIGHT = 4.0  # of a fall or a depth, so that a film still has scales
_LEAST_SPEED = 1.0
# How many of the scene's diagonals a particle may fall below it. Where there is no nozzle or solid
# to fall away from, all the liquid is in free fall, and is kept far longer.
_FALL_PAST_THINGS = 2
_FALL_IN_THE_OPEN = 20
# Moves the thresholds of `quantised` off round numbers, where rounding could tip them either way.
_ROUNDING_OFFSET = 0.37


def quantised(scale: float, steps_per_octave: int = 8) -> float:
    """Return a power of 2^(1 / `steps_per_octave`) that lies 0.37 to 1.37 steps above `scale`.

    A small change of the scale then has no effect, so it has no gradient, and is the same on every
    device.
    """
    exponent = math.ceil(steps_per_octave * math.log2(scale) + _ROUNDING_OFFSET)
    return float(2 ** (exponent / steps_per_octave))


def _particle_bounds(particles: ParticleState) -> list[Array]:
    """Return the (2, 3) bounds of the particles' cells, in a list that is empty if they are."""
    if len(particles) == 0:
        return []
    centres = bounds_of_rows(particles.positions).cpu().numpy()
    return [centres + np.array([[-0.5], [0.5]])]


def _scripted_speed(settings: SimulationSettings, bodies: BodyModel) -> float:
    rigid = max((scripted_speed(thing) for thing in settings.movable), default=0.0)
    deforming = max((morph.top_speed() for morph in bodies.morphs.values()), default=0.0)
    return rigid / settings.fluid.spacing + deforming


def _shortest_period(settings: SimulationSettings) -> float:
    scripts = [thing.script for thing in settings.movable]
    periods = [script.period for script in scripts if isinstance(script, SineScript)]
    return min(periods, default=math.inf)


def measure_scales(
    settings: SimulationSettings,
    obstacles: Obstacles,
    bodies: BodyModel,
    particles: ParticleState,
    nozzles: Sequence[Nozzle],
    journey: Journey | None,
) -> Scales:
    """Return the scales of a scene with these first `particles`. Absurd speeds are refused.

    On a `journey` they are those that the scene would have at rest.
    """
    fluid = settings.fluid
    tank = settings.boundaries.tank
    gravity = gravity_in_spacings(np.array(fluid.gravity), fluid)
    g = float(np.linalg.norm(gravity))
    up = -gravity / g if g else np.array([0.0, 1.0, 0.0])

    def in_spacings(bounds: Array) -> Array:
        return np.asarray((bounds - obstacles.origin) / fluid.spacing)

    def heights(bounds: Array) -> Array:
        return np.asarray(corners(bounds) @ up)

    # The bounds of all that there is at the start.
    liquid = _particle_bounds(particles)
    emitters = settings.emitters
    solids = [in_spacings(swept_bounds(solid)) for solid in settings.boundaries.solids]
    lowest_of_route = min((heights(bounds).min() for bounds in solids), default=math.inf)
    if journey:
        emitters = tuple(replace(emitter, script=None) for emitter in emitters)
        solids = [solid.bounds(fluid.spacing) for solid in obstacles.solids]
    jets = [in_spacings(bounds) for bounds in source_bounds(emitters, tank)]
    free_solids = [solids[index] for index in np.flatnonzero(bodies.is_free)]
    everything = enclosing([*liquid, *jets, *solids] or [np.zeros((2, 3))])
    surroundings = obstacles.tank if tank else everything

    # Heights.
    ground = heights(surroundings).min()
    highest = heights(enclosing([*liquid, *jets, *free_solids] or [everything])).max()
    fall = max(highest - ground, _LEAST_HEIGHT)
    depth = max([_LEAST_HEIGHT, *(np.ptp(heights(bounds)) for bounds in liquid)])
    diagonals = _FALL_PAST_THINGS if jets or solids else _FALL_IN_THE_OPEN
    longest_fall = np.linalg.norm(everything[1] - everything[0]) * diagonals

    # Speeds.
    start_speed = float(top_speed(particles.velocities))
    check_speeds(settings, fall * fluid.spacing, start_speed * fluid.spacing)
    scripted = _scripted_speed(settings, bodies)
    scripted_at_first = scripted
    if journey:
        start_speed = journey.start_speed
        scripted_at_first = journey.scripted_speed(until=0.0)
    thrown = thrown_speed(bodies, obstacles, journey.velocity if journey else 0.0)
    given_speed = max(start_speed, scripted_at_first, thrown, *(nozzle.speed for nozzle in nozzles))
    tension = tension_in_spacings(fluid.surface_tension, fluid)
    speed = math.sqrt(2 * g * fall + given_speed**2 + tension)

    return Scales(
        depth=quantised(depth),
        span=float(np.linalg.norm(surroundings[1] - surroundings[0])),
        reference_speed=quantised(max(speed, _LEAST_SPEED)),
        start_speed=start_speed,
        scripted_speed=scripted,
        shortest_period=_shortest_period(settings),
        up=up,
        datum=ground * up,
        lowest_height=min(heights(everything).min(), lowest_of_route) - longest_fall,
    )

"""Carry whitewater from one frame of a liquid to the next.

It needs only the frames, so it serves imported particles as it does any solver's. A frame's stored
particles are its whole state.
"""

import copy
import math
from dataclasses import dataclass

from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.affine import affine
from volfluid.core.maths.tensors import hash_uniform
from volfluid.core.particles import Particles, local_origin
from volfluid.core.pytorch.transfer import constant, upload_like
from volfluid.core.runtime import floats
from volfluid.core.statistics.crowding import require_uncrowded
from volfluid.scene.settings import WhitewaterSettings
from volfluid.solids.motion import tank_displacement
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array, inverse_pose
from volfluid.solvers.whitewater.container import container_velocity
from volfluid.solvers.whitewater.liquid_field import LiquidField
from volfluid.solvers.whitewater.motion import advect_whitewater
from volfluid.solvers.whitewater.spawning import spawn_whitewater
from volfluid.solvers.whitewater.state import RandomDraw, WhitewaterState
from volfluid.solvers.whitewater.surroundings import Surroundings

_MAX_SUBSTEPS = 8  # in a frame. Up to that, each is at most one unit of time
_INSTANT = 1e-3  # a step in which nothing moves noticeably
_MEAN_RADII = 0.06, 0.17, 0.08  # of spray, foam and bubbles


def step(
    settings: WhitewaterSettings,
    state: WhitewaterState,
    liquid: tuple[Tensor, Tensor],
    surroundings: Surroundings,
    dt: float,
    frame: int,
) -> WhitewaterState:
    """Return the state at a `frame`, `dt` later. `liquid` is its positions and velocities."""
    # Move what is there. Between the frames, the liquid is taken to have flown straight.
    positions, velocities = liquid
    substeps = min(max(math.ceil(dt), 1), _MAX_SUBSTEPS)
    for remaining in reversed(range(substeps)):
        field = LiquidField(positions - velocities * (dt * remaining / substeps), velocities)
        state = advect_whitewater(state, field, surroundings, dt / substeps)

    # Spawn more, and let an instant's step sort those into kinds.
    room = max(settings.limit - len(state.ids), 0)
    spawned = spawn_whitewater(field, surroundings, settings.amount * dt, room, frame)
    return state.joined(advect_whitewater(spawned, field, surroundings, _INSTANT))


def next_whitewater(
    earlier: Particles | None,
    liquid: Particles,
    settings: WhitewaterSettings,
    poses: Array,
    time: float,
    elapsed: float,
    number: int,
) -> Particles:
    """Return the whitewater of frame `number` at a `time`, `elapsed` seconds after the `earlier`.

    The particles and the solids' (S, 4, 4) `poses` are in the world, in metres and seconds.
    """
    fluid = settings.fluid
    boundaries = settings.boundaries
    require_velocities(liquid, f"frame {number}")
    require_uncrowded(liquid.positions, fluid.spacing)

    # It is worked out at the velocity of a container that the liquid travels with.
    travel = container_velocity(liquid, boundaries, time, elapsed)
    if travel is not None:
        liquid = _boosted(liquid, -travel)
        earlier = None if earlier is None else _boosted(earlier, -travel, seconds=-elapsed)

    # Its axes and its origin are those that the tank has at this time.
    to_world = tank_displacement(boundaries.tank, time)
    to_tank = inverse_pose(to_world)
    if boundaries.tank_moves:
        liquid = _transformed(liquid, to_tank)
        earlier = None if earlier is None else _transformed(earlier, to_tank)
    origin = local_origin(liquid.positions, fluid.spacing)
    units = _Units(origin, fluid.spacing, speed=math.sqrt(fluid.gravity_scale * fluid.spacing))

    state = WhitewaterState.empty(origin.device)
    if earlier is not None and len(liquid):
        obstacles = Obstacles.of(boundaries, fluid.spacing, origin.cpu().numpy())
        gravity = to_tank[:3, :3] @ fluid.gravity / fluid.gravity_scale
        surroundings = Surroundings(
            obstacles.posed(to_tank @ poses), constant(tuple(gravity), origin.device)
        )
        dt = elapsed * units.speed / units.length
        state = units.state_of(earlier)
        state = step(settings, state, units.motion_of(liquid), surroundings, dt, number)

    particles = units.particles_of(state)
    if boundaries.tank_moves:
        particles = _transformed(particles, to_world)
    return particles if travel is None else _boosted(particles, travel)


def require_velocities(liquid: Particles, name: str) -> None:
    """Refuse particles that whitewater cannot be made from. `name` says where they come from."""
    if liquid.velocities is None and len(liquid):
        raise InputError(
            f"{name} has no velocities, which whitewater needs; export them with the particles, "
            "or set whitewater.enabled = false"
        )


def _boosted(particles: Particles, velocity: Array, seconds: float = 0.0) -> Particles:
    """Return the particles with a (3,) `velocity` added, and moved by that for some `seconds`."""
    moved = copy.copy(particles)
    moved.positions = particles.positions + upload_like(seconds * velocity, particles.positions)
    if particles.velocities is not None:
        moved.velocities = particles.velocities + upload_like(velocity, particles.velocities)
    return moved


def _transformed(particles: Particles, matrix: Array) -> Particles:
    """Return the particles moved by a rigid (4, 4) transform."""
    moved = copy.copy(particles)
    moved.positions = affine(matrix, particles.positions)
    if particles.velocities is not None:
        moved.velocities = affine(matrix[:3, :3], particles.velocities)
    return moved


@dataclass(frozen=True)
class _Units:
    """Converts between metres and seconds, and whitewater's own units about a local origin."""

    origin: Tensor  # (3,) metres
    length: float  # the spacing, in metres
    speed: float  # √(g x spacing), in m/s

    def motion_of(self, particles: Particles) -> tuple[Tensor, Tensor]:
        """Return the particles' positions and velocities, as float32."""
        positions = floats((particles.positions - self.origin) / self.length)
        if particles.velocities is None:
            return positions, positions.new_zeros(positions.shape)
        return positions, floats(particles.velocities / self.speed)

    def state_of(self, whitewater: Particles) -> WhitewaterState:
        positions, velocities = self.motion_of(whitewater)
        attributes = whitewater.attributes
        return WhitewaterState(
            positions, velocities, attributes["life"], whitewater.ids, attributes["kind"]
        )

    def particles_of(self, state: WhitewaterState) -> Particles:
        """Return a state as a frame holds it. Radii vary by ±40 %, and shrink as life runs out."""
        mean_radii = constant(_MEAN_RADII, state.ids.device)[state.kinds.long()]
        radii = mean_radii * (0.6 + 0.8 * hash_uniform(state.ids, RandomDraw.RADIUS))
        return Particles(
            state.positions.double() * self.length + self.origin,
            state.velocities * self.speed,
            spacing=self.length,
            ids=state.ids,
            attributes={
                "kind": state.kinds,
                "radius": self.length * radii * state.life.sqrt(),
                "life": state.life,
            },
        )

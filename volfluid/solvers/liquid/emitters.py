"""Nozzles that add liquid along parallel streamlines. Lengths are in particle spacings.

In a nozzle's own frame, its opening lies in the x-y plane and the jet leaves along z.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.core.maths.rows import Rows, rows_near
from volfluid.core.maths.tensors import GOLDEN_STEP, hash_uniform, lattice, length
from volfluid.core.neighbours.interpolation import nearest_distances
from volfluid.core.pytorch.transfer import upload_like
from volfluid.core.statistics.bounds import corners
from volfluid.scene.settings import EmitterSettings
from volfluid.solids.motion import displacement
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array, inverse_pose, perpendicular_axes, pose, view_basis
from volfluid.solvers.control import Control, Driven, Inlet
from volfluid.solvers.state import ParticleState, State
from volfluid.solvers.tank_frame import TankFrame
from volfluid.solvers.walls.reference import CLEARANCE, Walls

_BARREL_LENGTH = 2.0  # this far in front of the nozzle, the liquid keeps the jet's velocity
# In a step that takes a jet farther than this, as the FLIP solver's do, it matters when a particle
# leaves the barrel, and what a new one meets on its way.
_SHORT_TRAVEL = 1.0

_MIN_PITCH = 0.8  # the least distance between a rectangle's streamlines
_MAX_PITCH = 1.25
_MAX_PAIRS = 1 << 26  # of particles whose distances are held in memory at once
_MANY_PAIRS = 1 << 20  # from which on the cell grid is worth loading its kernels

# A particle that would be born in a wall, or nearer to another than `_ENOUGH_ROOM`, tries places
# further along its streamline. So a nozzle keeps its rate under water. The particle is left out
# only if none of those places has `_LEAST_ROOM`.
_ENOUGH_ROOM = 0.6
_LEAST_ROOM = 0.25
_TRIED_OFFSETS = torch.tensor([0.0, 0.3, 0.6], dtype=torch.float64, device="cpu")


class _Stretch(NamedTuple):
    """A part of a jet, from `behind` the nozzle to `ahead` of it, widened by a `margin`."""

    behind: float
    ahead: float
    margin: float


class Drive(NamedTuple):
    """What a running nozzle dictates for one step."""

    driven: Driven
    inlet: Inlet


class Emission(NamedTuple):
    """The particles that left a nozzle during a step."""

    particles: ParticleState  # as they are at the end of the step
    birth_times: Tensor  # (N,)


def _disc_streamlines(radius: float) -> Array:
    """Return (L, 2) points of a unit lattice, as many as a disc's area."""
    reach = math.ceil(radius) + 1
    plane = lattice((2 * reach + 1, 2 * reach + 1, 1))[:, :2].numpy() - reach
    by_distance = np.argsort((plane**2).sum(1), kind="stable")
    count = max(1, round(math.pi * radius**2))
    disc = plane[by_distance[:count]]
    return np.asarray(disc - disc.mean(0))


def _rectangle_streamlines(sides: Array) -> tuple[Array, float]:
    """Return (L, 2) points that fill a rectangle from side to side, and the area that each has."""
    counts = sides.round().clip(min=1)
    pitch = (sides / counts).clip(_MIN_PITCH, _MAX_PITCH)
    plane = lattice((*counts.astype(int), 1))[:, :2].numpy()
    return (plane - plane.mean(0)) * pitch, float(pitch.prod())


def _distance_to_nearest(points: Tensor, others: Tensor) -> Tensor:
    """Return the distance from each of (N, 3) `points` to the nearest of (M, 3) `others`.

    One that is over two spacings may be given as two.
    """
    if len(points) * len(others) >= _MANY_PAIRS and points.dtype is torch.float32:
        return nearest_distances(others, points)
    distances = []
    for chunk in points.split(1 + _MAX_PAIRS // len(others)):
        pairs = torch.cdist(chunk, others, compute_mode="donot_use_mm_for_euclid_dist")
        distances.append(pairs.amin(1))
    return torch.cat(distances)


class Nozzle:
    """One emitter. Each of its streamlines releases particles at even intervals.

    Attributes:
        speed: of the jet, against the nozzle.
    """

    def __init__(
        self, emitter: EmitterSettings, tank_frame: TankFrame, spacing: float, origin: Array
    ) -> None:
        self._emitter = emitter
        self._tank_frame = tank_frame
        self._half_size = np.array(emitter.half_size) / spacing

        direction = np.array(emitter.direction) / np.linalg.norm(emitter.direction)
        if emitter.is_round:
            self._streamlines = _disc_streamlines(self._half_size[0])
            self._streamline_area = 1.0
            axes = np.vstack([perpendicular_axes(direction), direction])
        else:
            self._streamlines, self._streamline_area = _rectangle_streamlines(2 * self._half_size)
            axes = view_basis(direction)
        self._rest_pose = pose((np.array(emitter.position) - origin) / spacing, axes.T)

        if emitter.rate is None:
            self.speed = emitter.speed / spacing
        else:  # the streamlines' area is not quite the nozzle's, so the speed makes up for it
            area = len(self._streamlines) * self._streamline_area
            self.speed = emitter.rate / spacing**3 / area

        # Each streamline runs out of step with the others. Flat layers would part when stretched.
        self._phases = np.arange(len(self._streamlines)) * GOLDEN_STEP % 1

    def top_speed(self, since: float, until: float, frame_velocity: Array) -> float:
        """Return a bound on the jet's speed between two times, the nozzle's own included.

        It is as seen from a frame with the (3,) `frame_velocity`.
        """
        field = self._velocity_field(since, until)
        at_centre = np.linalg.norm(field[:, 3] - frame_velocity)
        by_turning = np.linalg.norm(field[:, :2], axis=0) @ self._half_size
        return float(at_centre + by_turning)

    def runs_at(self, time: float) -> bool:
        return self._emitter.start <= time < self._emitter.stop

    def drive(self, state: State, control: Control, gravity: Array) -> Drive:
        """Dictate the jet's velocity to the liquid just in front of a nozzle that is running.

        The (3,) `gravity` is in the tank's axes.
        """
        barrel = _Stretch(behind=0.5, ahead=_BARREL_LENGTH, margin=0.5)
        rows, local = self._near_jet(state, barrel)

        jet = affine(self._velocity_field(state.time, state.time + control.duration), local)
        share = self._is_in_jet(local, barrel).to(local.dtype)
        travel = self.speed * control.duration
        if travel > _SHORT_TRAVEL:  # the step's forces act only from when a particle gets free
            free_times = self._free_times(local[:, 2] + travel, control.lag_after)
            share *= 1 - (free_times / control.dt).clamp(0, 1)
            jet += free_times.clamp_max(0).outer(upload_like(gravity, jet))

        positions = state.particles.positions
        driven = Driven(positions.new_zeros(len(positions)), positions.new_zeros(positions.shape))
        driven.share[rows] = share
        driven.velocities[rows] = jet

        # The inlet is the first layer in which no streamline lacks a particle that had no room.
        start = float(_TRIED_OFFSETS[-1])
        is_within = self._is_in_jet(local, _Stretch(behind=-start, ahead=start + 1, margin=0.0))
        direction = self._pose(state.time)[:3, 2]
        return Drive(driven, Inlet(rows, is_within, self.speed, direction))

    def emit(self, state: State, since: float, walls: Walls, gravity: Array) -> Emission | None:
        """Return the particles that were born between `since` and the `state`'s time, if any.

        The (3,) `gravity` is in the tank's axes.
        """
        until = state.time
        streamlines, birth_times = self._births(since, until)
        if len(birth_times) == 0:
            return None

        travelled = (until - birth_times) * self.speed
        local = torch.from_numpy(np.column_stack([streamlines, travelled]))
        if travelled.max() > _SHORT_TRAVEL:
            positions, room = self._carry(state, local, walls)
        else:
            positions, room = self._find_room(state, local)
        velocities = affine(self._velocity_field(since, until), local)
        velocities += self._free_times(local[:, 2], state.lag).outer(torch.tensor(gravity))

        # As one table, the new values take one upload, and the selection one read-back.
        from_host = torch.cat([velocities, torch.from_numpy(birth_times)[:, None]], 1)
        table = torch.cat([positions, from_host.to(positions, non_blocking=True)], 1)
        table = table[room > _LEAST_ROOM]
        born_at = table[:, 6]

        ids = torch.arange(state.next_id, state.next_id + len(table), device=table.device)
        particles = ParticleState.new(table[:, :3], table[:, 3:6], ids)
        share = self._emitter.share
        attributes = {share: torch.ones_like(born_at)} if share else {}
        expiry = born_at + self._emitter.lifetime
        return Emission(replace(particles, expiry=expiry, attributes=attributes), born_at)

    def _free_times(self, distances: Tensor, lag: float) -> Tensor:
        """Return how long gravity has acted on the velocities at (N,) `distances` along the jet.

        Each particle falls from the instant when it leaves the barrel, or every step would make a
        bead. Velocities that `lag` are taken back by that, even to before this instant.
        """
        times_in_flight = (distances - _BARREL_LENGTH) / self.speed
        return (times_in_flight - lag).where(times_in_flight > 0, 0.0)

    def _pose(self, time: float) -> Array:
        """Return the (4, 4) matrix from the nozzle's frame to the tank's."""
        if self._emitter.script is None:
            return self._rest_pose
        moved = displacement(self._emitter, np.array(self._emitter.position), time)
        in_world = self._tank_frame.in_spacings(moved) @ self._rest_pose
        return inverse_pose(self._tank_frame.to_world(time)) @ in_world

    def _pose_in(self, state: State) -> Array:
        """Return the (4, 4) matrix from the nozzle's frame to a state's positions."""
        in_tank = self._pose(state.time)
        return pose(in_tank[:3, 3] - state.offset, in_tank[:3, :3])

    def _velocity_field(self, since: float, until: float) -> Array:
        """Return the (3, 4) matrix from a point of the nozzle's frame to the jet's velocity."""
        start = self._pose(since)
        field = (self._pose(until) - start)[:3] / (until - since)
        field[:, 3] += self.speed * start[:3, 2]
        return field

    def _near_jet(self, state: State, stretch: _Stretch) -> tuple[Rows, Tensor]:
        """Return rows that include all of a stretch, and their points in the nozzle's frame."""
        to_tank = self._pose_in(state)
        half_size = self._half_size + stretch.margin
        own_bounds = np.array([[*-half_size, -stretch.behind], [*half_size, stretch.ahead]])
        in_tank = corners(own_bounds) @ to_tank[:3, :3].T + to_tank[:3, 3]

        positions = state.particles.positions.detach()
        rows = rows_near(positions, np.stack([in_tank.min(0), in_tank.max(0)])[None])
        return rows, affine(inverse_pose(to_tank), positions[rows])

    def _is_in_jet(self, local: Tensor, stretch: _Stretch) -> Tensor:
        """Tell which (N, 3) points of the nozzle's frame lie in a stretch of its jet."""
        x, y, along = local.unbind(1)
        half_width, half_height = (self._half_size + stretch.margin).tolist()
        if self._emitter.is_round:
            in_section = x.hypot(y) < half_width
        else:
            in_section = (x.abs() < half_width) & (y.abs() < half_height)
        in_stretch = (along > -stretch.behind) & (along < stretch.ahead)
        return torch.logical_and(in_section, in_stretch)

    def _births(self, since: float, until: float) -> tuple[Array, Array]:
        """Return the (N, 2) streamline and the (N,) time of each birth between two times."""
        emitter = self._emitter
        layer_rate = self.speed * self._streamline_area  # births per second, on each streamline
        layers_before = (min(since, emitter.stop) - emitter.start) * layer_rate
        layers_after = (min(until, emitter.stop) - emitter.start) * layer_rate

        layers = np.arange(max(math.floor(layers_before), 0), math.ceil(layers_after))
        due = layers[:, None] + self._phases
        layer, streamline = np.nonzero((layers_before <= due) & (due < layers_after))
        return self._streamlines[streamline], emitter.start + due[layer, streamline] / layer_rate

    def _find_room(self, state: State, local: Tensor) -> tuple[Tensor, Tensor]:
        """Find a place for each new particle, at or beyond its (N, 3) point in the nozzle's frame.

        Return the (N, 3) places in the tank's frame, and how much room each has.
        """
        existing = state.particles.positions.detach()
        tried = local[:, None] + _TRIED_OFFSETS[:, None] * torch.eye(3)[2]
        tried = affine(self._pose_in(state), tried.view(-1, 3))
        room = _room_among_walls(state.bodies.obstacles, tried).to(existing, non_blocking=True)
        tried = tried.to(existing, non_blocking=True)

        reach = _Stretch(behind=1.0, ahead=float(local[:, 2].max()) + 2.0, margin=2.0)
        rows, existing_local = self._near_jet(state, reach)
        near = existing[rows][self._is_in_jet(existing_local, reach)]
        if len(near):
            room = room.minimum(_distance_to_nearest(tried, near))

        # The room is capped at what is enough, so the first place that has enough is taken.
        room, best = room.view(len(local), -1).max(1)
        places = tried.view(len(local), -1, 3).take_along_dim(best[:, None, None], 1)[:, 0]
        return places, room

    def _carry(self, state: State, local: Tensor, walls: Walls) -> tuple[Tensor, Tensor]:
        """As `_find_room`, for a long step. Each particle goes to its point, or up to a wall.

        Other particles are no hindrance, since a solver with such steps has its pressure on a grid.
        """
        obstacles = state.bodies.obstacles
        to_tank = self._pose_in(state)
        near_nozzle = local.clone()
        near_nozzle[:, 2] = _SHORT_TRAVEL  # clear of a wall that the nozzle lies on
        starts = affine(to_tank, near_nozzle)
        room = _room_among_walls(obstacles, starts)

        # A streamline's particles that a wall stops are spread out, or they would share one point.
        ids = torch.arange(len(local)) + state.next_id
        across = torch.zeros_like(local)
        for axis in range(2):
            across[:, axis] = hash_uniform(ids, axis) - 0.5

        on_host = starts, affine(to_tank, local) - starts, affine(to_tank[:3, :3], across), room
        existing = state.particles.positions
        starts, ways, sideways, room = (one.to(existing, non_blocking=True) for one in on_host)

        places, _ = walls.move(obstacles, obstacles, starts, ways, 1.0, 0.0)
        sideways *= length(starts + ways - places).clamp_max(1)[:, None]
        places, _ = walls.move(obstacles, obstacles, places, sideways, 1.0, 0.0)
        return places, room


def _room_among_walls(obstacles: Obstacles, points: Tensor) -> Tensor:
    """Return `_ENOUGH_ROOM` for each point that is clear of all walls, and 0 for the others."""
    return torch.where(obstacles.clearance(points) >= CLEARANCE, _ENOUGH_ROOM, 0.0)

"""What takes particles out of a simulation. Lengths are in particle spacings."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.inline import greater
from volfluid.core.maths.rows import rows_near
from volfluid.core.maths.tensors import dot
from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    Static,
    Vectors,
    floats,
    kernel,
    qd,
    schedule,
)
from volfluid.core.statistics.bounds import grown
from volfluid.scene.settings import BoundarySettings, SolidSettings
from volfluid.solids.distance_kernels import (
    POSE,
    ROW,
    Boundaries,
    boundaries_of,
    own_distance,
    to_own,
)
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solvers.liquid.travel.recentring import shifted
from volfluid.solvers.model import Model
from volfluid.solvers.state import ParticleState, State

_LEAST_THICKNESS = 0.999  # of a drain: one spacing, less rounding
_LEAST_STRIDE = 0.5  # along a particle's way, which is short enough for any drain to hold a sample
_LEAST_SHARE = 1e-3  # of that way, which bounds the loop for a particle that has blown up
_MESH_SKIN = 1.0  # at most, by which a mesh reaches beyond its bounds


@kernel(has_meshes=EITHER)
def _catch_leaps(
    drains: Boundaries,
    has_meshes: Static,
    starts: Vectors,
    ends: Vectors,
    since: float,
    dt: float,
    expiry: Floats,
) -> None:
    """Let each particle expire when its straight way through a step enters a drain.

    The way is followed by sphere tracing. One that is too short to cross a drain is skipped.
    """
    schedule(Cost.LIGHT)
    for i in range(starts.shape[0]):
        way = (ends[i] - starts[i]).norm()
        if way > _LEAST_THICKNESS:
            for drain in range(drains.rows.shape[0] // ROW):
                row = drain * ROW
                share = 0.0
                while share < 1.0:
                    point = starts[i] + share * (ends[i] - starts[i])
                    own_point = to_own(drains.rows, row + POSE, point)
                    distance, _ = own_distance(
                        drains.rows, drains.grids, row, own_point, has_meshes
                    )
                    if distance < 0.0:
                        expiry[i] = qd.min(expiry[i], since + share * dt)
                        break
                    share += greater(greater(distance, _LEAST_STRIDE) / way, _LEAST_SHARE)


def _check_drain(model: Model, index: int, drain: Obstacle) -> None:
    """Refuse a drain that has no inside, or that is too thin for the particles to find."""
    parts = drain.geometry.parts
    if parts and parts.body is None:
        raise InputError(f"drain[{index}]: its mesh has no inside; fill its holes")

    bounds = (drain.geometry.bounds() - model.origin) / model.spacing
    low, high = bounds.clip(*model.obstacles.tank)
    thickness = min(np.min(high - low), 2 * drain.half.min())
    if thickness < _LEAST_THICKNESS:
        raise InputError(
            f"drain[{index}] would miss particles, since less than fluid.spacing "
            f"({model.spacing:g} m) of its thickness lies in the tank; enlarge or move it"
        )


class Sinks:
    """Drains, the emitters' lifetimes, and the depth at which liquid has fallen away for good.

    Attributes:
        drain_bounds: the (2, 3) bounds of each drain.
    """

    def __init__(self, model: Model) -> None:
        settings = model.settings
        shapes = BoundarySettings(solids=tuple(SolidSettings(shape) for shape in settings.drains))
        self._obstacles = Obstacles.of(shapes, model.spacing, model.origin)
        self._drains = self._obstacles.solids
        for index, drain in enumerate(self._drains):
            _check_drain(model, index, drain)
        self.drain_bounds = tuple(drain.bounds(model.spacing) for drain in self._drains)

        self._catches_leaps = bool(self._drains) and model.backend == "compiled"
        self._scales = model.scales
        self._can_fall_away = settings.boundaries.tank is None and any(settings.fluid.gravity)
        can_expire = any(emitter.lifetime < math.inf for emitter in settings.emitters)
        self._removes_any = self._can_fall_away or can_expire or bool(self._drains)

    def remaining(self, particles: ParticleState, time: float) -> ParticleState:
        """Return the particles that stay at a `time`. They lie about the model's origin."""
        if not self._removes_any:
            return particles
        return particles.where(self._stays(particles.positions.detach(), particles.expiry, time))

    def retire(self, state: State) -> State:
        """Remove the particles that do not stay, and count them."""
        if not self._removes_any:
            return state
        particles = state.particles
        positions = state.with_offset_added(particles.positions.detach())
        remaining = particles.where(self._stays(positions, particles.expiry, state.time))
        removed = len(particles) - len(remaining)
        return replace(state, particles=remaining, retired=state.retired + removed)

    def catch_leaps(self, start: State, end: State) -> State:
        """Let the particles expire that a long step has carried into a drain, or right through it.

        Both states have the same rows. The solvers that run in plain torch take no such steps.
        """
        if not self._catches_leaps or len(end.particles) == 0:
            return end
        expiry = end.particles.expiry.clone(memory_format=torch.contiguous_format)
        _catch_leaps(
            boundaries_of(shifted(self._obstacles, end.offset), expiry.device),
            any(drain.grid is not None for drain in self._drains),
            floats(start.particles.positions),
            floats(end.particles.positions),
            start.time,
            end.time - start.time,
            expiry,
        )
        return end.with_particles(expiry=expiry)

    def _stays(self, positions: Tensor, expiry: Tensor, time: float) -> Tensor:
        """Tell which particles have neither expired, nor fallen away, nor entered a drain."""
        stays = expiry > time
        if self._can_fall_away:
            up = constant(tuple(self._scales.up), positions.device, positions.dtype)
            # A position that is not a number stays, for the test of divergence to find.
            stays &= ~(dot(positions, up) < self._scales.lowest_height)
        for drain, bounds in zip(self._drains, self.drain_bounds, strict=True):
            rows = rows_near(positions, grown(bounds, _MESH_SKIN)[None])
            distance, _ = drain.own_distance(drain.to_own(positions[rows]))
            stays[rows] &= torch.ge(distance, 0)
        return stays

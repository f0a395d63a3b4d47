"""What takes particles out of a simulation. Lengths are in particle spacings."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import dot
from volfluid.core.pytorch.transfer import constant
from volfluid.scene.settings import BoundarySettings, SolidSettings
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solvers.liquid.travel.carriers import bounds_of
from volfluid.solvers.model import Model
from volfluid.solvers.state import ParticleState, State

_LEAST_THICKNESS = 0.999  # of a drain: one spacing, less rounding


def _check_drain(model: Model, index: int, drain: Obstacle) -> None:
    """Refuse a drain that has no inside, or that particles could leap over."""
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
        self._drains = Obstacles.of(shapes, model.spacing, model.origin).solids
        for index, drain in enumerate(self._drains):
            _check_drain(model, index, drain)
        self.drain_bounds = tuple(bounds_of(drain, model.spacing) for drain in self._drains)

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

    def _stays(self, positions: Tensor, expiry: Tensor, time: float) -> Tensor:
        """Tell which particles have neither expired, nor fallen away, nor entered a drain."""
        stays = expiry > time
        if self._can_fall_away:
            up = constant(tuple(self._scales.up), positions.device, positions.dtype)
            # A position that is not a number stays, for the test of divergence to find.
            stays &= ~(dot(positions, up) < self._scales.lowest_height)
        for drain in self._drains:
            distance, _ = drain.own_distance(drain.to_own(positions))
            stays &= torch.ge(distance, 0)
        return stays

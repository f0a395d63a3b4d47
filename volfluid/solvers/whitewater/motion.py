"""How whitewater moves and ages. Spray flies, foam rides on the surface, and bubbles rise."""

import math

import torch
from torch import Tensor

from volfluid.core.maths.tensors import hash_uniform, length, unit
from volfluid.core.pytorch.transfer import constant
from volfluid.solvers.whitewater.liquid_field import FieldSample, LiquidField
from volfluid.solvers.whitewater.state import BUBBLE, FOAM, SPRAY, RandomDraw, WhitewaterState
from volfluid.solvers.whitewater.surroundings import Surroundings

# A particle is spray up to the first fill, a bubble above the second, and foam in between.
_SPRAY_FILL = 0.15
_BUBBLE_FILL = 0.8
_MIN_OPEN_FRACTION = 0.2  # of a neighbourhood beside walls, which the fill is divided by

_AIR_DRAG = 0.02  # on spray, which it slows by this times the squared speed
_RISE_SPEED = 0.9  # of the mean bubble, through the liquid
_BUBBLE_DRAG = 1.5  # the rate at which a bubble takes on that velocity
# Foam takes one Newton step toward the surface. These bound the slope that it divides by, and its
# length.
_MIN_SLOPE = 0.2
_MAX_SURFACE_STEP = 0.7

_MIN_LIFETIME = 6.0  # of foam on its own
_MAX_LIFETIME = 22.0
_PATCH_CELL = 1.5  # the edge of the cells in which foam is counted
_PATCH_COUNT = 20.0  # foam particles in a cell that halve its decay
_MAX_PATCH_SLOWING = 3
# Rates of decay, relative to lone foam's.
_SLOW_DECAY = 0.25  # of spray and bubbles
_BURST_DECAY = 8.25  # of spray on a dry wall
_BURST_WALL_DENSITY = 0.1  # of its neighbourhood, from which spray counts as on a wall

_HASH_PRIMES = 73856093, 19349663, 83492791  # the usual ones of spatial hashing
_HASH_SIZE = 1 << 20


def advect_whitewater(
    state: WhitewaterState, liquid: LiquidField, surroundings: Surroundings, dt: float
) -> WhitewaterState:
    """Move the particles on by `dt`, to the instant of `liquid`, and drop those that are spent."""
    # Each goes on by its own momentum, and what it then finds around it decides its kind.
    positions, own_velocities = _coast(state, surroundings, dt)
    contact = surroundings.contact(positions)
    sample = _without_walls(liquid.sample(positions), contact.density, contact.gradient)
    kinds = torch.full_like(state.kinds, FOAM)
    kinds.masked_fill_(sample.fill <= _SPRAY_FILL, SPRAY)
    kinds.masked_fill_(sample.fill > _BUBBLE_FILL, BUBBLE)

    # The liquid drags foam and bubbles along. The trapezoidal rule adds the way that this makes.
    velocities = _dragged(own_velocities, state.ids, kinds, sample, surroundings.gravity, dt)
    correction = (velocities - own_velocities) * (dt / 2) + _way_to_surface(kinds, sample)
    positions, _ = surroundings.move(positions, correction, 1.0)

    # Each ages by a lifetime of its own.
    longevity = hash_uniform(state.ids, RandomDraw.LIFETIME)
    lifetimes = _MIN_LIFETIME + (_MAX_LIFETIME - _MIN_LIFETIME) * longevity
    life = state.life - dt * _decay_rates(positions, kinds, contact.density) / lifetimes
    return WhitewaterState(positions, velocities, life, state.ids, kinds).selected(life > 0)


def _coast(state: WhitewaterState, surroundings: Surroundings, dt: float) -> tuple[Tensor, Tensor]:
    """Return the positions and velocities after `dt` with no liquid, in which only spray falls."""
    before = state.velocities
    falling = (before + dt * surroundings.gravity) / (1 + _AIR_DRAG * dt * length(before))[:, None]
    after = torch.where((state.kinds == SPRAY)[:, None], falling, before)
    mean = (before + after) / 2
    positions, mean_after_walls = surroundings.move(state.positions, mean, dt)
    return positions, after + mean_after_walls - mean


def _without_walls(sample: FieldSample, wall_density: Tensor, wall_gradient: Tensor) -> FieldSample:
    """Take the fill as a share of only the open space, so that a wall is no free surface."""
    open_fraction = (1 - wall_density).clamp_min(_MIN_OPEN_FRACTION)
    fill = sample.fill / open_fraction
    slope = (sample.slope + fill[:, None] * wall_gradient) / open_fraction[:, None]
    return FieldSample(fill, slope, sample.velocity)


def _dragged(
    velocities: Tensor, ids: Tensor, kinds: Tensor, sample: FieldSample, gravity: Tensor, dt: float
) -> Tensor:
    """Return spray's own velocities, the liquid's for foam, and a rising one for bubbles."""
    rise_speeds = _RISE_SPEED * (0.5 + hash_uniform(ids, RandomDraw.RISE_SPEED))
    terminal = sample.velocity - rise_speeds[:, None] * gravity
    of_bubbles = terminal.lerp(velocities, math.exp(-_BUBBLE_DRAG * dt))
    in_liquid = torch.where((kinds == BUBBLE)[:, None], of_bubbles, sample.velocity)
    return torch.where((kinds == SPRAY)[:, None], velocities, in_liquid)


def _way_to_surface(kinds: Tensor, sample: FieldSample) -> Tensor:
    """Return the (N, 3) step that takes foam toward a fill of ½, and 0 for the other kinds."""
    distance = (0.5 - sample.fill) / length(sample.slope).clamp_min(_MIN_SLOPE)
    distance = distance.clamp(-_MAX_SURFACE_STEP, _MAX_SURFACE_STEP).where(kinds == FOAM, 0.0)
    return distance[:, None] * unit(sample.slope)


def _decay_rates(positions: Tensor, kinds: Tensor, wall_density: Tensor) -> Tensor:
    """Return how fast each particle ages, relative to lone foam. A dense patch lasts longer."""
    is_foam = kinds == FOAM
    slowing = (1 + _foam_nearby(positions, is_foam) / _PATCH_COUNT).clamp_max(_MAX_PATCH_SLOWING)
    rates = torch.where(is_foam, 1 / slowing, _SLOW_DECAY)
    is_stranded = (kinds == SPRAY) & (wall_density > _BURST_WALL_DENSITY)
    return rates.masked_fill_(is_stranded, _BURST_DECAY)


def _foam_nearby(positions: Tensor, is_foam: Tensor) -> Tensor:
    """Return the number of foam particles in each particle's cell of a hashed grid."""
    primes = constant(_HASH_PRIMES, positions.device, torch.int64)
    x, y, z = ((positions / _PATCH_CELL).floor().long() * primes).unbind(1)
    slots = (x ^ y ^ z) & (_HASH_SIZE - 1)
    counts = positions.new_zeros(_HASH_SIZE, dtype=torch.int32)
    return counts.index_add_(0, slots, is_foam.int())[slots]

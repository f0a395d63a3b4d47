"""Where whitewater comes from: fast liquid that traps air, or that rides on a wave's crest."""

import math

import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum, hash_uniform, length
from volfluid.solvers.whitewater.liquid_field import LiquidField
from volfluid.solvers.whitewater.state import FOAM, RandomDraw, WhitewaterState
from volfluid.solvers.whitewater.surroundings import Surroundings

# The ranges over which each potential's part in the rate rises from 0 to 1.
_TRAPPED_AIR_RANGE = 2.0, 9.0
_WAVE_CREST_RANGE = 0.6, 2.5
_SQUARED_SPEED_RANGE = 2.0, 16.0
_SPAWN_RATE = 3.0  # from one liquid particle in a unit of time, for either potential in full
_POSITION_SPREAD = 1.1  # how far from its parent a particle may start, along each axis
_VELOCITY_SPREAD = 0.12  # and how far its velocity may differ, as a share of the parent's speed
# Of more fast particles than this, a sample stands for all. That trades time against the grain of
# new whitewater: among a million, a parent stands for a cube three spacings wide.
_MOST_PARENTS = 1 << 15


def _ramp(values: Tensor, limits: tuple[float, float]) -> Tensor:
    low, high = limits
    return ((values - low) / (high - low)).clamp(0, 1)


def _sample_of_rows(rows: Tensor, first_id: int) -> tuple[Tensor, int]:
    """Return one at random of every few of some `rows`, and how many each stands for."""
    stride = math.ceil(len(rows) / _MOST_PARENTS)
    groups = torch.arange(len(rows) // stride, device=rows.device)
    choices = (stride * hash_uniform(groups + first_id, RandomDraw.PARENT)).long()
    return rows[stride * groups + choices], stride


def _choose_parents(liquid: LiquidField, duration: float, room: int, first_id: int) -> Tensor:
    """Return for each new particle the row of the liquid particle that spawns it."""
    squared_speeds = liquid.squared_speeds()
    fast = (squared_speeds > _SQUARED_SPEED_RANGE[0]).nonzero()[:, 0]
    if len(fast) == 0 or room == 0:
        return fast[:0]

    rows, stride = _sample_of_rows(fast, first_id)
    energy = _ramp(squared_speeds[rows], _SQUARED_SPEED_RANGE)
    trapped_air, wave_crest = liquid.potentials(rows)
    rates = energy * (_ramp(trapped_air, _TRAPPED_AIR_RANGE) + _ramp(wave_crest, _WAVE_CREST_RANGE))
    expected = rates.double() * (duration * _SPAWN_RATE * stride)
    # Near the limit every rate is scaled down, so that the first particles do not take all room.
    expected *= (room / fixed_sum(expected).clamp_min(1e-9)).clamp_max(1)

    counts = (expected + hash_uniform(rows + first_id, RandomDraw.SPAWN_COUNT)).long()  # at random
    return torch.repeat_interleave(rows, counts)[:room]


def spawn_whitewater(
    liquid: LiquidField, surroundings: Surroundings, duration: float, room: int, frame: int
) -> WhitewaterState:
    """Return what the liquid spawns in a `duration`, up to `room` particles. All start as foam."""
    first_id = frame << 32
    parents = _choose_parents(liquid, duration, room, first_id)
    ids = torch.arange(len(parents), device=parents.device) + first_id

    # The sum of two uniform numbers, less 1, lies from -1 to 1 and is most often near 0.
    along_axes = [
        hash_uniform(ids, RandomDraw.FIRST_OFFSET + axis)
        + hash_uniform(ids, RandomDraw.SECOND_OFFSET + axis)
        - 1
        for axis in range(3)
    ]
    offsets = torch.stack(along_axes, 1)
    positions, velocities = liquid.motion_of(parents)
    positions, _ = surroundings.move(positions, offsets, _POSITION_SPREAD)
    velocities = velocities + _VELOCITY_SPREAD * length(velocities)[:, None] * offsets

    life = torch.ones_like(positions[:, 0])
    kinds = torch.full_like(ids, FOAM, dtype=torch.int32)
    return WhitewaterState(positions, velocities, life, ids, kinds)

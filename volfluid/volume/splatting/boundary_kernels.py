"""The tank and the solids inside the splat's kernels: the compiled side of `boundaries`.

Each brick has a *mask* with a bit for each solid, which is set if that solid is near. It is a row
of 32-bit words. A voxel visits only the solids of its brick's mask, and a fine brick tests only
those of its coarse parent's.
"""

import math

import torch
from torch import Tensor

from volfluid.core.maths.inline import (
    clear_lowest_bit,
    lesser,
    load_vec,
    lowest_bit,
    min_component,
    shift_left,
)
from volfluid.core.runtime import Cost, Ints, IntVec, Longs, Vec, func, kernel, qd, schedule
from volfluid.solids.distance_kernels import (
    HALF,
    KIND,
    MESH,
    MIDDLE,
    POSE,
    POSE_SIZE,
    ROW,
    Boundaries,
    own_distance,
    to_own,
)
from volfluid.volume.brick_keys import coords_of
from volfluid.volume.bricks import BRICK, Bricks
from volfluid.volume.splatting.boundaries import NOTHING_NEAR, OBLIQUE_REACH

_WORD_BITS = 32


@func
def is_tank_turned(walls: Boundaries) -> int:
    """Tell whether the tank's walls may lie at an angle to the grid."""
    return int(walls.tank_turns != 0.0)


@func
def in_tank(walls: Boundaries, point: Vec) -> Vec:
    """Return a point in the frame that the tank's corners are given in, as `Obstacles.in_tank`."""
    local = point
    if is_tank_turned(walls):
        local = to_own(walls.rows, walls.rows.shape[0] - POSE_SIZE, point)
    return local


@func
def tank_distance(walls: Boundaries, point: Vec) -> float:
    """Return the signed distance from the tank's walls, positive inside."""
    local = in_tank(walls, point)
    return min_component(lesser(local - walls.low, walls.high - local))


@func
def mask_words(walls: Boundaries) -> int:
    """Return the number of words in a brick's mask."""
    return int((walls.rows.shape[0] // ROW + _WORD_BITS - 1) // _WORD_BITS)


@func
def _is_near(walls: Boundaries, solid: int, brick: IntVec, voxel_size: float) -> int:
    """Tell whether a solid is near a brick. A mesh is taken as its bounding box."""
    row = solid * ROW
    local = to_own(walls.rows, row + POSE, (brick + 0.5) * (BRICK * voxel_size))
    from_middle = qd.abs(local - load_vec(walls.rows, row + MIDDLE))
    distance = (from_middle - load_vec(walls.rows, row + HALF)).max()
    if walls.rows[row + KIND] != MESH:
        distance, _ = own_distance(walls.rows, walls.grids, row, local, False)
    return int(distance < OBLIQUE_REACH * voxel_size)


@func
def _near_among(
    walls: Boundaries, word: int, candidates: int, brick: IntVec, voxel_size: float
) -> int:
    """Return a `word` of a brick's mask. Only the bits that are set in `candidates` are tested."""
    near = 0
    while candidates != 0:
        bit = lowest_bit(candidates)
        candidates = clear_lowest_bit(candidates)
        near |= shift_left(_is_near(walls, word * _WORD_BITS + bit, brick, voxel_size), bit)
    return near


@func
def _every_solid(walls: Boundaries, word: int) -> int:
    """Return a `word` of the mask that has all solids."""
    solids_left = walls.rows.shape[0] // ROW - word * _WORD_BITS
    bits_before_end = ~shift_left(-1, solids_left & (_WORD_BITS - 1))
    return int(qd.select(solids_left < _WORD_BITS, bits_before_end, -1))


@func
def child_mask_word(
    walls: Boundaries, coarse_masks: Ints, parent: int, word: int, child: IntVec, voxel_size: float
) -> int:
    """Return a `word` of the mask of the fine brick at `child`, whose `parent` is a slot or -1.

    A parent's reach holds that of each of its children, so they are near no solid that it lacks.
    """
    candidates = _every_solid(walls, word)
    if parent >= 0:
        candidates = coarse_masks[parent * mask_words(walls) + word]
    return _near_among(walls, word, candidates, child, voxel_size)


@kernel
def _find_masks(keys: Longs, walls: Boundaries, voxel_size: float, masks: Ints) -> None:
    """Test every solid against each brick."""
    schedule(Cost.MEDIUM)
    for brick in range(keys.shape[0]):
        coords = coords_of(keys[brick])
        words = mask_words(walls)
        for word in range(words):
            candidates = _every_solid(walls, word)
            masks[brick * words + word] = _near_among(walls, word, candidates, coords, voxel_size)


def empty_masks(bricks: Bricks, walls: Boundaries) -> Tensor:
    """Allocate the bricks' masks, end to end. A spare word follows, so it is never empty."""
    words = math.ceil(len(walls.rows) // ROW / _WORD_BITS)
    return bricks.keys.new_empty(len(bricks) * words + 1, dtype=torch.int32)


def find_masks(bricks: Bricks, walls: Boundaries, voxel_size: float) -> Tensor:
    """Return the masks of bricks that have no parents."""
    masks = empty_masks(bricks, walls)
    if len(walls.rows) >= ROW:
        _find_masks(bricks.keys, walls, voxel_size, masks)
    return masks


@func
def mask_span(walls: Boundaries, masks: Ints, brick: int) -> tuple[int, int]:
    """Return where the mask of the brick in a slot starts, and its words up to the last set bit."""
    words = mask_words(walls)
    start = brick * words
    while words > 0:
        if masks[start + words - 1] != 0:
            break
        words -= 1
    return start, words


@func
def solid_distance(walls: Boundaries, masks: Ints, start: int, words: int, point: Vec) -> float:
    """Return the signed distance from the nearest solid in the mask with this `mask_span`."""
    nearest = NOTHING_NEAR
    for word in range(words):
        remaining = masks[start + word]
        while remaining != 0:
            row = (word * _WORD_BITS + lowest_bit(remaining)) * ROW
            remaining = clear_lowest_bit(remaining)
            local = to_own(walls.rows, row + POSE, point)
            distance, _ = own_distance(walls.rows, walls.grids, row, local, True)
            nearest = lesser(nearest, distance)
    return nearest

"""Find the narrow band of a grid: the bricks that have a cell which the surface crosses.

A *cell* is the cube between the centres of eight voxels, and belongs to the voxel at its low
corner. So a brick's 8³ cells have 9³ corners, and reach into the seven bricks above it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import shift_left
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    Longs,
    floats,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
)
from volfluid.volume.brick_keys import KeySet, add_box, collect_keys, coords_of
from volfluid.volume.bricks import BRICK, BRICK_SHAPE, BRICK_VOXELS, Bricks, neighbour_index
from volfluid.volume.padding import pad_bricks

ROW_MASK = (1 << BRICK) - 1  # a bit for each voxel of a row
_ALL_CORNERS = (1 << (BRICK + 1)) - 1  # `inside_corners` of a row that is wholly in the liquid
_WORD_BITS = 32
_BRICK_WORDS = BRICK_VOXELS // _WORD_BITS
# Flags for the sides of the surface on which a set of voxels lies.
_OUTSIDE = 1
_INSIDE = 2
_BOTH_SIDES = _OUTSIDE | _INSIDE


@dataclass
class BandVoxels:
    """The voxels in and around the narrow band, as kernels read them.

    Slots count the bricks of `values`. The first slot past those is empty, and the next is full.
    """

    around: Ints  # (B x 27,) the slots around each brick of the band
    values: Floats  # the grid's fill
    inside: Ints  # for each slot, a bit for each voxel whose fill is above the level
    level: float


@dataclass(frozen=True, eq=False)
class NarrowBand:
    """The B bricks that the surface crosses. The grid need not store values for all of them."""

    bricks: Bricks
    voxels: BandVoxels

    def padded(self, values: Tensor | None = None) -> Tensor:
        """Return the fill less the level on the band's bricks with their aprons: (B, 12, 12, 12).

        Pass the grid's `values` to get a result that has their gradient.
        """
        if values is None:
            values = self.voxels.values.view(-1, *BRICK_SHAPE)
        around = self.voxels.around.view(-1, 3, 3, 3)
        return pad_bricks(values, around, "compiled", self.voxels.level)


@func
def _sides(has_outside: int, has_inside: int) -> int:
    return int(qd.select(has_outside, _OUTSIDE, 0) | qd.select(has_inside, _INSIDE, 0))


@kernel
def _classify_voxels(
    values: Floats, level: float, word_bits: int, inside: Ints, sides: Ints
) -> None:
    """Write the bits of `BandVoxels.inside`, and for each slot the sides that its voxels are on.

    `word_bits` is 32. LLVM turns a loop into SIMD only if its count is not a constant, and the
    mask on it proves that the count is a multiple of 16, so that no scalar remainder is needed.
    """
    stored = sides.shape[0] - 2
    schedule(Cost.LIGHT)
    for task in range(tasks(stored, _BRICK_WORDS)):
        brick, first, end = span(task, _BRICK_WORDS)
        for word in range(brick * _BRICK_WORDS + first, brick * _BRICK_WORDS + end):
            bits = 0
            first_voxel = (_WORD_BITS * word) & LOW_BITS
            for lane in range(word_bits & 48):
                bits |= shift_left(values[first_voxel + lane] > level, lane)
            inside[word] = bits

    schedule(Cost.LIGHT)
    for slot in range(sides.shape[0]):
        any_inside = 0
        all_inside = -1  # every bit set
        for word in range(slot * _BRICK_WORDS, (slot + 1) * _BRICK_WORDS):
            if slot >= stored:  # the empty slot or the full one
                inside[word] = qd.select(slot > stored and level < 1.0, -1, 0)
            any_inside |= inside[word]
            all_inside &= inside[word]
        sides[slot] = _sides(all_inside != -1, any_inside != 0)


@kernel
def _add_candidates(occupied: Longs, varying: int, sides: Ints, candidates: KeySet) -> None:
    """Add each brick that has liquid, and the seven below it, whose last cells reach into it.

    `occupied` has the keys of the `varying` bricks, and then those of the full ones.
    """
    schedule(Cost.LIGHT, loops_atomics=True)
    for slot in range(occupied.shape[0]):
        if slot >= varying or (sides[qd.min(slot, varying)] & _INSIDE) != 0:
            brick = coords_of(occupied[slot])
            add_box(candidates, brick - 1, brick)


@func
def inside_corners(band: BandVoxels, brick: int, i: int, j: int) -> int:
    """Return a bit for each of the nine voxels (i, j, 0) to (i, j, 8) that is inside.

    An index of 8 is the first voxel of the next brick. `i` and `j` may be 8 too.
    """
    neighbour = neighbour_index(brick, i >> 3, j >> 3, 0) & LOW_BITS
    word = (i & 7) * 2 + ((j >> 2) & 1)  # a word holds four rows
    shift = (j & 3) * BRICK
    own = band.inside[band.around[neighbour] * _BRICK_WORDS + word]
    above = band.inside[band.around[neighbour + 1] * _BRICK_WORDS + word]
    return int(((own >> shift) & ROW_MASK) | (((above >> shift) & 1) << BRICK))


@kernel
def _mark_crossed(band: BandVoxels, sides: Ints, is_crossed: Ints) -> None:
    """Mark the bricks whose 9³ cell corners lie on both sides of the level."""
    schedule(Cost.LIGHT)
    for brick in range(is_crossed.shape[0]):
        found = sides[band.around[neighbour_index(brick, 0, 0, 0)]]
        possible = 0
        for dx, dy, dz in qd.static(qd.ndrange(2, 2, 2)):
            possible |= sides[band.around[neighbour_index(brick, dx, dy, dz)]]

        # The corners themselves are read only where the whole bricks' sides leave it open.
        row = 0
        while possible == _BOTH_SIDES and found != _BOTH_SIDES and row < (BRICK + 1) ** 2:
            corners = inside_corners(band, brick, row // (BRICK + 1), row % (BRICK + 1))
            found |= _sides(corners != _ALL_CORNERS, corners != 0)
            row += 1
        is_crossed[brick] = int(found == _BOTH_SIDES)


def find_narrow_band(bricks: Bricks, values: Tensor, full: Bricks, level: float) -> NarrowBand:
    """Return the narrow band of a grid with these fields; see `SparseGrid`."""
    occupied = torch.cat([bricks.keys, full.keys])
    values = floats(values).view(-1)
    if len(bricks) == 0:  # a kernel cannot take an empty tensor
        values = values.new_zeros(BRICK_VOXELS)
    stored = len(values) // BRICK_VOXELS
    inside = occupied.new_empty((stored + 2) * _BRICK_WORDS, dtype=torch.int32)
    if len(occupied) == 0:
        return NarrowBand(bricks, BandVoxels(inside[:0], values, inside, level))

    sides = inside.new_empty(stored + 2)
    _classify_voxels(values, level, _WORD_BITS, inside, sides)

    def add(keys: KeySet) -> None:
        _add_candidates(occupied, len(bricks), sides, keys)

    candidates = Bricks(collect_keys(add, 4 * len(occupied), occupied.device))
    around = bricks.around(candidates)
    if len(full):
        around.masked_fill_(full.around(candidates) < len(full), stored + 1)

    is_crossed = around.new_empty(len(candidates))
    if len(candidates):
        _mark_crossed(BandVoxels(around.view(-1), values, inside, level), sides, is_crossed)
    crossed = is_crossed.nonzero().view(-1)
    voxels = BandVoxels(around.index_select(0, crossed).view(-1), values, inside, level)
    return NarrowBand(Bricks(candidates.keys.index_select(0, crossed)), voxels)

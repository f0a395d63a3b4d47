"""The bricks of a volume whose cells the surface crosses. A cell spans from its voxel's centre."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.inline import bit
from volfluid.core.runtime import LOW_BITS, Floats, Ints, floats, func, kernel, qd
from volfluid.volume.bricks import BRICK, Bricks

_WORDS = BRICK**3 // 32
_OUTSIDE, _INSIDE, _BOTH = 1, 2, 3
ALL_INSIDE = (1 << BRICK + 1) - 1  # of `row_signs`


@dataclass
class Shell:
    """A slot is a brick's place in `values`. The first slot past them is empty, the next full."""

    around: Ints  # 27 slots for each brick of the shell
    values: Floats
    inside: Ints  # a bit for each voxel of each slot
    level: float


@kernel
def _compare(values: Floats, level: float, lanes: int, inside: Ints, sides: Ints) -> None:
    qd.loop_config(block_dim=512)
    for brick in range(sides.shape[0]):
        some, every = 0, -1
        for word in range(brick * _WORDS, (brick + 1) * _WORDS):
            bits, at = 0, (32 * word) & LOW_BITS
            for lane in range(lanes & 48):
                bits |= bit(values[at + lane] > level, lane)
            inside[word], some, every = bits, some | bits, every & bits
        sides[brick] = _OUTSIDE * int(every != -1) + _INSIDE * int(some != 0)


@func
def row_signs(shell: Shell, brick: int, i: int, j: int) -> int:
    """Return a bit for each of nine voxels along z that is inside. `i` and `j` go up to 8."""
    at = (27 * brick + 13 + 9 * (i >> 3) + 3 * (j >> 3)) & LOW_BITS
    word, shift = (i & 7) * 2 + (j >> 2 & 1), (j & 3) * BRICK
    own = shell.inside[shell.around[at] * _WORDS + word]
    after = shell.inside[shell.around[at + 1] * _WORDS + word]
    return int((own >> shift & 255) | (after >> shift & 1) << BRICK)


@kernel
def _is_crossed(shell: Shell, sides: Ints, out: Ints) -> None:
    qd.loop_config(block_dim=1024)
    for brick in range(out.shape[0]):
        seen, near, row = sides[shell.around[27 * brick + 13]], 0, 0
        for i, j, k in qd.static(qd.ndrange(2, 2, 2)):
            near |= sides[shell.around[27 * brick + 13 + 9 * i + 3 * j + k]]
        while near == _BOTH and seen != _BOTH and row < (BRICK + 1) ** 2:
            signs = row_signs(shell, brick, row // (BRICK + 1), row % (BRICK + 1))
            seen |= _OUTSIDE * int(signs != ALL_INSIDE) + _INSIDE * int(signs != 0)
            row += 1
        out[brick] = int(seen == _BOTH)


def find_shell(bricks: Bricks, values: Tensor, full: Bricks, level: float) -> tuple[Bricks, Shell]:
    """Take the `bricks` that vary and their `values`, and the bricks that are `full`."""
    count = len(bricks)
    values = floats(values).view(-1) if count else floats(values).new_zeros(BRICK**3)
    stored = len(values) // BRICK**3
    inside = torch.empty((stored + 2, _WORDS), dtype=torch.int32, device=values.device)
    sides = inside.new_full((stored + 2,), _OUTSIDE)
    _compare(values, level, 32, inside.view(-1), sides[:stored])
    inside[-2], inside[-1], sides[-1] = 0, -(level < 1), _INSIDE if level < 1 else _OUTSIDE

    # A brick's last cells end in the next bricks, so an absent brick can own some surface too.
    holding = torch.cat([bricks.keys[sides[:count] >= _INSIDE], full.keys])
    candidates = Bricks(holding).with_those_before()
    around = bricks.around(candidates).view(-1, 27)
    if len(full):
        around.masked_fill_(full.around(candidates).view(-1, 27) < len(full), stored + 1)
    crossed = around.new_empty(len(around))
    if len(crossed):
        _is_crossed(Shell(around.view(-1), values, inside.view(-1), level), sides, crossed)
    kept = crossed.nonzero()[:, 0]
    shell = Shell(around.index_select(0, kept).view(-1), values, inside.view(-1), level)
    return Bricks(candidates.keys[kept]), shell

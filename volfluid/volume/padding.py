"""Give bricks an apron from their neighbours, so that each can be filtered on its own."""

import itertools

import torch
from torch import Tensor

from volfluid.core.runtime import LOW_BITS, Backend, Floats, Ints, Static, func, kernel, qd
from volfluid.volume.bricks import BRICK, with_constants


@func
def _row(around: Ints, brick: int, i: int, j: int, along: int) -> tuple[int, int]:
    """Return the slot and the offset of a row along z. Each index counts from the brick before."""
    return around[27 * brick + 9 * (i >> 3) + 3 * (j >> 3) + along], (i & 7) * 64 + (j & 7) * 8


@kernel
def _pad(values: Floats, around: Ints, count: int, low: Static, less: float, out: Floats) -> None:
    qd.loop_config(block_dim=32)
    for brick in range(count):
        stored, size = values.shape[0] // BRICK**3, qd.static(low + BRICK + 2)
        for part in range(9):  # a column of three bricks along z
            place = qd.Vector([part // 3, part % 3])
            first, end = qd.select(place == 0, BRICK - low, 0), qd.select(place == 2, 2, BRICK)
            for along in qd.static(range(3)):
                slot = around[27 * brick + 3 * part + along]
                begin = qd.static((BRICK - low, 0, 0)[along])
                start = (place - 1) * BRICK + low
                target = (
                    ((brick * size + start.x) * size + start.y) * size
                    + (along - 1) * BRICK
                    + low
                    + begin
                )
                source = qd.min(slot, stored - 1) * BRICK**3 + begin
                is_stored = float(slot < stored)
                constant = float(qd.max(slot - stored, 0)) - less
                for i in range(first.x, end.x):
                    j = first.y
                    while j < end.y:
                        read = (source + i * 64 + j * 8) & LOW_BITS
                        write = (target + (i * size + j) * size) & LOW_BITS
                        for k in qd.static(range((low, BRICK, 2)[along])):
                            out[write + k] = is_stored * values[read + k] + constant
                        j = (j + 1) & LOW_BITS


def pad(values: Tensor, around: Tensor, low: int, backend: Backend, less: float = 0.0) -> Tensor:
    """Give bricks an apron of `low` voxels before them (1 or 2) and 2 after, and subtract `less`.

    `around` holds each one's (3, 3, 3) slots. The first slot past `values` is 0, and the next 1.
    """
    size = low + BRICK + 2
    padded = values.new_empty((len(around), size, size, size))
    if backend == "compiled" and len(values) and len(around):
        _pad(values.reshape(-1), around.int().view(-1), len(around), low, less, padded.view(-1))
        return padded
    values = with_constants(values, 0.0, 1.0) - less
    sources = slice(BRICK - low, BRICK), slice(0, BRICK), slice(0, 2)
    targets = slice(0, low), slice(low, low + BRICK), slice(low + BRICK, size)
    for i, j, k in itertools.product(range(3), repeat=3):
        part = values[:, sources[i], sources[j], sources[k]]
        padded[:, targets[i], targets[j], targets[k]] = part[around[:, i, j, k]]
    return padded


@kernel
def _crossed(values: Floats, around: Ints, level: float, signs: Ints) -> None:
    qd.loop_config(block_dim=64)
    for brick in range(signs.shape[0]):
        stored, seen, i = values.shape[0] // BRICK**3, signs[brick], BRICK
        while seen != 3 and i <= 2 * BRICK:
            for j in range(BRICK, 2 * BRICK + 1):
                for k in range(
                    qd.select(qd.max(i, j) < 2 * BRICK, 2 * BRICK, BRICK), 2 * BRICK + 1
                ):
                    slot, offset = _row(around, brick, i, j, k >> 3)
                    value = values[qd.min(slot, stored - 1) * BRICK**3 + offset + (k & 7)]
                    seen |= 1 << int(qd.select(slot < stored, value, float(slot - stored)) > level)
            i += 1
        signs[brick] = seen


def crossed(values: Tensor, around: Tensor, level: float, own: Tensor) -> Tensor:
    """Tell which bricks' cells have corners on both sides of `level`, with slots as for `pad`.

    `own` says what each brick itself holds: 1 for values up to the level, plus 2 for those above.
    """
    if len(values) == 0:
        values, around = torch.zeros((1, *values.shape[1:]), device=values.device), around + 1
    signs = own.int()
    if len(signs):
        _crossed(values.reshape(-1), around.int().view(-1), level, signs)
    return signs == 3

"""Kernels on the keys of bricks, which pack their coordinates so that they sort by x, y and z."""

import torch
from torch import Tensor

from volfluid.core.inline import scramble
from volfluid.core.runtime import Ints, IntVec, Long, Longs, Vectors, floats, func, kernel, qd

KEY_BITS = 21
REACH = 1 << (KEY_BITS - 1)  # brick coordinates lie within ±REACH
_RUN = 64
_MOST_PROBES = 32
_CHANGED, _CROWDED = range(2)


@func
def key_of(brick: IntVec) -> Long:
    parts = qd.cast(brick + REACH, qd.i64)
    return parts.x << 2 * KEY_BITS | parts.y << KEY_BITS | parts.z


@func
def search_keys(keys: Longs, key: Long) -> int:
    """Return the place of the last of the sorted `keys` that is not above `key`, or else 0."""
    first, count = 0, keys.shape[0]
    while count > 1:
        half = count >> 1
        first += qd.select(keys[first + half] <= key, half, 0)
        count -= half
    return first


@kernel
def _around(keys: Longs, others: Longs, runs: int, out: Ints) -> None:
    """Both are sorted, so within a run each search goes on from where the last one ended."""
    qd.loop_config(block_dim=4)
    for run in range(runs):
        last = keys.shape[0] - 1
        for row in range(9):
            step = ((qd.i64(row // 3 - 1) << KEY_BITS) + (row % 3 - 1) << KEY_BITS) - 1
            slot = search_keys(keys, others[run * _RUN] + step)
            for other in range(run * _RUN, qd.min((run + 1) * _RUN, others.shape[0])):
                key = others[other] + step
                while slot < last and keys[slot] < key:
                    slot += 1
                at = slot
                for k in qd.static(range(3)):  # neighbours along z follow each other
                    there = keys[at] == key + k
                    out[27 * other + 3 * row + k] = qd.select(there, at, last + 1)
                    at = qd.min(at + int(there), last)


def slots_around(keys: Tensor, others: Tensor) -> Tensor:
    """Return the places among `keys` of the 27 bricks around each other, or else `len(keys)`."""
    found = keys.new_zeros((len(others), 3, 3, 3), dtype=torch.int32)
    if len(keys) and len(others):
        _around(keys, others, -(-len(others) // _RUN), found.view(-1))
    return found


@kernel
def _insert(
    low: Vectors, high: Vectors, scale: float, shift: float, table: Longs, state: Ints
) -> None:
    """Put the boxes' bricks in a hash table. Threads may overwrite each other: run it again."""
    qd.loop_config(block_dim=512)
    for i in range(low.shape[0]):
        first = qd.floor(low[i] * scale + shift, qd.i32)
        last = qd.floor(high[i] * scale + shift, qd.i32)
        for x in range(first.x, last.x + 1):
            for y in range(first.y, last.y + 1):
                for z in range(first.z, last.z + 1):
                    key, mask = key_of(qd.Vector([x, y, z])), table.shape[0] - 1
                    mixed = scramble(scramble(qd.u32(key >> 32)) + qd.u32(key))
                    slot, probes = int(mixed) & mask, 0
                    while table[slot] != key and table[slot] >= 0 and probes < _MOST_PROBES:
                        slot, probes = (slot + probes + 1) & mask, probes + 1
                    if probes == _MOST_PROBES:
                        state[_CROWDED] = 1
                    elif table[slot] != key:
                        table[slot], state[_CHANGED] = key, 1


def keys_in_boxes(low: Tensor, high: Tensor, scale: float, shift: float = 0.0) -> Tensor:
    """Return the keys of the bricks that (N, 3) boxes overlap, after `scale` and `shift`."""
    low, high = floats(low), floats(high)
    table = low.new_full((1 << max(len(low) // 16, 8191).bit_length(),), -1, dtype=torch.int64)
    while len(low):
        _insert(low, high, scale, shift, table, state := low.new_zeros(2, dtype=torch.int32))
        changed, crowded = state.tolist()
        if crowded:
            table = table.new_full((8 * len(table),), -1)
        elif not changed:
            break
    return table[table >= 0]

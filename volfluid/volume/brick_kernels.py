"""Kernels on the keys of bricks, which pack their coordinates so that they sort by x, y and z."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import scramble
from volfluid.core.runtime import (
    Cost,
    Ints,
    IntVec,
    Long,
    Longs,
    Static,
    Vectors,
    floats,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    span,
    tasks,
)

KEY_BITS = 21
REACH = 1 << (KEY_BITS - 1)  # brick coordinates lie within ±REACH
_RUN = 64
_MOST_PROBES = 32
_COUNT, _CROWDED = range(2)


@func
def key_of(brick: IntVec) -> Long:
    parts = qd.cast(brick + REACH, qd.i64)
    return parts.x << 2 * KEY_BITS | parts.y << KEY_BITS | parts.z


@func
def coordinate(key: Long, axis: Static) -> int:
    return int(key >> (2 - axis) * KEY_BITS & 2 * REACH - 1) - REACH


@func
def coords_of(key: Long) -> IntVec:
    return ivec(coordinate(key, 0), coordinate(key, 1), coordinate(key, 2))


@func
def search_keys(keys: Longs, key: Long) -> int:
    """Return the place of the last of the sorted `keys` that is not above `key`, or else 0."""
    first, count = 0, keys.shape[0]
    while count > 1:
        half = count >> 1
        first += qd.select(keys[first + half] <= key, half, 0)
        count -= half
    return first


@func
def find_key(keys: Longs, count: int, key: Long) -> int:
    """Return the place of `key` among the sorted `keys`, or -1. A `count` of 0 means none."""
    slot = search_keys(keys, key)
    return int(qd.select(count > 0 and keys[slot] == key, slot, -1))


@kernel
def _around(keys: Longs, others: Longs, runs: int, out: Ints) -> None:
    """Both are sorted, so within a task each search goes on from where the last one ended."""
    schedule(Cost.HEAVY)
    for task in range(tasks(9 * runs, _RUN)):
        group, first, end = span(task, _RUN)
        start, row, last = group // 9 * _RUN, group % 9, keys.shape[0] - 1
        step = ((qd.i64(row // 3 - 1) << KEY_BITS) + (row % 3 - 1) << KEY_BITS) - 1
        slot = search_keys(keys, others[qd.min(start + first, others.shape[0] - 1)] + step)
        for other in range(start + first, qd.min(start + end, others.shape[0])):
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


@dataclass
class KeySet:
    """A hash set that many threads add keys to at once."""

    table: Longs  # -1 where it is free
    listed: Longs  # the keys, in the order in which they came
    state: Ints  # their count, and whether one found no room


@func
def add_box(keys: KeySet, first: IntVec, last: IntVec) -> None:
    """Add the bricks from `first` to `last`."""
    for x in range(first.x, last.x + 1):
        for y in range(first.y, last.y + 1):
            for z in range(first.z, last.z + 1):
                key, mask = key_of(ivec(x, y, z)), keys.table.shape[0] - 1
                slot, probes = int(scramble(scramble(qd.u32(key >> 32)) + qd.u32(key))) & mask, 0
                while probes < _MOST_PROBES:
                    held = keys.table[slot]
                    if held < 0:
                        held = qd.atomic_cas(keys.table[slot], qd.i64(-1), key)
                        if held < 0:
                            keys.listed[qd.atomic_add(keys.state[_COUNT], 1)], held = key, key
                    if held == key:
                        break
                    slot, probes = (slot + probes + 1) & mask, probes + 1
                if probes == _MOST_PROBES:
                    keys.state[_CROWDED] = 1


def collected(add: Callable[[KeySet], None], room: int, device: torch.device) -> Tensor:
    """Return the sorted keys that `add` puts in a set, which grows from `room` until they fit."""
    size = 1 << max(room, 8191).bit_length()
    while True:
        table = torch.full((size,), -1, device=device)
        add(keys := KeySet(table, torch.empty_like(table), table.new_zeros(2, dtype=torch.int32)))
        count, crowded = keys.state.tolist()
        if not crowded:
            return torch.sort(keys.listed[:count]).values
        size *= 8


@kernel
def _insert(
    low: Vectors, high: Vectors, scale: float, shift: float, before: int, keys: KeySet
) -> None:
    """Add the boxes' bricks, and with `before` the seven that meet each one's low corner."""
    schedule(Cost.LIGHT, loops_atomics=True)
    for i in range(low.shape[0]):
        first = qd.floor(low[i] * scale + shift, qd.i32)
        add_box(keys, first, qd.floor(high[i] * scale + shift, qd.i32))
    count = keys.state[_COUNT] * before
    schedule(Cost.LIGHT, loops_atomics=True)
    for i in range(count):
        add_box(keys, coords_of(keys.listed[i]) - 1, coords_of(keys.listed[i]))


def keys_in_boxes(
    low: Tensor, high: Tensor, scale: float, shift: float = 0.0, *, before: bool = False
) -> Tensor:
    """Return the sorted keys of the bricks that (N, 3) boxes overlap, after `scale` and `shift`."""
    if len(low) == 0:
        return low.new_empty(0, dtype=torch.int64)
    boxes = floats(low), floats(high), scale, shift, int(before)
    return collected(lambda keys: _insert(*boxes, keys), len(low) // 16, low.device)

"""Kernels on the keys of bricks: packing, searching, and collecting a set of them in parallel.

A key is one int64 that packs a brick's three coordinates, so that keys sort by x, then y, then z.
Bricks that are neighbours along z therefore have consecutive keys.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import pcg_hash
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

KEY_BITS = 21  # for each coordinate: three of them fill an int64 but for its sign
COORDINATE_MASK = (1 << KEY_BITS) - 1
MAX_COORDINATE = 1 << (KEY_BITS - 1)  # coordinates lie within ± this, and are stored plus this

_BATCH = 64  # bricks whose neighbours a CPU task finds after one binary search
_MAX_PROBES = 32  # in the hash table, after which it counts as too full
_MIN_TABLE_SIZE = 8192
_COUNT = 0  # the entries of `KeySet.status`
_OVERFLOWED = 1


@func
def key_of(brick: IntVec) -> Long:
    """Pack a brick's coordinates."""
    biased = qd.cast(brick + MAX_COORDINATE, qd.i64)
    return (biased.x << (2 * KEY_BITS)) | (biased.y << KEY_BITS) | biased.z


@func
def coordinate(key: Long, axis: Static) -> int:
    """Unpack one of a brick's coordinates."""
    return int((key >> ((2 - axis) * KEY_BITS)) & COORDINATE_MASK) - MAX_COORDINATE


@func
def coords_of(key: Long) -> IntVec:
    """Unpack a brick's coordinates."""
    return ivec(coordinate(key, 0), coordinate(key, 1), coordinate(key, 2))


@func
def search_keys(keys: Longs, key: Long) -> int:
    """Return the index of the last of the sorted `keys` that is not above `key`, or else 0.

    It is a binary search without branches, which a CPU could not predict.
    """
    first = 0
    count = keys.shape[0]
    while count > 1:
        half = count >> 1
        first += qd.select(keys[first + half] <= key, half, 0)
        count -= half
    return first


@func
def find_key(keys: Longs, count: int, key: Long) -> int:
    """Return the index of `key` among the sorted `keys`, or -1 if it is not there.

    A kernel cannot take an empty tensor, so an empty set is any `keys` with a `count` of 0.
    """
    slot = search_keys(keys, key)
    return int(qd.select(count > 0 and keys[slot] == key, slot, -1))


@kernel
def _find_neighbours(keys: Longs, queries: Longs, batches: int, out: Ints) -> None:
    """Write the slots among `keys` of the 27 bricks around each query, or else the number of keys.

    The 27 are nine columns of three along z. A task takes one column for a batch of queries. Both
    lists are sorted, so it searches once and then only walks forward.
    """
    schedule(Cost.HEAVY)
    for task in range(tasks(9 * batches, _BATCH)):
        group, first, end = span(task, _BATCH)
        batch_start = group // 9 * _BATCH
        column = group % 9
        last_slot = keys.shape[0] - 1
        # From a query's key to that of the lowest brick of this column.
        offset = (((qd.i64(column // 3 - 1) << KEY_BITS) + (column % 3 - 1)) << KEY_BITS) - 1

        first_query = qd.min(batch_start + first, queries.shape[0] - 1)
        slot = search_keys(keys, queries[first_query] + offset)
        for query in range(batch_start + first, qd.min(batch_start + end, queries.shape[0])):
            key = queries[query] + offset
            while slot < last_slot and keys[slot] < key:
                slot += 1
            candidate = slot
            for z in qd.static(range(3)):
                is_present = keys[candidate] == key + z
                out[27 * query + 3 * column + z] = qd.select(is_present, candidate, last_slot + 1)
                candidate = qd.min(candidate + qd.select(is_present, 1, 0), last_slot)


def slots_around(keys: Tensor, queries: Tensor) -> Tensor:
    """Return the (Q, 3, 3, 3) slots among `keys` around each query; `len(keys)` where absent."""
    slots = keys.new_zeros((len(queries), 3, 3, 3), dtype=torch.int32)
    if len(keys) and len(queries):
        _find_neighbours(keys, queries, math.ceil(len(queries) / _BATCH), slots.view(-1))
    return slots


@dataclass
class KeySet:
    """A hash set with open addressing, which many threads add keys to at once."""

    table: Longs  # its size is a power of two, and a free entry is -1
    listed: Longs  # the keys, in the order in which they came
    status: Ints  # how many keys there are, and whether one has found no room


@func
def _add_key(keys: KeySet, key: Long) -> None:
    """Add a key unless it is there already, by quadratic probing."""
    mask = keys.table.shape[0] - 1
    slot = int(pcg_hash(pcg_hash(qd.u32(key >> 32)) + qd.u32(key))) & mask
    probes = 0
    while probes < _MAX_PROBES:
        occupant = keys.table[slot]
        if occupant < 0:
            occupant = qd.atomic_cas(keys.table[slot], qd.i64(-1), key)
            if occupant < 0:  # no other thread has taken the entry meanwhile
                keys.listed[qd.atomic_add(keys.status[_COUNT], 1)] = key
                occupant = key
        if occupant == key:
            break
        probes += 1
        slot = (slot + probes) & mask
    if probes == _MAX_PROBES:
        keys.status[_OVERFLOWED] = 1


@func
def add_box(keys: KeySet, first: IntVec, last: IntVec) -> None:
    """Add all bricks from the coordinates `first` to `last`, inclusive."""
    for x in range(first.x, last.x + 1):
        for y in range(first.y, last.y + 1):
            for z in range(first.z, last.z + 1):
                _add_key(keys, key_of(ivec(x, y, z)))


def collect_keys(add: Callable[[KeySet], None], expected: int, device: torch.device) -> Tensor:
    """Return the sorted keys that `add` puts in a set.

    The set starts with room for the `expected` number. If it overflows, `add` runs again.
    """
    size = max(1 << expected.bit_length(), _MIN_TABLE_SIZE)
    while True:
        table = torch.full((size,), -1, device=device)
        keys = KeySet(table, torch.empty_like(table), table.new_zeros(2, dtype=torch.int32))
        add(keys)
        count, has_overflowed = keys.status.tolist()
        if not has_overflowed:
            return torch.sort(keys.listed[:count]).values
        size *= 8


@kernel
def _add_boxes(
    low: Vectors, high: Vectors, scale: float, shift: float, grows_down: int, keys: KeySet
) -> None:
    """Add the bricks of `keys_in_boxes`."""
    schedule(Cost.LIGHT, loops_atomics=True)
    for box in range(low.shape[0]):
        first = qd.floor(low[box] * scale + shift, qd.i32)
        last = qd.floor(high[box] * scale + shift, qd.i32)
        add_box(keys, first, last)

    # A parallel loop inside an `if` would run serially, so this one is given no work instead.
    count = qd.select(grows_down != 0, keys.status[_COUNT], 0)
    schedule(Cost.LIGHT, loops_atomics=True)
    for index in range(count):
        brick = coords_of(keys.listed[index])
        add_box(keys, brick - 1, brick)


def keys_in_boxes(
    low: Tensor, high: Tensor, scale: float, shift: float = 0.0, *, grow_down: bool = False
) -> Tensor:
    """Return the sorted keys of the bricks that boxes with (N, 3) corners overlap.

    A corner times `scale` plus `shift` is in bricks. With `grow_down`, the seven bricks that meet
    each of those at its low corner are included.
    """
    if len(low) == 0:
        return low.new_empty(0, dtype=torch.int64)
    low = floats(low)
    high = floats(high)

    def add(keys: KeySet) -> None:
        _add_boxes(low, high, scale, shift, int(grow_down), keys)

    return collect_keys(add, len(low) // 16, low.device)

"""A bounding volume hierarchy over boxes, for rays and nearest points.

The boxes are sorted along a Morton curve, which orders them as a binary tree (Karras, 2012). Its
largest subtrees of up to `WIDTH` boxes become nodes, and the same is done to those until one is
left. A node's children are then tested all at once, as SIMD.
"""

import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.maths.inline import FAR, bit, greater, lesser, load_vec, lowest_bit, reciprocal
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    Longs,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)

# A node is seven rows: its children's low corners, their high corners, and what they are. That is
# another node's index, or else ~index of an item.
WIDTH = 32
NODE = 7 * WIDTH
_CHILD = 6 * WIDTH
_DEPTH = 24  # each level takes five bits or more from the codes and the indices
_MOST_ITEMS = 1 << 24  # indices are stored as float32
_MISS = 0x7F000000  # above the bits of any distance
_SUMMARY = 7  # floats of a node as its parent sees it: its two corners, and what stands for it
_SPREAD = (
    (32, 0x1F00000000FFFF), (16, 0x1F0000FF0000FF), (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3), (2, 0x1249249249249249),
)  # fmt: skip


@kernel
def _morton(low: Vectors, high: Vectors, extent: Floats, codes: Longs) -> None:
    """Give each box the place of its middle on the curve through the cube of that `extent`."""
    schedule(Cost.TINY)
    for i in range(codes.shape[0]):
        scale = (2**20 - 1) / qd.max(extent[1] - extent[0], 1e-20)
        at, code = qd.max((low[i] + high[i] - 2.0 * extent[0]) * scale, 0.0), qd.i64(0)
        for axis in qd.static((0, 2, 1)):
            bits = qd.i64(at[axis])
            for shift, mask in qd.static(_SPREAD):  # two zeros between each two bits
                bits = (bits | bits << shift) & qd.i64(mask)
            code = code << 1 | bits
        codes[i] = code


@func
def _shared_bits(codes: Longs, i: int) -> int:
    """Return how deep in the binary tree box `i` parts from the one before it."""
    differing = codes[i] ^ codes[i - 1]
    return int(qd.select(differing == 0, 64 + qd.math.clz(i ^ (i - 1)), qd.math.clz(differing)))


@kernel
def _group(below: Longs, level: int, rank: Ints, counts: Ints, firsts: Ints, codes: Longs) -> None:
    """Make the boxes of a `level` from the groups `below` it, and mark where its own groups start.

    `rank` comes in as the running count of the marks below, and goes out as this level's marks.
    `counts` holds the number of boxes on each level, and `firsts` gets each group's first box.
    """
    before = counts[qd.max(level - 1, 0)]
    counts[level] = qd.select(level > 0, rank[before - 1], before)
    schedule(Cost.TINY)
    for i in range(before):
        if level == 0:
            codes[i] = below[i]
        elif i == 0 or rank[i] != rank[qd.max(i - 1, 0)]:
            firsts[rank[i] - 1], codes[rank[i] - 1] = i, below[i]
    firsts[counts[level]] = before
    schedule(Cost.LIGHT)
    for i in range(counts[level]):  # a group starts where a subtree parts that fits no one node
        first, end = i - 1, i + 1
        if i > 0:
            own = _shared_bits(codes, i)
            while first > 0 and end - first <= WIDTH:
                if _shared_bits(codes, first) < own:
                    break
                first -= 1
            while end < counts[level] and end - first <= WIDTH:
                if _shared_bits(codes, end) < own:
                    break
                end += 1
        rank[i] = int(i == 0 or end - first > WIDTH)


@kernel
def _pack(
    low: Vectors,
    high: Vectors,
    order: Longs,
    firsts: Ints,
    below: int,
    start: int,
    count: int,
    summaries: Floats,
    nodes: Floats,
) -> None:
    """Write `count` nodes from `start` on, over the nodes from `below` on, or at -1 the items."""
    schedule(Cost.MEDIUM)
    for task in range(tasks(count, WIDTH)):
        group, first, end = span(task, WIDTH)
        for lane in range(first, end):
            a, b, child = vec(FAR), vec(FAR), 0.0  # beyond any ray
            box, at = firsts[group] + lane, (start + group) * NODE + lane
            if box < firsts[group + 1]:
                if below < 0:
                    item = int(order[box])
                    a, b, child = low[item], high[item], float(~item)
                else:
                    own = (below + box) * _SUMMARY
                    a, b = load_vec(summaries, own), load_vec(summaries, own + 3)
                    child = summaries[own + 6]
            for k in qd.static(range(3)):
                nodes[at + k * WIDTH], nodes[at + (3 + k) * WIDTH] = a[k], b[k]
            nodes[at + _CHILD] = child
    schedule(Cost.LIGHT)
    for group in range(count):
        at, own = (start + group) * NODE, (start + group) * _SUMMARY
        least, most, children = vec(FAR), vec(-FAR), firsts[group + 1] - firsts[group]
        for lane in range(children):
            for k in qd.static(range(3)):
                least[k] = lesser(least[k], nodes[at + k * WIDTH + lane])
                most[k] = greater(most[k], nodes[at + (3 + k) * WIDTH + lane])
        for k in qd.static(range(3)):
            summaries[own + k], summaries[own + 3 + k] = least[k], most[k]
        summaries[own + 6] = qd.select(children == 1, nodes[at + _CHILD], float(start + group))


def _levels(codes: Tensor) -> list[tuple[Tensor, int]]:
    """Group sorted `codes` level by level. Return each level's first boxes, and how many.

    The counts stay on the device until there are more levels than all but a lopsided tree needs.
    """
    size, spare = len(codes), torch.empty_like(codes)
    rank = codes.new_empty(size, dtype=torch.int32)
    counts = rank.new_full((4 * _DEPTH,), size)
    levels: list[Tensor] = []
    while True:
        for _ in range(3 + size.bit_length() // 4):
            if levels:
                rank.cumsum_(0)
            levels.append(rank.new_empty(size + 1))
            _group(codes, len(levels) - 1, rank, counts, levels[-1], spare)
            codes, spare = spare, codes
        found = counts.tolist()[1 : len(levels)]
        if 1 in found:
            return list(zip(levels[1:], found[: found.index(1) + 1], strict=False))


def build_bvh(low: Tensor, high: Tensor) -> Tensor:
    """Return the flat nodes over (N, 3) float32 boxes. The last one is the root."""
    if len(low) > _MOST_ITEMS:
        raise VolfluidError(
            f"{len(low):,} triangles are too many to trace; lower surface.cells_per_spacing"
        )
    if len(low) == 0:
        return low.new_full((NODE,), FAR)
    low, high = low.contiguous(), high.contiguous()
    codes = low.new_empty(len(low), dtype=torch.int64)
    _morton(low, high, torch.stack([low.min(), high.max()]), codes)
    codes, order = codes.sort(stable=True)
    levels = _levels(codes)
    total, below, start = sum(count for _, count in levels), -1, 0
    summaries, nodes = low.new_empty(total * _SUMMARY), low.new_empty(total * NODE)
    for firsts, count in levels:
        _pack(low, high, order, firsts, below, start, count, summaries, nodes)
        below, start = start, start + count
    return nodes


def renumbered(nodes: Tensor, first_node: int, first_item: int) -> Tensor:
    """Return a tree for use among others, with its nodes and its items counted from these on."""
    rows = nodes.view(-1, 7, WIDTH).clone()
    rows[:, 6] += torch.where(rows[:, 6] < 0, -first_item, first_node)
    return rows.view(-1)


@func
def _children(
    nodes: Floats, node: int, origin: Vec, inverse: Vec, limit: float, ray: Static
) -> tuple[int, int]:
    """Return a bit for each child that is nearer than `limit`, and the nearest of them."""
    flipped = 3 * WIDTH * int(inverse < 0.0)
    near = (node * NODE + qd.Vector([0, WIDTH, 2 * WIDTH]) + flipped) & LOW_BITS
    far = (node * NODE + qd.Vector([3 * WIDTH, 4 * WIDTH, 5 * WIDTH]) - flipped) & LOW_BITS
    shift, bits, nearest = origin * inverse, 0, _MISS
    # The count is WIDTH. The loop becomes SIMD only while the compiler cannot tell that.
    for lane in range(qd.min(nodes.shape[0], WIDTH) & (WIDTH + WIDTH // 2)):
        a = vec(nodes[near.x + lane], nodes[near.y + lane], nodes[near.z + lane])
        b = vec(nodes[far.x + lane], nodes[far.y + lane], nodes[far.z + lane])
        enter, leave = 0.0, limit
        if qd.static(ray):
            a, b = a * inverse - shift, b * inverse - shift
            enter = greater(greater(a.x, a.y), greater(a.z, 0.0))
            leave = lesser(lesser(b.x, b.y), lesser(b.z, limit))
        else:
            enter = lesser(greater(greater(a - origin, origin - b), 0.0), 1e18).norm()
        is_near = enter <= leave
        bits |= bit(is_near, lane)
        key = qd.bit_cast(enter, qd.i32) & -WIDTH | lane  # ordered as the distances are
        nearest = qd.min(nearest, qd.select(is_near, key, _MISS))
    return bits, nearest & WIDTH - 1


@func
def traverse(
    nodes: Floats,
    end: int,
    items: Floats,
    values: Floats,
    origin: Vec,
    direction: Vec,
    limit: float,
    option: Static,
    test: Static,
    ray: Static,
) -> tuple[float, int, int]:
    """Return the least distance below `limit` that `test` gives, its item, and the steps taken.

    `test(items, values, item, origin, direction, limit, option)` returns a distance, or FAR, and
    may change `option`. With `ray` the distance is along a ray, else it is from the point `origin`,
    and `direction` must be positive. The tree's nodes lie before `end`. With no such item it finds
    `limit` and -1.
    """
    inverse = reciprocal(direction)
    best, found, steps = lesser(limit, 1e17), -1, 0
    stack, depth = qd.Vector.zero(qd.i32, 2 * _DEPTH), 0
    child, node, waiting = end // NODE - 1, 0, 0
    while True:
        steps += 1
        lane = -1
        if child < 0:
            distance = test(items, values, ~child, origin, direction, best, option)
            if distance < best:
                best, found = distance, ~child
        else:
            bits, nearest = _children(nodes, child, origin, inverse, best, ray)
            if bits != 0:
                stack[depth], stack[depth + 1] = node, waiting
                node, waiting, lane, depth = child, bits, nearest, depth + 2 * int(waiting != 0)
        if lane < 0:
            if waiting == 0:
                if depth == 0:
                    break
                depth -= 2
                node, waiting = stack[depth], stack[depth + 1]
            lane = lowest_bit(waiting)
        waiting ^= bit(1, lane)
        child = int(nodes[node * NODE + _CHILD + lane])
    return qd.select(found < 0, limit, best), found, steps

"""A bounding volume hierarchy over boxes, for rays and nearest points.

The boxes are sorted along a Morton curve, which orders them as a binary tree (Karras, 2012). Its
largest subtrees of up to `WIDTH` boxes become nodes, and the same is done to those until one is
left. A node's children are then tested all at once, as SIMD.
"""

import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.inline import FAR, bit, greater, lesser, lowest_bit, reciprocal
from volfluid.core.runtime import (
    LOW_BITS,
    Floats,
    Ints,
    Longs,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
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
_SPREAD = (
    (32, 0x1F00000000FFFF), (16, 0x1F0000FF0000FF), (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3), (2, 0x1249249249249249),
)  # fmt: skip


@kernel
def _morton(low: Vectors, high: Vectors, corner: Vec, scale: float, codes: Longs) -> None:
    qd.loop_config(block_dim=8192)
    for i in range(codes.shape[0]):
        at, code = qd.max((low[i] + high[i] - corner) * scale, 0.0), qd.i64(0)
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
def _cut(codes: Longs, starts: Ints) -> None:
    """Mark the boxes before which a subtree parts that is too large for one node."""
    qd.loop_config(block_dim=4096)
    for i in range(1, codes.shape[0]):
        own, first, end = _shared_bits(codes, i), i - 1, i + 1
        while first > 0 and end - first <= WIDTH:
            if _shared_bits(codes, first) < own:
                break
            first -= 1
        while end < codes.shape[0] and end - first <= WIDTH:
            if _shared_bits(codes, end) < own:
                break
            end += 1
        starts[i] = int(end - first > WIDTH)


@kernel
def _pack(
    low: Vectors,
    high: Vectors,
    what: Floats,
    order: Longs,
    first: Longs,
    nodes: Floats,
    bounds: Vectors,
) -> None:
    qd.loop_config(block_dim=256)
    for node in range(first.shape[0] - 1):
        least, most = vec(FAR), vec(-FAR)
        for lane in range(WIDTH):
            a, b, child, at = vec(FAR), vec(FAR), 0.0, node * NODE + lane  # beyond any ray
            if first[node] + lane < first[node + 1]:
                box = int(order[int(first[node]) + lane])
                a, b, child = low[box], high[box], what[box]
                least, most = lesser(least, a), greater(most, b)
            for k in qd.static(range(3)):
                nodes[at + k * WIDTH], nodes[at + (3 + k) * WIDTH] = a[k], b[k]
            nodes[at + _CHILD] = child
        bounds[node], bounds[first.shape[0] - 1 + node] = least, most


def build_bvh(low: Tensor, high: Tensor) -> Tensor:
    """Return the flat nodes over (N, 3) float32 boxes. The last one is the root."""
    if len(low) > _MOST_ITEMS:
        raise VolfluidError(
            f"{len(low):,} triangles are too many to trace; lower surface.cells_per_spacing"
        )
    if len(low) == 0:
        return low.new_full((NODE,), FAR)
    low, high = low.contiguous(), high.contiguous()
    least, most = float(low.min()), float(high.max())
    codes = low.new_empty(len(low), dtype=torch.int64)
    _morton(low, high, (2 * least,) * 3, (2**20 - 1) / max(most - least, 1e-20), codes)
    codes, order = codes.sort(stable=True)
    what, levels, made = -1.0 - torch.arange(len(low), device=low.device), [], 0
    while True:
        starts = low.new_ones(len(codes) + 1, dtype=torch.int32)
        _cut(codes, starts)
        first = starts.nonzero().view(-1)
        count = len(first) - 1
        nodes, bounds = low.new_empty(count * NODE), low.new_empty((2, count, 3))
        _pack(low, high, what, order, first, nodes, bounds.view(-1, 3))
        levels.append(nodes)
        if count == 1:
            return torch.cat(levels)
        own = torch.arange(count, device=low.device)
        what = torch.where(first.diff() == 1, what[order[first[:-1]]], own + made)
        (low, high), codes, order, made = bounds, codes[first[:-1]], own, made + count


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
    option: float,
    test: Static,
    ray: Static,
) -> tuple[float, int, int]:
    """Return the least distance below `limit` that `test` gives, its item, and the steps taken.

    `test(items, values, item, origin, direction, limit, option)` returns a distance, or FAR. With
    `ray` the distance is along a ray, else it is from the point `origin`, and `direction` must be
    positive. The tree's nodes lie before `end`. With no such item it finds `limit` and -1.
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

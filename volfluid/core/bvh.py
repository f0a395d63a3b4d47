"""A bounding volume hierarchy over boxes, for rays and nearest points.

It is a linear BVH (Karras, 2012): the boxes are sorted along a Morton curve, and every node finds
its own range and split, so the build runs in parallel and gives the same tree every time.
"""

import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.runtime import LOW_BITS, Floats, Longs, Static, Vec, func, kernel, qd, vec

# A node holds both children: for each a low corner, a high corner, a first index and a count. A
# count of 0 means that the index is another node's; else it is the first of `count` items.
NODE = 16
FAR = 1e30
_DEPTH = 48
_MOST_ITEMS = 1 << 24  # indices are stored as float32


def _spread(bits: Tensor) -> Tensor:
    """Put two zeros between each two of the 21 low bits."""
    for shift, mask in (
        (32, 0x1F00000000FFFF),
        (16, 0x1F0000FF0000FF),
        (8, 0x100F00F00F00F00F),
        (4, 0x10C30C30C30C30C3),
        (2, 0x1249249249249249),
    ):
        bits = (bits | bits << shift) & mask
    return bits


@func
def _shared_bits(codes: Longs, i: int, j: int) -> int:
    shared = -1
    if 0 <= j < codes.shape[0]:
        differing = codes[i] ^ codes[j]
        shared = int(qd.math.clz(differing))
        if differing == 0:
            shared = 64 + int(qd.math.clz(i ^ j))
    return shared


@func
def _store_child(
    pyramid: Floats, first: int, last: int, index: int, leaf: int, nodes: Floats, at: int
) -> None:
    """Store the bounds of the items `first` to `last`, found from a pyramid of pairwise minima."""
    bounds = qd.Vector([FAR] * 6)
    low, high = first + pyramid.shape[0] // 12, last + 1 + pyramid.shape[0] // 12
    while low < high:
        for side in range(2):
            if qd.select(side, high, low) & 1:
                entry = (6 * qd.select(side, high - 1, low)) & LOW_BITS
                for k in qd.static(range(6)):
                    bounds[k] = qd.min(bounds[k], pyramid[entry + k])
        low, high = (low + 1) >> 1, high >> 1
    for k in qd.static(range(3)):
        nodes[at + k], nodes[at + 3 + k] = bounds[k], -bounds[3 + k]
    is_leaf = last - first < leaf
    nodes[at + 6] = float(qd.select(is_leaf, first, index))
    nodes[at + 7] = float(qd.select(is_leaf, last - first + 1, 0))


@kernel
def _link(codes: Longs, pyramid: Floats, leaf: int, nodes: Floats) -> None:
    qd.loop_config(block_dim=512)
    for i in range(codes.shape[0] - 1):
        way = qd.select(_shared_bits(codes, i, i + 1) > _shared_bits(codes, i, i - 1), 1, -1)
        least, reach = _shared_bits(codes, i, i - way), 2
        while _shared_bits(codes, i, i + reach * way) > least:
            reach *= 2
        span = 0
        while reach > 1:
            reach >>= 1
            if _shared_bits(codes, i, i + (span + reach) * way) > least:
                span += reach
        if span >= leaf or i == 0:
            least, split, reach = _shared_bits(codes, i, i + span * way), 0, span
            while reach > 1:
                reach = (reach + 1) >> 1
                if _shared_bits(codes, i, i + (split + reach) * way) > least:
                    split += reach
            middle = i + split * way + qd.min(way, 0)
            for side in range(2):
                first = qd.select(side, middle + 1, qd.min(i, i + span * way))
                last = qd.select(side, qd.max(i, i + span * way), middle)
                _store_child(pyramid, first, last, middle + side, leaf, nodes, i * NODE + 8 * side)


def build_bvh(low: Tensor, high: Tensor, leaf: int) -> tuple[Tensor, Tensor]:
    """Return the flat nodes over (N, 3) float32 boxes, and the order that leaves expect items in.

    A leaf holds up to `leaf` items. Node 0 is the root.
    """
    count = len(low)
    if count > _MOST_ITEMS:
        raise VolfluidError(
            f"{count:,} triangles are too many to trace; lower surface.cells_per_spacing"
        )
    if count < 2:  # a child that no ray can reach fills the root
        root = low.new_tensor([FAR] * 6 + [0, 1]).repeat(2)
        if count:
            root[:6] = torch.cat([low[0], high[0]])
        return root, torch.arange(count, device=low.device)
    centres = (low + high).T.contiguous()
    centres -= centres.amin(1, keepdim=True)
    bits = _spread((centres * ((2**21 - 2) / centres.max().clamp_min(1e-20))).long())
    codes, order = (bits[0] << 2 | bits[1] | bits[2] << 1).sort(stable=True)

    size = 1 << (count - 1).bit_length()
    pyramid = low.new_full((2 * size, 6), FAR)
    pyramid[size : size + count] = torch.cat([low, -high], 1).index_select(0, order)
    while size > 1:
        below = pyramid[size : 2 * size]
        torch.minimum(below[0::2], below[1::2], out=pyramid[size // 2 : size])
        size //= 2
    nodes = low.new_zeros((count - 1) * NODE)
    _link(codes, pyramid.view(-1), leaf, nodes)
    return nodes, order


@func
def load_vec(values: Floats, at: int) -> Vec:
    """Read three consecutive floats."""
    first = at & LOW_BITS
    return vec(values[first], values[first + 1], values[first + 2])


@func
def reciprocal(direction: Vec) -> Vec:
    """Return 1 / direction, finite on every axis."""
    return 1.0 / qd.select(qd.abs(direction) < 1e-8, 1e-8, direction)


@func
def box_span(low: Vec, high: Vec, origin: Vec, inverse: Vec) -> tuple[float, float]:
    """Return where a ray enters and leaves a box. It misses if the first is the greater."""
    a, b = (low - origin) * inverse, (high - origin) * inverse
    return qd.min(a, b).max(), qd.max(a, b).min()


@func
def _child_key(nodes: Floats, at: int, origin: Vec, inverse: Vec, ray: Static) -> float:
    """Return the least distance at which a child's items can lie, or FAR for none."""
    low, high = load_vec(nodes, at), load_vec(nodes, at + 3)
    key = FAR
    if qd.static(ray):
        enter, leave = box_span(low, high, origin, inverse)
        key = qd.select(qd.max(enter, 0.0) <= leave * 1.000001, enter, FAR)
    else:
        key = qd.min(qd.max(low - origin, origin - high, 0.0), 1e18).norm()
    return float(key)


@func
def traverse(
    nodes: Floats,
    root: int,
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
    `ray` the distance is along a ray, else it is from the point `origin`. The tree starts at node
    `root`, and its indices count from there. With no such item it finds `limit` and -1.
    """
    inverse = reciprocal(direction)
    best, found = limit, -1
    stack = qd.Vector.zero(qd.i32, _DEPTH)
    depth, first, count, steps = 0, 0, 0, 0
    while True:
        child = -1
        steps += qd.max(count, 1)
        if count == 0:
            at = ((root + first) * NODE) & LOW_BITS
            left = _child_key(nodes, at, origin, inverse, ray)
            right = _child_key(nodes, at + 8, origin, inverse, ray)
            if qd.min(left, right) < best:
                child = qd.select(left <= right, at, at + 8)
                if qd.max(left, right) < best and depth < _DEPTH:
                    stack[depth] = child ^ 8
                    depth += 1
        else:
            for item in range(root + first, root + first + count):
                distance = test(items, values, item, origin, direction, best, option)
                if distance < best:
                    best, found = distance, item
        if child < 0:
            if depth == 0:
                break
            depth -= 1
            child = stack[depth]
        first, count = int(nodes[child + 6]), int(nodes[child + 7])
    return best, found, steps

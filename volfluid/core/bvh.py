"""A bounding volume hierarchy (BVH) over boxes, for rays and nearest points.

The boxes are sorted along a Morton curve, which orders them as a binary tree (Karras, 2012). Its
largest subtrees of up to `WIDTH` boxes become nodes, and the same is done to those nodes until one
is left. A node's children are tested all at once, with SIMD instructions.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.maths.inline import (
    FAR,
    greater,
    lesser,
    load_vec,
    lowest_bit,
    reciprocal,
    shift_left,
)
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    InOut,
    Ints,
    Longs,
    Static,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    span,
    struct,
    tasks,
    vec,
)

# A node is seven rows of WIDTH floats, with a column (a "lane") for each child. Three rows hold the
# children's low corners, and three their high corners. The last holds their links: the index of
# another node, or ~index of an item.
WIDTH = 32
_ROWS = 7
NODE = _ROWS * WIDTH
_HIGH_ROWS = 3 * WIDTH
_LINK_ROW = 6 * WIDTH
_LANE_MASK = WIDTH - 1

ALONG_RAY = True  # for `is_ray`: distances are along a ray, and not from a point

# While a tree is built, a node's summary is its two corners and the link that its parent gets.
_SUMMARY = 7
_ITEMS = -1  # stands for the level below the lowest nodes

_MOST_LEVELS = 24  # each level takes five bits or more from the codes and the indices
_MOST_ITEMS = 1 << 24
# A link is kept in the bits of a float, since converting one would delay each step of a search.
# Added to the bits of 2.0, it is never a NaN or a denormal, which a copy might change.
_LINK_BIAS = 0x40000000
_NO_HIT_KEY = 0x7F000000  # above the bits of any distance
_FARTHEST = 1e17  # a search stops here, short of the empty lanes at FAR

# Shifts and masks that put two zeros between each two bits of a 21-bit integer.
_SPREAD_BITS = (
    (32, 0x1F00000000FFFF),
    (16, 0x1F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


class _Level(NamedTuple):
    """The nodes at one height of a tree."""

    first_children: Tensor  # for each node, among the boxes of the level below; then their end
    nodes: int


@kernel
def _morton_codes(low: Vectors, high: Vectors, extent: Floats, codes: Longs) -> None:
    """Find the Morton code of each box's centre, in the cube from `extent[0]` to `extent[1]`."""
    schedule(Cost.TINY)
    for i in range(codes.shape[0]):
        scale = (2**20 - 1) / qd.max(extent[1] - extent[0], 1e-20)
        cell = qd.max((low[i] + high[i] - 2.0 * extent[0]) * scale, 0.0)

        code = qd.i64(0)
        for axis in qd.static((0, 2, 1)):
            bits = qd.i64(cell[axis])
            for shift, mask in qd.static(_SPREAD_BITS):
                bits = (bits | bits << shift) & qd.i64(mask)
            code = code << 1 | bits
        codes[i] = code


@func
def _common_prefix(codes: Longs, i: int) -> int:
    """Return how many leading bits code `i` shares with the one before it.

    This is the depth at which the binary tree separates them. Equal codes go by their indices.
    """
    differing = codes[i] ^ codes[i - 1]
    return int(qd.select(differing == 0, 64 + qd.math.clz(i ^ (i - 1)), qd.math.clz(differing)))


@func
def _starts_node(codes: Longs, i: int, count: int) -> int:
    """Tell whether the subtree that splits just before box `i` is too large for one node."""
    depth = _common_prefix(codes, i)
    first = i - 1
    end = i + 1
    while first > 0 and end - first <= WIDTH:
        if _common_prefix(codes, first) < depth:
            break
        first -= 1
    while end < count and end - first <= WIDTH:
        if _common_prefix(codes, end) < depth:
            break
        end += 1
    return int(end - first > WIDTH)


@kernel
def _group_level(
    codes_below: Longs, level: int, marks: Ints, counts: Ints, first_children: Ints, codes: Longs
) -> None:
    """Make a box of `level` from each group of the level below, and group those boxes in turn.

    `marks` comes in as the running count of the groups below, and goes out as 1 for each box of
    this level that starts a group. `counts` holds the number of boxes on each level.
    """
    count_below = counts[qd.max(level - 1, 0)]
    counts[level] = qd.select(level > 0, marks[count_below - 1], count_below)

    schedule(Cost.TINY)
    for i in range(count_below):
        if level == 0:
            codes[i] = codes_below[i]
        elif i == 0 or marks[i] != marks[qd.max(i - 1, 0)]:
            group = marks[i] - 1
            first_children[group] = i
            codes[group] = codes_below[i]
    first_children[counts[level]] = count_below

    schedule(Cost.LIGHT)
    for i in range(counts[level]):
        mark = 1
        if i > 0:
            mark = _starts_node(codes, i, counts[level])
        marks[i] = mark


@func
def _packed_link(link: int) -> float:
    return float(qd.bit_cast(link + _LINK_BIAS, qd.f32))


@func
def _link_of(nodes: Floats, node: int, lane: int) -> int:
    packed = nodes[(node * NODE + _LINK_ROW + lane) & LOW_BITS]
    return int(qd.bit_cast(packed, qd.i32) - _LINK_BIAS)


@kernel
def _write_level(
    low: Vectors,
    high: Vectors,
    order: Longs,
    first_children: Ints,
    first_below: int,
    first_node: int,
    count: int,
    summaries: Floats,
    nodes: Floats,
) -> None:
    """Write `count` nodes from `first_node` on, and their summaries.

    Their children are the nodes from `first_below` on, or the items if that is `_ITEMS`.
    """
    schedule(Cost.MEDIUM)
    for task in range(tasks(count, WIDTH)):
        group, first_lane, end_lane = span(task, WIDTH)
        for lane in range(first_lane, end_lane):
            child = first_children[group] + lane
            child_low = vec(FAR)  # an empty lane lies beyond any ray
            child_high = vec(FAR)
            link = _packed_link(0)
            if child < first_children[group + 1]:
                if first_below == _ITEMS:
                    item = int(order[child])
                    child_low = low[item]
                    child_high = high[item]
                    link = _packed_link(~item)
                else:
                    summary = (first_below + child) * _SUMMARY
                    child_low = load_vec(summaries, summary)
                    child_high = load_vec(summaries, summary + 3)
                    link = summaries[summary + 6]

            column = (first_node + group) * NODE + lane
            for axis in qd.static(range(3)):
                nodes[column + axis * WIDTH] = child_low[axis]
                nodes[column + _HIGH_ROWS + axis * WIDTH] = child_high[axis]
            nodes[column + _LINK_ROW] = link

    schedule(Cost.LIGHT)
    for group in range(count):
        node = first_node + group
        children = first_children[group + 1] - first_children[group]
        node_low = vec(FAR)
        node_high = vec(-FAR)
        for lane in range(children):
            column = node * NODE + lane
            for axis in qd.static(range(3)):
                node_low[axis] = lesser(node_low[axis], nodes[column + axis * WIDTH])
                node_high[axis] = greater(
                    node_high[axis], nodes[column + _HIGH_ROWS + axis * WIDTH]
                )

        summary = node * _SUMMARY
        for axis in qd.static(range(3)):
            summaries[summary + axis] = node_low[axis]
            summaries[summary + 3 + axis] = node_high[axis]
        # A parent links straight to an only child.
        only_child = nodes[node * NODE + _LINK_ROW]
        summaries[summary + 6] = qd.select(children == 1, only_child, _packed_link(node))


def _group_levels(codes: Tensor) -> list[_Level]:
    """Group sorted Morton `codes` into levels of nodes, from the lowest to the root."""
    size = len(codes)
    next_codes = torch.empty_like(codes)
    marks = codes.new_empty(size, dtype=torch.int32)
    counts = marks.new_full((4 * _MOST_LEVELS,), size)
    # The counts are read back after this many levels, which are enough unless the tree is lopsided.
    levels_per_read = 3 + size.bit_length() // 4

    first_children: list[Tensor] = []
    while True:
        for _ in range(levels_per_read):
            level = len(first_children)
            if level > 0:
                marks.cumsum_(0)
            first_children.append(marks.new_empty(size + 1))
            _group_level(codes, level, marks, counts, first_children[level], next_codes)
            codes, next_codes = next_codes, codes

        node_counts = counts.tolist()[1 : len(first_children)]  # level 0 is the items
        if 1 in node_counts:
            height = node_counts.index(1) + 1
            return list(map(_Level, first_children[1:], node_counts[:height]))


def build_bvh(low: Tensor, high: Tensor) -> Tensor:
    """Return the flat nodes of a BVH over boxes with (N, 3) float32 corners. The root is last."""
    if len(low) > _MOST_ITEMS:
        raise VolfluidError(
            f"{len(low):,} triangles are too many to trace; lower surface.cells_per_spacing, "
            "or simplify the mesh if it is a solid's"
        )
    if len(low) == 0:
        return low.new_full((NODE,), FAR)

    low = low.contiguous()
    high = high.contiguous()
    codes = low.new_empty(len(low), dtype=torch.int64)
    _morton_codes(low, high, torch.stack([low.min(), high.max()]), codes)
    codes, order = codes.sort(stable=True)
    levels = _group_levels(codes)

    total = sum(level.nodes for level in levels)
    summaries = low.new_empty(total * _SUMMARY)
    nodes = low.new_empty(total * NODE)
    first_below = _ITEMS
    first_node = 0
    for first_children, count in levels:
        _write_level(
            low, high, order, first_children, first_below, first_node, count, summaries, nodes
        )
        first_below = first_node
        first_node += count
    return nodes


def renumbered(nodes: Tensor, first_node: int, first_item: int) -> Tensor:
    """Return a tree for storing behind others, with its nodes and items counted from these on."""
    rows = nodes.view(-1, _ROWS, WIDTH).clone()
    links = rows.view(torch.int32)[:, -1]
    links += torch.where(links < _LINK_BIAS, -first_item, first_node)
    return rows.view(-1)


@func
def _test_children(
    nodes: Floats, node: int, origin: Vec, inverse: Vec, limit: float, is_ray: Static
) -> tuple[int, int]:
    """Return a bit for each child that is nearer than `limit`, and a key for the nearest.

    The key's lowest bits are that child's lane. It is `_NO_HIT_KEY` if there is none.
    """
    # Along an axis on which the ray runs backward, it enters a box at the high corner.
    flip = _HIGH_ROWS * int(inverse < 0.0)
    low_rows = node * NODE + ivec(0, WIDTH, 2 * WIDTH)
    near_rows = (low_rows + flip) & LOW_BITS
    far_rows = (low_rows + _HIGH_ROWS - flip) & LOW_BITS
    scaled_origin = origin * inverse

    hits = 0
    nearest_key = _NO_HIT_KEY
    # The count is WIDTH. The loop becomes SIMD only while the compiler cannot tell that. The mask
    # leaves WIDTH as it is, and shows the compiler that the count is a multiple of half of it.
    for lane in range(qd.min(nodes.shape[0], WIDTH) & (WIDTH + WIDTH // 2)):
        near = vec(nodes[near_rows.x + lane], nodes[near_rows.y + lane], nodes[near_rows.z + lane])
        far = vec(nodes[far_rows.x + lane], nodes[far_rows.y + lane], nodes[far_rows.z + lane])
        enter = 0.0
        leave = limit
        if qd.static(is_ray):
            near = near * inverse - scaled_origin
            far = far * inverse - scaled_origin
            enter = greater(greater(near.x, near.y), greater(near.z, 0.0))
            leave = lesser(lesser(far.x, far.y), lesser(far.z, limit))
        else:
            outside = greater(greater(near - origin, origin - far), 0.0)
            enter = lesser(outside, 1e18).norm()  # whose square must not overflow

        is_hit = enter <= leave
        hits |= shift_left(is_hit, lane)
        # The bits of positive floats sort as the floats do. The lowest ones make room for the lane.
        key = (qd.bit_cast(enter, qd.i32) & ~_LANE_MASK) | lane
        nearest_key = qd.min(nearest_key, qd.select(is_hit, key, _NO_HIT_KEY))
    return hits, nearest_key


@struct
class Traversal:
    """How far a depth-first search of a tree has come."""

    link: int  # to the node or the item that it has reached
    node: int  # whose children it is going through
    pending: int  # a bit for each of those that is still to be visited
    depth: int  # the integers on its stack: a `node` and a `pending` for each unfinished ancestor
    steps: int  # the nodes and items that it has reached so far


@func
def start_traversal(end: int) -> tuple[Traversal, Any]:
    """Return a traversal that stands at a tree's root, and its empty stack.

    `end` is the index in the flat array of nodes just past the tree, whose root is its last node.
    """
    root = end // NODE - 1
    return Traversal(root, 0, 0, 0, 1), qd.Vector.zero(qd.i32, 2 * _MOST_LEVELS)


@func
def next_item(
    nodes: Floats,
    traversal: InOut[Traversal],
    stack: Static,
    origin: Vec,
    inverse: Vec,
    limit: float,
    is_ray: Static,
) -> int:
    """Advance a `Traversal` to the next item that may be nearer than `limit`. Return it, or -1.

    `inverse` is the `reciprocal` of the direction. A node's nearest child is visited first, and its
    other hit children in the order of their lanes. That rises along each axis, so a ray that runs
    the other way reverses it. Their boxes are not tested again if `limit` has shrunk meanwhile.
    """
    is_reversed = (1.0 / inverse).sum() < 0.0
    item = -1
    while True:
        lane = -1
        if traversal.link >= 0:
            hits, nearest_key = _test_children(
                nodes, traversal.link, origin, inverse, lesser(limit, _FARTHEST), is_ray
            )
            if nearest_key < _NO_HIT_KEY:  # so the next step need not wait for `hits`
                # Descend. The push takes effect only if the node left has children pending.
                stack[traversal.depth] = traversal.node
                stack[traversal.depth + 1] = traversal.pending
                traversal.depth += qd.select(traversal.pending != 0, 2, 0)
                traversal.node = traversal.link
                traversal.pending = hits
                lane = nearest_key & _LANE_MASK

        if lane < 0:
            if traversal.pending == 0:
                if traversal.depth == 0:
                    break
                traversal.depth -= 2
                traversal.node = stack[traversal.depth]
                traversal.pending = stack[traversal.depth + 1]
            last_lane = _LANE_MASK - qd.math.clz(traversal.pending)
            lane = qd.select(is_reversed, last_lane, lowest_bit(traversal.pending))

        traversal.pending ^= shift_left(1, lane)
        traversal.link = _link_of(nodes, traversal.node, lane)
        traversal.steps += 1
        if traversal.link < 0:
            item = ~traversal.link
            break
    return item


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
    is_ray: Static,
) -> tuple[float, int, int]:
    """Return the distance to the nearest item, that item, and the number of steps taken.

    `end` is the index in `nodes` just past the tree, since several trees may share that array. With
    no item nearer than `limit`, the result is `limit` and -1.

    `test(items, values, item, origin, direction, limit, option)` returns the distance to one item,
    or FAR. Only the test reads `items` and `values`, which are, say, triangles' corners and their
    normals. `option` is its own too, such as the side that a ray may hit, and it may change that.

    With `is_ray`, distances are along the ray. Otherwise they are from the point `origin`, and
    `direction` must be positive on every axis.
    """
    inverse = reciprocal(direction)
    nearest = lesser(limit, _FARTHEST)
    nearest_item = -1

    traversal, stack = start_traversal(end)
    while True:
        item = next_item(nodes, traversal, stack, origin, inverse, nearest, is_ray)
        if item < 0:
            break
        distance = test(items, values, item, origin, direction, nearest, option)
        if distance < nearest:
            nearest = distance
            nearest_item = item
    return qd.select(nearest_item < 0, limit, nearest), nearest_item, traversal.steps

"""The liquid's surface as rays meet it: a volume to march through, or triangles.

Both hang in the same kind of BVH. For a volume its leaves are tight boxes around the cells that the
surface crosses, so a ray skips all that is empty or full, however far apart the pieces lie.
"""

from dataclasses import dataclass

import torch

from volfluid.core.bvh import build_bvh, traverse
from volfluid.core.inline import FAR, box_span, clamped, greater, lesser, load_vec, reciprocal
from volfluid.core.mesh import Mesh, per_corner, ray_triangle, smooth_normal, triangle_tree
from volfluid.core.runtime import (
    LOW_BITS,
    Floats,
    Static,
    Table,
    Vec,
    Vectors,
    floats,
    func,
    kernel,
    qd,
    vec,
)
from volfluid.renderers.props import NOTHING, Props, hit_props
from volfluid.solids.shapes import Array
from volfluid.volume.bricks import BRICK
from volfluid.volume.padding import pad
from volfluid.volume.sampling import (
    APRON,
    BRICK_FLOATS,
    FIRST_VOXEL,
    X_STEP,
    Y_STEP,
    outward_normal,
    trilinear,
)
from volfluid.volume.volume import Volume, shell_of

ABSENT, MARCHED, TRIANGLES = range(3)
# Which side of the surface a ray is on. A ray that does not know finds out from its first hit.
OUTSIDE, INSIDE, UNKNOWN = 1, -1, 0
NUDGE = 0.02  # spacings by which a ray starts off the surface that it leaves
# A leaf of a volume: its box in the brick's voxels, the brick's corner and index, voxels per
# spacing, and march steps per voxel.
_LOW, _HIGH, _CORNER, _INDEX, _SCALE, _STEPS, _LEAF = 0, 3, 6, 9, 10, 11, 12
_BLOCK = BRICK // 2
_WET_GAP = 0.5  # spacings of air between the liquid and something opaque that count as none


@dataclass
class Liquid:
    """Lengths are in particle spacings."""

    nodes: Floats
    items: Floats  # a volume's leaves, or the triangles' corners
    values: Floats  # its bricks, or their normals


def no_liquid(device: torch.device) -> Liquid:
    nothing = torch.zeros((0, 3), device=device)
    return Liquid(build_bvh(nothing, nothing), nothing.new_zeros(1), nothing.new_zeros(1))


@kernel
def _crossed_cells(values: Floats, boxes: Table) -> None:
    """Bound the cells that the surface crosses, in each eighth of each brick."""
    qd.loop_config(block_dim=256)
    for block in range(boxes.shape[0]):
        first = qd.Vector([block >> 2 & 1, block >> 1 & 1, block & 1]) * _BLOCK
        start = (
            (block >> 3) * BRICK_FLOATS
            + FIRST_VOXEL
            + first.x * X_STEP
            + first.y * Y_STEP
            + first.z
        )
        low, high = qd.Vector([_BLOCK] * 3), qd.Vector([0] * 3)
        before = qd.Vector.zero(qd.i32, _BLOCK + 1)
        for i in range(_BLOCK + 1):
            signs = qd.Vector.zero(qd.i32, _BLOCK + 1)
            for j, k in qd.static(qd.ndrange(_BLOCK + 1, _BLOCK + 1)):
                signs[j] |= (
                    int(values[((start + i * X_STEP) & LOW_BITS) + (j * Y_STEP + k)] > 0.0) << k
                )
            for j in qd.static(range(_BLOCK)):
                some = signs[j] | signs[j + 1] | before[j] | before[j + 1]
                every = signs[j] & signs[j + 1] & before[j] & before[j + 1]
                cells = (some | some >> 1) & ~(every & every >> 1) & 15
                if i > 0 and cells != 0:
                    low = qd.min(low, qd.Vector([i - 1, j, qd.math.popcnt((cells - 1) & ~cells)]))
                    high = qd.max(high, qd.Vector([i, j + 1, 32 - qd.math.clz(cells)]))
            before = signs
        for axis in qd.static(range(3)):
            boxes[block, axis], boxes[block, 3 + axis] = (
                float(first[axis] + low[axis]),
                float(first[axis] + high[axis]),
            )


def marched_liquid(volume: Volume, spacing: float, origin: Array, step: float) -> Liquid:
    bricks, shell, world = shell_of(volume)
    if len(bricks) == 0:
        return no_liquid(world.device)
    stored = shell.values.view(-1, BRICK, BRICK, BRICK)
    values = pad(stored, shell.around.view(-1, 3, 3, 3), APRON, "compiled", shell.level)
    boxes = values.new_empty((len(bricks) * 8, 6))
    _crossed_cells(values.view(-1), boxes)
    blocks = (boxes[:, 3] > boxes[:, 0]).nonzero()[:, 0]
    boxes, brick, scale = boxes[blocks], blocks >> 3, spacing / volume.cell_size
    corner = floats((world - world.new_tensor(origin)) / spacing)[brick]
    # The boxes are widened a little, so that no crossing falls between two leaves.
    low, high = boxes[:, :3] - 0.01, boxes[:, 3:] + 0.01
    constants = boxes.new_tensor([scale, 1 / step]).expand(len(boxes), 2)
    leaves = torch.cat([low, high, corner, brick[:, None].float(), constants], 1)
    nodes = build_bvh(corner + low / scale, corner + high / scale)
    return Liquid(nodes, leaves.view(-1), values.view(-1))


def triangle_liquid(mesh: Mesh, spacing: float, origin: Array) -> Liquid:
    if len(mesh.faces) == 0:
        return no_liquid(mesh.faces.device)
    vertices = floats((mesh.vertices - mesh.vertices.new_tensor(origin)) / spacing)
    corners, normals = per_corner(vertices, mesh.faces), per_corner(mesh.normals, mesh.faces)
    return Liquid(triangle_tree(corners), corners.view(-1), normals.view(-1))


@func
def _march_leaf(
    leaves: Floats,
    values: Floats,
    item: int,
    origin: Vec,
    direction: Vec,
    limit: float,
    side: float,
) -> float:
    """A test for `traverse`: step through a leaf until the fill crosses the level, then refine."""
    leaf = (item * _LEAF) & LOW_BITS
    scale, start = leaves[leaf + _SCALE], int(leaves[leaf + _INDEX]) * BRICK_FLOATS
    o = (origin - load_vec(leaves, leaf + _CORNER)) * scale
    low, high = load_vec(leaves, leaf + _LOW), load_vec(leaves, leaf + _HIGH)
    enter, leave = box_span(low, high, o, reciprocal(direction))
    enter, leave = greater(enter, 0.0), lesser(leave, limit * scale)
    found = FAR
    if enter < leave:
        # From far away, rounding would take the ends out of the brick.
        first = clamped(o + enter * direction, low, high)
        steps = int(lesser(leave - enter, 2.0 * _BLOCK) * leaves[leaf + _STEPS]) + 1
        stride = (clamped(o + leave * direction, low, high) - first) / steps
        before, step = trilinear(values, start, first), 0
        while step < steps:
            after = trilinear(values, start, first + (step + 1) * stride)
            if (before > 0.0) != (after > 0.0) and (after - before) * side >= 0.0:
                near, far = float(step), step + 1.0
                for _ in qd.static(range(2)):  # regula falsi
                    middle = near + (far - near) * before / (before - after)
                    value = trilinear(values, start, first + middle * stride)
                    is_short = (value > 0.0) == (before > 0.0)
                    near, before = (
                        qd.select(is_short, middle, near),
                        qd.select(is_short, value, before),
                    )
                    far, after = qd.select(is_short, far, middle), qd.select(is_short, after, value)
                share = (near + (far - near) * before / (before - after)) / steps
                found = (enter + share * (leave - enter)) / scale
                break
            before, step = after, step + 1
    return found


@func
def search_liquid(
    liquid: Liquid, kind: Static, o: Vec, d: Vec, limit: float, side: int
) -> tuple[float, int, int]:
    """Return what `traverse` finds along a ray from `side`."""
    test = qd.static(_march_leaf if kind == MARCHED else ray_triangle)
    return traverse(
        liquid.nodes,
        liquid.nodes.shape[0],
        liquid.items,
        liquid.values,
        o,
        d,
        limit,
        float(side),
        test,
        True,
    )


@func
def hit_liquid(
    liquid: Liquid, kind: Static, origin: Vec, direction: Vec, limit: float, side: int
) -> tuple[float, Vec]:
    """Return the distance to the surface from `side`, or FAR, and the outward normal there."""
    t, normal = FAR, vec(0.0)
    if qd.static(kind != ABSENT):
        found, item, _ = search_liquid(liquid, kind, origin, direction, limit, side)
        if item >= 0:
            t, point = found, origin + found * direction
            if qd.static(kind == MARCHED):
                leaf = item * _LEAF
                own = (point - load_vec(liquid.items, leaf + _CORNER)) * liquid.items[leaf + _SCALE]
                normal = outward_normal(
                    liquid.values, int(liquid.items[leaf + _INDEX]) * BRICK_FLOATS, own
                )
            else:
                normal = smooth_normal(liquid.items, liquid.values, item, point)
    return t, normal


LIQUID = NOTHING - 1  # what `first_hit` returns for the liquid's surface


@func
def first_hit(
    props: Props,
    liquid: Liquid,
    kind: Static,
    meshes: Static,
    origin: Vec,
    direction: Vec,
    side: int,
    sees_liquid: int,
) -> tuple[float, Vec, int]:
    """Return the distance to whatever a ray meets first, the outward normal, and what it is.

    Where the liquid lies on the floor or on a solid it is wet: a film of air would be a mirror.
    """
    t, normal, which = hit_props(props, origin, direction, meshes)
    found, surface_normal = FAR, vec(0.0)
    if sees_liquid:
        found, surface_normal = hit_liquid(liquid, kind, origin, direction, t, side)
    if found < t:
        gap = (t - found) * qd.abs(direction.dot(normal))
        if not (
            side == INSIDE
            and which != NOTHING
            and gap < _WET_GAP
            and normal.dot(surface_normal) < -0.7
        ):
            t, normal, which = found, surface_normal, LIQUID
    return t, normal, which


@kernel
def _sides(liquid: Liquid, kind: Static, points: Vectors, out: Floats) -> None:
    qd.loop_config(block_dim=64)
    for i in range(points.shape[0]):
        up = vec(0.0123, 1.0, 0.0271).normalized()  # off the grid's axes
        t, normal = hit_liquid(liquid, kind, points[i], up, FAR, UNKNOWN)
        out[i] = float(qd.select(t < FAR and normal.dot(up) > 0.0, INSIDE, OUTSIDE))


def sides_of(liquid: Liquid, kind: int, points: torch.Tensor) -> torch.Tensor:
    """Return INSIDE or OUTSIDE, as floats, for each of (N, 3) points."""
    sides = points.new_full((len(points),), OUTSIDE)
    if kind != ABSENT:
        _sides(liquid, kind, points, sides)
    return sides

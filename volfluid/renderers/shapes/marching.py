"""Ray marching of a level set, within one leaf of its BVH.

The leaves bound the surface tightly, so a ray skips all that is empty or full, however far apart
the pieces of liquid lie. Within a leaf it marches only through the slab around the surface.

Where the surface is strongly curved, as on a drop, a ray could cross the liquid within one step.
So those steps end at the cells' faces, where the trilinear fill has its kinks and most peaks.
"""

from volfluid.core.maths.inline import (
    FAR,
    clamped,
    greater,
    lesser,
    min_component,
    ray_box_interval,
    reciprocal,
)
from volfluid.core.runtime import Floats, Vec, func, qd, struct, vec
from volfluid.renderers.shapes.leaves import leaf_bounds, leaf_placement
from volfluid.volume.padding import PADDED_VOXELS
from volfluid.volume.sampling import outward_normal, trilinear

# Refining stops once the distances from a crossing to both ends of its bracket multiply to less
# than this, in voxels². The crossing then errs by about half as many voxels.
_TOLERANCE = 0.004
_MOST_REFINEMENTS = 2
# Leaves on drops of up to two spacings in radius lean more. Plain steps of 0.75 voxels miss 6 % of
# a lone particle's outline, 0.7 % of such a drop's, and under 0.3 % of a larger one's.
_DROP_LEAN = 2.0
_LEAST_STEP = 0.05  # voxels. A ray may enter a leaf just before a face, and need not stop there
_FACE_STEP_RATIO = 2.0  # a step that ends at the faces may be this many times as long


@struct
class _Bracket:
    """Two distances along a ray, and the fill less its level at each."""

    near: float
    far: float
    at_near: float
    at_far: float


@func
def _secant_root(bracket: _Bracket) -> float:
    width = bracket.far - bracket.near
    return bracket.near + width * bracket.at_near / (bracket.at_near - bracket.at_far)


@func
def _refine(
    values: Floats, brick_start: int, origin: Vec, direction: Vec, first: _Bracket
) -> float:
    """Return the distance to the crossing within a bracket, by regula falsi."""
    bracket = first
    root = _secant_root(bracket)
    refinements = 0
    while (
        refinements < _MOST_REFINEMENTS
        and (root - bracket.near) * (bracket.far - root) > _TOLERANCE
    ):
        value = trilinear(values, brick_start, origin + root * direction)
        falls_short = (value > 0.0) == (bracket.at_near > 0.0)
        bracket.near = qd.select(falls_short, root, bracket.near)
        bracket.at_near = qd.select(falls_short, value, bracket.at_near)
        bracket.far = qd.select(falls_short, bracket.far, root)
        bracket.at_far = qd.select(falls_short, bracket.at_far, value)
        root = _secant_root(bracket)
        refinements += 1
    return root


@func
def _distances_to_faces(start: Vec, direction: Vec, inverse: Vec) -> Vec:
    """Return how far a ray goes to the next face of a cell, across each of the three axes."""
    cell = qd.floor(start + _LEAST_STEP * direction)
    faces = cell + qd.select(inverse > 0.0, 1.0, 0.0)
    return (faces - start) * inverse


@func
def _march(
    leaves: Floats,
    values: Floats,
    leaf: int,
    origin: Vec,
    direction: Vec,
    limit: float,
    side: float,
) -> float:
    """Step through a leaf's slab until the fill crosses its level. Return the distance, or FAR."""
    bounds = leaf_bounds(leaves, leaf)
    placement = leaf_placement(leaves, leaf)
    brick_start = placement.brick * PADDED_VOXELS

    # Distances are taken from where the ray enters the box. From far away, rounding would take a
    # point out of the brick, or to the other side of the slab.
    origin_in_voxels = (origin - placement.corner) * placement.scale
    inverse = reciprocal(direction)
    to_box, _leave = ray_box_interval(bounds.low, bounds.high, origin_in_voxels, inverse)
    to_box = greater(to_box, 0.0)
    entry = clamped(origin_in_voxels + to_box * direction, bounds.low, bounds.high)
    _enter, in_box = ray_box_interval(bounds.low, bounds.high, entry, inverse)

    height = bounds.normal.dot(entry)
    distance_per_height = reciprocal(bounds.normal.dot(direction))
    to_low_plane = (bounds.slab_low - height) * distance_per_height
    to_high_plane = (bounds.slab_high - height) * distance_per_height
    near = greater(lesser(to_low_plane, to_high_plane), 0.0)
    end = greater(to_low_plane, to_high_plane)
    end = lesser(end, lesser(in_box, limit * placement.scale - to_box))

    distance = FAR
    if near < end:
        start = entry + near * direction
        at_near = trilinear(values, brick_start, start)
        to_faces = vec(FAR)
        step = placement.step
        if bounds.lean > _DROP_LEAN:
            step *= _FACE_STEP_RATIO
            to_faces = near + _distances_to_faces(start, direction, inverse)
        while near < end:
            far = lesser(lesser(near + step, end), min_component(to_faces))
            to_faces += qd.select(to_faces <= far, qd.abs(inverse), 0.0)
            at_far = trilinear(values, brick_start, entry + far * direction)
            if (at_near > 0.0) != (at_far > 0.0) and (at_far - at_near) * side >= 0.0:
                bracket = _Bracket(near, far, at_near, at_far)
                root = _refine(values, brick_start, entry, direction, bracket)
                distance = (to_box + root) / placement.scale
                break
            near = far
            at_near = at_far
    return distance


@func
def march_leaf(
    leaves: Floats,
    values: Floats,
    leaf: int,
    origin: Vec,
    direction: Vec,
    limit: float,
    side: float,
) -> float:
    """Return the distance to the surface in one leaf, or FAR. It is a test for `traverse`.

    `values` holds the fill less its level, so it is positive in the liquid. `side` is 1 for a ray
    that is to enter the liquid, -1 for one that is to leave it, and 0 for either. A leaf is skipped
    if the ray could cross its surface only from the wrong side.
    """
    bounds = leaf_bounds(leaves, leaf)
    distance = FAR
    if side * bounds.normal.dot(direction) + bounds.lean >= 0.0:
        distance = _march(leaves, values, leaf, origin, direction, limit, side)
    return distance


@func
def leaf_normal(leaves: Floats, values: Floats, leaf: int, point: Vec) -> Vec:
    """Return the outward normal at a `point` of the surface in one leaf."""
    placement = leaf_placement(leaves, leaf)
    point_in_voxels = (point - placement.corner) * placement.scale
    return outward_normal(values, placement.brick * PADDED_VOXELS, point_in_voxels)

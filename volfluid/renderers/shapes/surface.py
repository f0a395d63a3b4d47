"""The liquid's surface as rays meet it: a volume to march through, or triangles."""

import functools
from dataclasses import dataclass, replace

import torch

from volfluid.core.bvh import build_bvh, traverse
from volfluid.core.maths.inline import FAR, largest, smallest
from volfluid.core.mesh import Mesh, per_corner, ray_triangle, smooth_normal, triangle_tree
from volfluid.core.runtime import Floats, Static, Vec, floats, func, qd, vec
from volfluid.core.transfer import blank, upload
from volfluid.renderers.features import MARCHED, NO_SURFACE
from volfluid.renderers.shapes.marching import leaf_normal, leaves_of, march_leaf
from volfluid.solids.shapes import Array
from volfluid.volume.volume import Volume

# The side of the surface that a ray comes from. It passes through crossings from the other side.
OUTSIDE, INSIDE, EITHER_SIDE = 1, -1, 0
_ROUNDED_VOXELS, _UNBENT = 2.2, 0.99999


@dataclass
class LiquidSurface:
    """A BVH over the cells of a volume that the surface crosses, or over a mesh's triangles."""

    nodes: Floats
    items: Floats  # a volume's leaves, or the triangles' corners
    values: Floats  # its bricks, or their normals
    low: Vec = (-FAR, -FAR, -FAR)  # the corners of a tank at which it was cut off
    high: Vec = (FAR, FAR, FAR)
    rounding: float = 0.0  # how far from a wall that cut has bent the normals


@functools.cache
def no_surface(device: torch.device) -> LiquidSurface:
    nothing = blank((0, 3), device)
    return LiquidSurface(build_bvh(nothing, nothing), blank((1,), device), blank((1,), device))


def marched_surface(volume: Volume, spacing: float, origin: Array, step: float) -> LiquidSurface:
    found = leaves_of(volume, spacing, origin, step)
    return LiquidSurface(*found) if found else no_surface(volume.origin.device)


def triangle_surface(mesh: Mesh, spacing: float, origin: Array) -> LiquidSurface:
    if len(mesh.faces) == 0:
        return no_surface(mesh.faces.device)
    vertices = floats(
        (mesh.vertices - upload(origin, mesh.faces.device, mesh.vertices.dtype)) / spacing
    )
    corners, normals = per_corner(vertices, mesh.faces), per_corner(mesh.normals, mesh.faces)
    return LiquidSurface(triangle_tree(corners), corners.view(-1), normals.view(-1))


def within_walls(surface: LiquidSurface, tank: Array, voxel: float) -> LiquidSurface:
    """Return a surface whose edges at the walls of a (2, 3) `tank` are shaded as sharp."""
    low, high = map(tuple, tank.tolist())
    return replace(surface, low=low, high=high, rounding=_ROUNDED_VOXELS * voxel)


@func
def _sharpened(liquid: LiquidSurface, point: Vec, normal: Vec, back: Vec) -> Vec:
    """Undo the grid's rounding of an edge at a wall, which would act as a thin lens.

    The normal is a blend of the walls' and the free surface's. Of those that the ray crosses, which
    point along `back`, the one with the greatest part is taken.
    """
    gaps, found = qd.select(normal > 0.0, liquid.high - point, point - liquid.low), normal
    if largest(qd.abs(normal)) < _UNBENT and smallest(gaps) < liquid.rounding:
        walls = normal * (1.0 - qd.math.smoothstep(0.6 * liquid.rounding, liquid.rounding, gaps))
        free = normal - walls
        best = free.norm() * float(free.dot(back) > 0.0)
        found = qd.select(best > 0.05, free / qd.max(best, 0.05), normal)
        for axis in qd.static(range(3)):
            is_flush = gaps[axis] < 0.2 * liquid.rounding and walls[axis] * back[axis] > 0.0
            if is_flush and qd.abs(walls[axis]) > best:
                best = qd.abs(walls[axis])
                found = qd.Vector.unit(3, axis) * qd.select(walls[axis] > 0.0, 1.0, -1.0)
    return found


@func
def search_surface(
    liquid: LiquidSurface, kind: Static, o: Vec, d: Vec, limit: float, side: int
) -> tuple[float, int, int]:
    """Return what `traverse` finds along a ray from `side`."""
    test = qd.static(march_leaf if kind == MARCHED else ray_triangle)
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
def intersect_surface(
    liquid: LiquidSurface, kind: Static, origin: Vec, direction: Vec, limit: float, side: int
) -> tuple[float, Vec]:
    """Return the distance to the surface from `side`, or FAR, and the outward normal there."""
    t, normal = FAR, vec(0.0)
    if qd.static(kind != NO_SURFACE):
        found, item, _ = search_surface(liquid, kind, origin, direction, limit, side)
        if item >= 0:
            t, point = found, origin + found * direction
            if qd.static(kind == MARCHED):
                normal = leaf_normal(liquid.items, liquid.values, item, point)
            else:
                normal = smooth_normal(liquid.items, liquid.values, item, point)
            back = qd.select(normal.dot(direction) > 0.0, direction, -direction)
            normal = _sharpened(liquid, point, normal, back)
    return t, normal

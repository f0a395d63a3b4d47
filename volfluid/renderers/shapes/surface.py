"""The liquid's surface as rays meet it: a level set to march through, or triangles."""

from dataclasses import dataclass, replace

import torch

from volfluid.core.bvh import ALONG_RAY, build_bvh, traverse
from volfluid.core.maths.inline import FAR, max_component, min_component
from volfluid.core.mesh import Mesh, per_corner, ray_triangle, smooth_normal, triangle_tree
from volfluid.core.pytorch.transfer import placeholder_tensor, upload
from volfluid.core.runtime import Floats, Static, Vec, floats, func, qd, vec
from volfluid.renderers.shapes.leaves import build_level_set
from volfluid.renderers.shapes.marching import leaf_normal, march_leaf
from volfluid.solids.transforms import Array
from volfluid.volume.sparse_grid import SparseGrid

# The side of the surface that a ray comes from. It passes through crossings from the other side.
OUTSIDE = 1
INSIDE = -1
EITHER_SIDE = 0

# For sharpening the edges at a tank's walls. The shares are of the rounded width.
_ROUNDED_VOXELS = 2.2  # how far from a wall the grid bends the normals
_WALL_SHARE = 0.6  # within this, a normal's component is wholly that wall's
_FLUSH_SHARE = 0.2  # within this, a point may count as lying on the wall
_ALONG_AN_AXIS = 0.99999  # a normal with such a component is not bent
_LEAST_FREE_PART = 0.05  # a shorter part of a normal has no reliable direction


@dataclass
class LiquidSurface:
    """A BVH over the cells of a grid that the surface crosses, or over a mesh's triangles."""

    nodes: Floats
    items: Floats  # a grid's leaves, or the triangles' corners
    values: Floats  # its padded bricks, or the normals at those corners
    low: Vec = (-FAR, -FAR, -FAR)  # the corners of a tank at which the liquid was cut off
    high: Vec = (FAR, FAR, FAR)
    rounding: float = 0.0  # how far from a wall that cut has bent the normals


def no_surface(device: torch.device) -> LiquidSurface:
    """Return a surface that no ray hits."""
    no_boxes = placeholder_tensor((0, 3), device)
    return LiquidSurface(
        build_bvh(no_boxes, no_boxes),
        placeholder_tensor((1,), device),
        placeholder_tensor((1,), device),
    )


def marched_surface(grid: SparseGrid, spacing: float, origin: Array, step: float) -> LiquidSurface:
    """Return a grid's level set, in spacings about `origin`. Rays take a `step` in voxels."""
    if len(grid.narrow_band.bricks) == 0:
        return no_surface(grid.device)
    return LiquidSurface(*build_level_set(grid, spacing, origin, step))


def triangle_surface(mesh: Mesh, spacing: float, origin: Array) -> LiquidSurface:
    """Return the surface of a mesh, in spacings about `origin`."""
    device = mesh.faces.device
    if len(mesh.faces) == 0:
        return no_surface(device)

    vertices = floats((mesh.vertices - upload(origin, device, mesh.vertices.dtype)) / spacing)
    corners = per_corner(vertices, mesh.faces)
    normals = per_corner(mesh.normals, mesh.faces)
    return LiquidSurface(triangle_tree(corners), corners.view(-1), normals.view(-1))


def within_walls(surface: LiquidSurface, tank: Array, voxel: float) -> LiquidSurface:
    """Return a surface whose edges at the walls of a (2, 3) `tank` are shaded as sharp."""
    low, high = map(tuple, tank.tolist())
    return replace(surface, low=low, high=high, rounding=_ROUNDED_VOXELS * voxel)


@func
def _sharpened(liquid: LiquidSurface, point: Vec, normal: Vec, direction: Vec) -> Vec:
    """Undo the grid's rounding of an edge at a wall, which would act as a thin lens.

    There the normal is a blend of the walls' normals and the free surface's. Of those that the ray
    crosses in the same sense as the blend, the one with the greatest part in it is returned.
    """
    outward = qd.select(normal.dot(direction) > 0.0, direction, -direction)
    to_walls = qd.select(normal > 0.0, liquid.high - point, point - liquid.low)

    sharp = normal
    if max_component(qd.abs(normal)) < _ALONG_AN_AXIS and min_component(to_walls) < liquid.rounding:
        away = qd.math.smoothstep(_WALL_SHARE * liquid.rounding, liquid.rounding, to_walls)
        wall_parts = normal * (1.0 - away)
        free_part = normal - wall_parts

        greatest = qd.select(free_part.dot(outward) > 0.0, free_part.norm(), 0.0)
        if greatest > _LEAST_FREE_PART:
            sharp = free_part / greatest
        for axis in qd.static(range(3)):
            part = wall_parts[axis]
            is_flush = to_walls[axis] < _FLUSH_SHARE * liquid.rounding
            if is_flush and part * outward[axis] > 0.0 and qd.abs(part) > greatest:
                greatest = qd.abs(part)
                sharp = qd.Vector.unit(3, axis) * qd.select(part > 0.0, 1.0, -1.0)
    return sharp


@func
def search_surface(
    liquid: LiquidSurface, features: Static, origin: Vec, direction: Vec, limit: float, side: int
) -> tuple[float, int, int]:
    """Return what `traverse` finds of the surface, along a ray from one `side` of it."""
    test = qd.static(march_leaf if features.is_marched else ray_triangle)
    return traverse(
        liquid.nodes,
        liquid.nodes.shape[0],
        liquid.items,
        liquid.values,
        origin,
        direction,
        limit,
        float(side),
        test,
        ALONG_RAY,
    )


@func
def intersect_surface(
    liquid: LiquidSurface, features: Static, origin: Vec, direction: Vec, limit: float, side: int
) -> tuple[float, Vec]:
    """Return the distance to the surface from one `side`, or FAR, and the outward normal there."""
    distance = FAR
    normal = vec(0.0)
    if qd.static(features.has_liquid):
        nearest, item, _steps = search_surface(liquid, features, origin, direction, limit, side)
        if item >= 0:
            distance = nearest
            point = origin + distance * direction
            if qd.static(features.is_marched):
                normal = leaf_normal(liquid.items, liquid.values, item, point)
            else:
                normal = smooth_normal(liquid.items, liquid.values, item, point)
            normal = _sharpened(liquid, point, normal, direction)
    return distance, normal

"""The scene's geometry apart from the liquid: the floor, the solids and any debris."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bvh import NODE, renumbered, traverse
from volfluid.core.maths.inline import FAR, box_span, lesser, load_vec, reciprocal
from volfluid.core.mesh import (
    TRIANGLE,
    corner_normals,
    ray_triangle,
    smooth_normal,
    triangle_tree,
)
from volfluid.core.runtime import Floats, Static, Vec, func, qd, vec
from volfluid.core.transfer import blank, upload
from volfluid.renderers.bsdfs.materials import (
    DEBRIS_MATERIAL,
    FLOOR_MATERIAL,
    NO_MATERIAL,
    RAY_OFFSET,
    SOLID_MATERIAL,
)
from volfluid.renderers.features import EXTRAS, MESHES
from volfluid.renderers.media.medium import FIRST_SOLID
from volfluid.renderers.shapes.hit import DEBRIS, FLOOR, MISS, Hit, Ray
from volfluid.scene.look import Floor
from volfluid.solids.debris import Debris
from volfluid.solids.distance_kernels import box_distance, turn_from_own, turn_to_own
from volfluid.solids.obstacles import Obstacle
from volfluid.solids.shapes import Array, Kind

if TYPE_CHECKING:
    import trimesh

# Where each value stands in a solid's row. It has 6 x LAYERS irradiance maps, from FIRST_MAP on.
KIND, TREE, FIRST_MAP, LAYERS, MIDDLE, HALF, POSE, REACH = 0, 1, 2, 3, 4, 7, 10, 22
IS_GLASS, ROW = 23, 24
# What a ray can hit: all but glass; the fronts of that, and no mesh's back; everything; or
# all but thin glass. IS_GLASS is 1 for that, and _BULK for other glass.
OPAQUE, FRONTS, EVERYTHING, BULKY = range(4)
_BULK, _THIN = 2, 0.1
_FILM = 0.06  # spacings of air under glass that stands on the floor, so that rays fit between
_MESH_LAYERS = 4
_HORIZON = 1e7
_BOX, _SPHERE = int(Kind.BOX), int(Kind.SPHERE)


@dataclass
class SceneGeometry:
    """The floor, the visible solids and the debris, as kernels read them."""

    rows: Floats  # one for each solid
    nodes: Floats  # the mesh solids' trees, each in its own frame
    corners: Floats
    normals: Floats
    paints: Floats  # for each triangle of debris: its corners' reflectance, then their own light
    debris_tree: int  # the number of nodes up to its last; 0 for none
    first_debris: int  # among the triangles
    count: int  # of the solids
    floor_height: float  # -FAR for no floor
    floor_center: Vec
    tile: float
    checker_amplitude: float  # a dark tile's reflectance over the mean, less 1
    fade: float  # the distance from the floor's centre at which it starts to fade; FAR for never


@functools.lru_cache(maxsize=16)
def _mesh_arrays(
    mesh: "trimesh.Trimesh", spacing: float, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    corners = upload(np.asarray(mesh.triangles) / spacing, device)
    return triangle_tree(corners), corners.view(-1), corner_normals(mesh).reshape(-1).to(device)


def _append(
    meshes: list[tuple[Tensor, Tensor, Tensor]], nodes: Tensor, corners: Tensor, normals: Tensor
) -> tuple[int, int]:
    """Add a mesh to the others. Return the number of nodes with it, and of triangles before it."""
    before = sum(len(tree) for tree, _, _ in meshes) // NODE
    first = sum(len(triangles) for _, triangles, _ in meshes) // TRIANGLE
    meshes.append((renumbered(nodes, before, first), corners, normals))
    return before + len(nodes) // NODE, first


def is_glass(solid: Obstacle) -> bool:
    return solid.solid.material == "glass"


def _glass_kind(solid: Obstacle) -> int:
    """Return its IS_GLASS. Glass is thin if 2 x volume / area is little beside its width."""
    if not is_glass(solid):
        return 0
    shape = solid.geometry
    thickness = 2 / (1 / shape.half).sum() if shape.mesh is None else 2 * shape.volume / shape.area
    return _BULK if thickness > _THIN * 2 * np.median(shape.half) else 1


def map_count(solid: Obstacle) -> int:
    return 0 if is_glass(solid) else 6 * (_MESH_LAYERS if solid.geometry.mesh is not None else 1)


def map_half_extent(solid: Obstacle) -> Array:
    """Return half the extent of a solid's irradiance maps. A flat mesh gets some thickness."""
    return solid.half if solid.geometry.mesh is None else np.maximum(solid.half, 0.5)


def make_geometry(
    solids: list[Obstacle],
    debris: Debris | None,
    floor: Floor | str,
    spacing: float,
    origin: Array,
    device: torch.device,
) -> SceneGeometry:
    rows: list[float] = []
    meshes, maps = [(blank((0,), device),) * 3], 0
    for solid in solids:
        end = 0
        if parts := solid.geometry.parts:
            end, _ = _append(meshes, *_mesh_arrays(parts.surface, spacing, device))
        rows += [solid.geometry.kind, end, maps, map_count(solid) // 6]
        rows += [*solid.geometry.middle / spacing, *map_half_extent(solid)]
        rows += [*solid.position, *solid.rotation.flat, 1.001 * solid.reach, _glass_kind(solid)]
        maps += map_count(solid)
    spare = blank((1,), device)
    paints, tree, first = spare, 0, 0
    if debris is not None:
        flat = debris.corners.reshape(-1), debris.normals.reshape(-1)
        tree, first = _append(meshes, triangle_tree(debris.corners), *flat)
        paints = torch.stack([debris.colors, debris.glows], 1).view(-1)
    nodes, corners, normals = (
        torch.cat([*pieces, spare]) if len(meshes) > 1 else spare
        for pieces in zip(*meshes, strict=True)
    )
    height, center, tile = -FAR, np.zeros(3), 1.0
    if isinstance(floor, Floor):
        assert floor.height is not None
        assert floor.tile is not None
        height, tile = (floor.height - origin[1]) / spacing, floor.tile / spacing
        height -= _FILM * any(map(is_glass, solids))
        center = (np.array(floor.center) - origin) / spacing
    else:
        floor = Floor()
    checker_amplitude = floor.contrast / (floor.contrast - 2)
    arrays = upload(rows, device) if rows else spare, nodes, corners, normals, paints
    fade = floor.fade / spacing if floor.fade else FAR
    return SceneGeometry(
        *arrays, tree, first, len(solids), height, tuple(center), tile, checker_amplitude, fade
    )


@func
def _hit_mesh(
    geometry: SceneGeometry, tree: int, o: Vec, d: Vec, limit: float, side: float
) -> tuple[float, Vec, int]:
    t, normal = FAR, vec(0.0)
    found, item, _ = traverse(
        geometry.nodes,
        tree * NODE,
        geometry.corners,
        geometry.corners,
        o,
        d,
        limit,
        side,
        ray_triangle,
        True,
    )
    if item >= 0:
        t, normal = found, smooth_normal(geometry.corners, geometry.normals, item, o + found * d)
        normal = qd.select(side == 0.0 and normal.dot(d) > 0.0, -normal, normal)
    return t, normal, item


@func
def _hit_solid(
    geometry: SceneGeometry, shapes: Static, row: int, o: Vec, d: Vec, limit: float, side: float
) -> tuple[float, Vec]:
    """Return the distance to one solid and its normal there, all in its own frame.

    The ray comes from within if `side` is negative. At 0 it sees both sides of a mesh.
    """
    half, t, normal = load_vec(geometry.rows, row + HALF), FAR, vec(0.0)
    if geometry.rows[row + KIND] == _SPHERE:
        nearest = -o.dot(d)
        reach = half.x**2 - (o + nearest * d).norm_sqr()
        if reach > 0.0:
            t = nearest + qd.select(side < 0.0, qd.sqrt(reach), -qd.sqrt(reach))
            normal = (o + t * d) / half.x
    elif geometry.rows[row + KIND] == _BOX:
        enter, leave = box_span(-half, half, o, reciprocal(d))
        if enter < leave:
            t = qd.select(side < 0.0, leave, enter)
            _, normal = box_distance(half + 0.01, o + t * d)
    elif qd.static(shapes >= MESHES):
        t, normal, _ = _hit_mesh(geometry, int(geometry.rows[row + TREE]), o, d, limit, side)
    return t, normal


@func
def intersect_geometry(
    geometry: SceneGeometry, shapes: Static, ray: Ray, sees: int, reach: float
) -> Hit:
    """Return the first hit of what the ray `sees`. Its media are the ray's, except at glass.

    Meshes are not searched beyond `reach`.
    """
    origin, direction, inside = ray.origin, ray.direction, ray.medium
    t, normal, primitive, material = FAR, vec(0.0, 1.0, 0.0), MISS, NO_MATERIAL
    above = origin.y - geometry.floor_height
    if above > -0.5 and above < -direction.y * _HORIZON and direction.y < 0.0:
        t, primitive, material = qd.max(above, 0.0) / -direction.y, FLOOR, FLOOR_MATERIAL
    for solid in range(geometry.count):
        row, pose, side, glass = solid * ROW, solid * ROW + POSE, float(sees == FRONTS), False
        ahead = load_vec(geometry.rows, pose) - origin
        is_near = ahead.cross(direction).norm_sqr() < geometry.rows[row + REACH] ** 2
        if qd.static(shapes >= MESHES):
            glass = geometry.rows[row + IS_GLASS] > 0.0
            is_bulk = sees == BULKY and geometry.rows[row + IS_GLASS] == _BULK
            is_near &= not glass or is_bulk or (qd.static(shapes >= EXTRAS) and sees == EVERYTHING)
            if glass:
                side = qd.select(ray.medium == FIRST_SOLID + solid, -1.0, 1.0)
        if is_near:
            o, d = (
                turn_to_own(geometry.rows, pose, -ahead),
                turn_to_own(geometry.rows, pose, direction),
            )
            found, own_normal = _hit_solid(geometry, shapes, row, o, d, lesser(t, reach), side)
            # A solid that touches the glass comes before its back, whatever the rounding.
            found += qd.select(side < 0.0, 0.25 * RAY_OFFSET, 0.0)
            if found > 0.0 and found < t:
                t, normal = found, turn_from_own(geometry.rows, pose, own_normal)
                primitive, material = solid, SOLID_MATERIAL + solid
                inside = qd.select(glass, FIRST_SOLID + solid, ray.medium)
    if qd.static(shapes >= MESHES):  # noqa: SIM102 - only the outer test is known when compiling
        if geometry.debris_tree > 0:
            tree, fronts = geometry.debris_tree, float(sees == FRONTS)
            way, facing, item = _hit_mesh(geometry, tree, origin, direction, t, fronts)
            if way < t:
                t, normal, inside = way, facing, ray.medium
                primitive, material = DEBRIS + item - geometry.first_debris, DEBRIS_MATERIAL
    return Hit(t, normal, primitive, material, ray.medium, inside, 0.0)

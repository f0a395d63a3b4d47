"""All shapes but the liquid, as kernels read them, and the search for the nearest along a ray.

Solids are instances. Up to `_MOST_SCANNED` are tested in turn, and more get a top-level BVH. A mesh
has a BVH in its own frame, which its instances share. The floor is an endless plane beside them.
"""

from dataclasses import dataclass

import numpy as np
import torch

from volfluid.core.bvh import ALONG_RAY, NODE, Traversal, next_item, start_traversal, traverse
from volfluid.core.maths.inline import FAR, lesser, reciprocal
from volfluid.core.mesh import (
    barycentric,
    ray_triangle,
    smooth_normal,
    triangle_normal,
    triangle_tree,
)
from volfluid.core.pytorch.transfer import placeholder_tensor, upload
from volfluid.core.runtime import Floats, InOut, Static, Vec, Vec2, func, qd, struct, vec
from volfluid.renderers.shapes.box import box_normal, box_uv, ray_box
from volfluid.renderers.shapes.hit import (
    CUBE_MATERIAL,
    CUBES,
    FIRST_SOLID_MEDIUM,
    FLOOR,
    FLOOR_MATERIAL,
    MISS,
    RAY_OFFSET,
    SOLID_MATERIAL,
    Hit,
    Ray,
    is_glass_medium,
    missed,
)
from volfluid.renderers.shapes.instances import (
    BOX,
    BULK_GLASS,
    NOT_GLASS,
    SPHERE,
    Instances,
    from_object,
    load_instance,
    passes_near,
    to_object,
)
from volfluid.renderers.shapes.meshes import ShapeBuffers
from volfluid.renderers.shapes.sphere import equirectangular, ray_sphere
from volfluid.scene.settings import FloorSettings
from volfluid.solids.dissolving import PaintedTriangles
from volfluid.solids.transforms import Array

# What a ray `sees`.
OPAQUE = 0  # all but glass
FRONTS = 1  # the same, without the backs of meshes, for a ray that may start within a solid
EVERYTHING = 2
BULKY = 3  # all but thin glass

_MOST_SCANNED = 8  # solids that are tested one by one, since a BVH's node always tests 32 boxes
# Spacings by which the whole floor is lowered if any solid is glass. A ray that leaves a glass's
# base starts RAY_OFFSET beyond it, and must still be above the floor.
_AIR_UNDER_GLASS = 0.06
_FLOOR_THICKNESS = 0.5  # spacings. A ray that starts deeper than this has fallen through
_HORIZON = 1e7  # spacings. The floor is not hit farther away
_GLASS_BACK_BIAS = 0.25 * RAY_OFFSET  # so that a solid which touches glass comes before its back


@dataclass
class SceneGeometry:
    """The floor, the visible solids and the dissolve cubes, as kernels read them.

    A tree is named by the number of `nodes` up to its root, which is 0 if there is no such tree.
    """

    instances: Floats  # an `Instance` for each solid
    count: int  # of the solids
    glass_count: int  # of those that are glass
    nodes: Floats  # of all trees
    solid_tree: int  # over the solids, if there are many
    corners: Floats  # of the meshes' triangles, each in its own frame, and then of the cubes'
    normals: Floats  # at those corners
    cube_tree: int
    first_cube_triangle: int
    cube_colors: Floats  # for each of their triangles: its corners' reflectance, then emission
    floor_height: float  # -FAR for no floor
    floor_center: Vec
    tile: float  # the width of one
    checker_amplitude: float  # a dark tile's reflectance over the mean, less 1
    fade: float  # the distance from the floor's centre at which it starts to fade; FAR for never


def build_geometry(
    solids: Instances,
    cubes: PaintedTriangles | None,
    floor: FloorSettings | None,
    spacing: float,
    origin: Array,
    device: torch.device,
) -> SceneGeometry:
    """Upload the shapes. The `floor` is in metres, and the others in spacings about `origin`."""
    buffers = ShapeBuffers(device)
    mesh_trees = {
        mesh: buffers.add_mesh(mesh.nodes, mesh.corners, mesh.normals)
        for mesh in dict.fromkeys(solids.meshes.values())
    }

    solid_tree = 0
    if len(solids) > _MOST_SCANNED:
        solid_tree = buffers.add_tree(solids.build_tree(device))

    unused = placeholder_tensor((1,), device)
    first_cube_triangle = buffers.triangle_count
    cube_tree = 0
    cube_colors = unused
    if cubes is not None:
        cube_tree = buffers.add_mesh(triangle_tree(cubes.corners), cubes.corners, cubes.normals)
        cube_colors = torch.stack([cubes.colors, cubes.glows], 1).view(-1)

    nodes, corners, normals = buffers.joined()
    geometry = SceneGeometry(
        instances=upload(solids.packed(mesh_trees), device) if len(solids) else unused,
        count=len(solids),
        glass_count=int((solids.glass != NOT_GLASS).sum()),
        nodes=nodes,
        solid_tree=solid_tree,
        corners=corners,
        normals=normals,
        cube_tree=cube_tree,
        first_cube_triangle=first_cube_triangle,
        cube_colors=cube_colors,
        floor_height=-FAR,
        floor_center=(0.0, 0.0, 0.0),
        tile=1.0,
        checker_amplitude=0.0,
        fade=FAR,
    )

    if floor is not None:
        geometry.floor_height = (floor.height - origin[1]) / spacing
        if geometry.glass_count > 0:
            geometry.floor_height -= _AIR_UNDER_GLASS
        geometry.floor_center = tuple((np.array(floor.center) - origin) / spacing)
        geometry.tile = floor.tile / spacing
        geometry.checker_amplitude = floor.contrast / (floor.contrast - 2)
        geometry.fade = floor.fade / spacing if floor.fade else FAR
    return geometry


@struct
class Intersection:
    """Which shape a ray meets, and where. A shadow ray needs no more; others make a `Hit` of it."""

    distance: float  # FAR on a miss
    primitive: int  # as in a `Hit`
    triangle: int  # among all `SceneGeometry.corners`; -1 on any other shape
    object_point: Vec  # in the frame of a solid
    side: float  # 1 if the ray was to hit only fronts, -1 for backs, and 0 for either


@func
def ray_mesh(
    geometry: SceneGeometry, tree: int, origin: Vec, direction: Vec, limit: float, side: float
) -> tuple[float, int]:
    """Return the distance to the nearest triangle of a `tree`, and its index; or FAR and -1."""
    distance, triangle, _steps = traverse(
        geometry.nodes,
        tree * NODE,
        geometry.corners,
        geometry.normals,  # which `ray_triangle` does not read
        origin,
        direction,
        limit,
        side,
        ray_triangle,
        ALONG_RAY,
    )
    return qd.select(triangle >= 0, distance, FAR), triangle


@func
def precedence_of(geometry: SceneGeometry, medium: int) -> int:
    """Return the `Instance.precedence` of a medium's glass. It is 0 for air and the liquid."""
    precedence = 0
    if is_glass_medium(medium):
        precedence = load_instance(geometry.instances, medium - FIRST_SOLID_MEDIUM).precedence
    return precedence


@func
def _intersect_solid(
    geometry: SceneGeometry, features: Static, index: int, ray: Ray, sees: int, limit: float
) -> Intersection:
    """Intersect a ray with one solid, in that solid's frame. A mesh is searched up to `limit`."""
    solid = load_instance(geometry.instances, index)
    side = qd.select(sees == FRONTS, 1.0, 0.0)
    is_seen = True
    if solid.glass != NOT_GLASS:
        side = qd.select(ray.medium == FIRST_SOLID_MEDIUM + index, -1.0, 1.0)
        is_seen = sees == BULKY and solid.glass == BULK_GLASS
        if qd.static(features.has_glass):
            is_outranked = False
            if geometry.glass_count > 1:
                is_outranked = solid.precedence < precedence_of(geometry, ray.medium)
            is_seen |= sees == EVERYTHING and not is_outranked

    origin = to_object(solid, ray.origin - solid.position)
    direction = to_object(solid, ray.direction)
    distance = FAR
    triangle = -1
    if is_seen:
        if solid.kind == SPHERE:
            distance = ray_sphere(solid.half.x, origin, direction, side)
        elif solid.kind == BOX:
            distance = ray_box(solid.half, origin, direction, side)
        elif qd.static(features.has_meshes):
            distance, triangle = ray_mesh(geometry, solid.mesh_tree, origin, direction, limit, side)

    bias = qd.select(side < 0.0, _GLASS_BACK_BIAS, 0.0)
    return Intersection(distance + bias, index, triangle, origin + distance * direction, side)


@func
def nearest_intersection(
    geometry: SceneGeometry, features: Static, ray: Ray, sees: int, reach: float
) -> Intersection:
    """Return the nearest of the shapes that a ray `sees`. One beyond `reach` may be missed."""
    nearest = Intersection(FAR, MISS, -1, vec(0.0), 0.0)

    height = ray.origin.y - geometry.floor_height
    descent = -ray.direction.y
    if descent > 0.0 and height > -_FLOOR_THICKNESS and height < descent * _HORIZON:
        nearest.distance = qd.max(height, 0.0) / descent
        nearest.primitive = FLOOR

    inverse = reciprocal(ray.direction)
    traversal, stack = start_traversal(geometry.solid_tree * NODE)
    for turn in range(geometry.count):
        limit = lesser(nearest.distance, reach)
        index = next_solid(geometry, features, turn, traversal, stack, ray.origin, inverse, limit)
        if qd.static(features.has_solid_tree):  # noqa: SIM102 - only this is known when compiling
            if index < 0:
                break
        if passes_near(geometry.instances, index, ray.origin, ray.direction):
            found = _intersect_solid(geometry, features, index, ray, sees, limit)
            # Of two solids that coincide the first one shows, in whatever order they are tested.
            wins_tie = found.distance == nearest.distance and index < nearest.primitive
            if found.distance > 0.0 and (found.distance < nearest.distance or wins_tie):
                nearest = found

    if qd.static(features.has_meshes):  # noqa: SIM102 - only this is known when compiling
        if geometry.cube_tree > 0:
            side = qd.select(sees == FRONTS, 1.0, 0.0)
            distance, triangle = ray_mesh(
                geometry, geometry.cube_tree, ray.origin, ray.direction, nearest.distance, side
            )
            if triangle >= 0:
                primitive = CUBES + triangle - geometry.first_cube_triangle
                nearest = Intersection(distance, primitive, triangle, vec(0.0), side)
    return nearest


@func
def next_solid(
    geometry: SceneGeometry,
    features: Static,
    turn: int,
    traversal: InOut[Traversal],
    stack: Static,
    origin: Vec,
    inverse: Vec,
    limit: float,
) -> int:
    """Return the solid to test at a `turn`: each in order, or the next of their BVH, or -1.

    A caller may lower `geometry.count` to hide the last solids. It must test for -1 only where
    `features.has_solid_tree`: elsewhere that is `turn < 0`, which lavapipe takes to hold at once.
    """
    index = turn
    if qd.static(features.has_solid_tree):  # noqa: SIM102 - only this is known when compiling
        if geometry.solid_tree > 0:
            index = geometry.count
            while index >= geometry.count:
                index = next_item(
                    geometry.nodes, traversal, stack, origin, inverse, limit, ALONG_RAY
                )
    return index


@func
def _fill_from_triangle(
    geometry: SceneGeometry, triangle: int, point: Vec, hit: InOut[Hit]
) -> None:
    """Set a hit's normals and `uv` at a `point` on a triangle, all in the frame of its mesh."""
    hit.normal = smooth_normal(geometry.corners, geometry.normals, triangle, point)
    hit.geometric_normal = triangle_normal(geometry.corners, triangle)
    hit.uv = barycentric(geometry.corners, triangle, point)


@func
def _fill_from_solid(
    geometry: SceneGeometry, features: Static, found: Intersection, hit: InOut[Hit]
) -> None:
    """Set a hit's normals, `uv`, material and inner medium on a solid."""
    solid = load_instance(geometry.instances, found.primitive)
    if solid.kind == SPHERE:
        hit.normal = found.object_point / solid.half.x
        hit.geometric_normal = hit.normal
        hit.uv = equirectangular(hit.normal)
        hit.uv.x -= qd.floor(hit.uv.x)
    elif solid.kind == BOX:
        hit.normal = box_normal(solid.half, found.object_point)
        hit.geometric_normal = hit.normal
        hit.uv = box_uv(solid.half, found.object_point, hit.normal)
    elif qd.static(features.has_meshes):
        _fill_from_triangle(geometry, found.triangle, found.object_point, hit)

    hit.normal = from_object(solid, hit.normal)
    hit.geometric_normal = from_object(solid, hit.geometric_normal)
    hit.material = SOLID_MATERIAL + found.primitive
    if solid.glass != NOT_GLASS:
        hit.inside = FIRST_SOLID_MEDIUM + found.primitive


@func
def floor_uv(geometry: SceneGeometry, point: Vec) -> Vec2:
    """Return the x and the z of a point on the floor, in tiles from its centre."""
    return (point - geometry.floor_center).xz / geometry.tile


@func
def intersect_geometry(
    geometry: SceneGeometry, features: Static, ray: Ray, sees: int, reach: float
) -> Hit:
    """Return the first hit on the shapes that a ray `sees`. One beyond `reach` may be missed.

    The media on both sides are the ray's own, except for the inside of glass.
    """
    found = nearest_intersection(geometry, features, ray, sees, reach)
    hit = missed(ray.medium)
    hit.distance = found.distance
    hit.primitive = found.primitive
    hit.point = ray.origin + found.distance * ray.direction

    if found.primitive == FLOOR:
        hit.material = FLOOR_MATERIAL
        hit.uv = floor_uv(geometry, hit.point)
    elif found.primitive >= 0:
        if found.primitive < CUBES:
            _fill_from_solid(geometry, features, found, hit)
        elif qd.static(features.has_meshes):
            hit.material = CUBE_MATERIAL
            _fill_from_triangle(geometry, found.triangle, hit.point, hit)

        is_two_sided = found.triangle >= 0 and found.side == 0.0
        # Near the silhouette, an interpolated normal may face away even at a hit on the front.
        if is_two_sided and hit.geometric_normal.dot(ray.direction) > 0.0:
            hit.normal = -hit.normal
            hit.geometric_normal = -hit.geometric_normal
    return hit

"""Which glass solid a point lies in.

Where several overlap, the one of the highest `Instance.precedence` fills the space. The medium at a
point is then the same from whichever side a ray comes, and no ray needs a stack of media.
"""

from volfluid.core.bvh import NODE, start_traversal
from volfluid.core.maths.inline import FAR, max_component, reciprocal
from volfluid.core.mesh import triangle_normal
from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.shapes.geometry import SceneGeometry, next_solid, precedence_of, ray_mesh
from volfluid.renderers.shapes.hit import FIRST_SOLID_MEDIUM, RAY_OFFSET
from volfluid.renderers.shapes.instances import MESH, SPHERE, Instance, load_instance, to_object


@func
def probe_direction() -> Vec:
    """Return a direction that is nearly up, but along no edge of a grid or a box."""
    return vec(0.0123, 1.0, 0.0271).normalized()


@func
def _contains(geometry: SceneGeometry, features: Static, solid: Instance, point: Vec) -> int:
    """Tell whether a point is in a closed solid. In a mesh, a ray from it first meets a back."""
    own = to_object(solid, point - solid.position)
    is_inside = max_component(qd.abs(own - solid.middle) - solid.half) < 0.0
    if solid.kind == SPHERE:
        is_inside = own.norm_sqr() < solid.half.x**2

    if qd.static(features.has_meshes):  # noqa: SIM102 - only this is known when compiling
        if is_inside and solid.kind == MESH:
            up = probe_direction()
            _distance, triangle = ray_mesh(geometry, solid.mesh_tree, own, up, FAR, 0.0)
            is_inside = False
            if triangle >= 0:
                is_inside = triangle_normal(geometry.corners, triangle).dot(up) > 0.0
    return int(is_inside)


@func
def glass_at(
    geometry: SceneGeometry, features: Static, point: Vec, otherwise: int, skipped: int
) -> int:
    """Return the medium of the glass at a `point`, if that outranks the medium `otherwise`.

    The solid with the index `skipped` is not tested.
    """
    medium = otherwise
    precedence = precedence_of(geometry, medium)
    inverse = reciprocal(probe_direction())  # of a short ray, which meets the boxes around it
    traversal, stack = start_traversal(geometry.solid_tree * NODE)
    for turn in range(geometry.count):
        index = next_solid(geometry, features, turn, traversal, stack, point, inverse, RAY_OFFSET)
        if qd.static(features.has_solid_tree):  # noqa: SIM102 - only this is known when compiling
            if index < 0:
                break
        solid = load_instance(geometry.instances, index)
        is_candidate = index != skipped and solid.precedence > precedence
        if is_candidate and _contains(geometry, features, solid, point):
            medium = FIRST_SOLID_MEDIUM + index
            precedence = solid.precedence
    return medium

"""A ray, and the record of where it meets a surface."""

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Vec, Vec2, func, struct, vec, vec2

# Spacings by which a new ray starts off its surface, so that it does not hit that again.
RAY_OFFSET = 0.02

# `Hit.primitive` is the index of a visible solid, or one of these.
LIQUID_SURFACE = -3
MISS = -2
FLOOR = -1
CUBES = 1 << 20  # plus the index of a triangle, among those of a dissolving shape and its cubes

# Rows of the table of materials.
NO_MATERIAL = 0
LIQUID_MATERIAL = 1
CUBE_MATERIAL = 2
FLOOR_MATERIAL = 3  # the first of four, one for each quarter's tint
SOLID_MATERIAL = 7  # plus the index of a solid

# Rows of the table of media.
AIR = 0
LIQUID = 1
FIRST_SOLID_MEDIUM = 2  # plus the index of a solid


@struct
class Ray:
    """A half-line, and the medium that it starts in."""

    origin: Vec
    direction: Vec  # unit
    medium: int


@struct
class Hit:
    """Where a ray first meets a surface, with all that an integrator needs in order to go on.

    The texture coordinates `uv` are in tiles from the centre on the floor, equirectangular on a
    sphere, from 0 to 1 over each face of a box, and barycentric on a triangle. The liquid has none.
    """

    distance: float  # along the ray; FAR on a miss
    normal: Vec  # for shading: unit, outward, and interpolated over a mesh
    primitive: int
    material: int
    # The media in front of the normal and behind it. On an opaque surface both are the one that it
    # lies in. `intersect_within` finds those that do not follow from the ray's own and the solid's.
    outside: int
    inside: int
    gap: float  # the width of the air between wet glass and the liquid, which a ray jumps
    point: Vec
    geometric_normal: Vec  # of a solid's or a cube's flat triangle; elsewhere it is `normal`
    uv: Vec2


@func
def is_glass_medium(medium: int) -> int:
    """Tell whether a medium is a solid's. Rays enter no solid but glass."""
    return int(medium >= FIRST_SOLID_MEDIUM)


@func
def hit_at(point: Vec, normal: Vec, primitive: int, material: int) -> Hit:
    """Return a hit at a distance of 0, with air on both sides and no texture coordinates."""
    return Hit(0.0, normal, primitive, material, AIR, AIR, 0.0, point, normal, vec2(0.0))


@func
def missed(medium: int) -> Hit:
    """Return the hit of a ray in a `medium` that meets nothing."""
    hit = hit_at(vec(0.0), vec(0.0, 1.0, 0.0), MISS, NO_MATERIAL)
    hit.distance = FAR
    hit.outside = medium
    hit.inside = medium
    return hit

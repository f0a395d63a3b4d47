"""What one solid covers of one cell: its faces, and the kernel about its centre.

A solid enters the pressure solve by the share of each face that it leaves open (Batty, Bertails and
Bridson, 2007). That is the share of the face in front of the solid's tangent plane at its centre.

One cell cannot hold the liquid on both sides of a wall. So where a solid is *thin*, which means
that a cell could reach through it, it is made just thick enough for the faces. A cell then *sees* a
point only if each of the two lies on the other's side of the wall's middle.

Distances and offsets are in cells. Points are in the obstacles' units.
"""

from typing import Any

from volfluid.core.maths.inline import clamped, greater, lesser
from volfluid.core.runtime import Static, Vec, Vec6, func, ivec, qd, struct, vec
from volfluid.solids.distance_kernels import (
    KIND,
    MESH,
    ROW,
    Boundaries,
    is_free_solid,
    solid_distance,
)
from volfluid.solids.meshes.distance import SKIN
from volfluid.solvers.grid.blocks import FACES, LANES, lane_offset

REACH = 1.8  # from a cell's centre: half its diagonal, and the most that a solid is thickened
FLUSH = 0.02  # a face this near to a wall along it lies on the wall
THICK = 2.0  # in place of the half thickness of a solid that is not thin
# Nearer than this to a thin solid's middle, a mesh's normal may point anywhere. It is just over
# half the distance between the nodes of its grid.
AMBIGUOUS = 0.1

_THICK_REACH = 1.0  # that of the kernel along an axis. Along a diagonal, 0.6 % of it lies beyond
_THICKENING_MARGIN = 0.05
_SHALLOW_PROBE = 0.4  # the depth at which a sheet is looked through, clear of any wall behind it
_SIDE_STEP = 0.3  # along each axis, to points that are clear of a thin solid's middle
# The kernel is sampled at 0 and at this distance along each axis, and each sample fades over the
# same distance. The outer ones' weight then gives the kernel its own variance of 1/6.
_SAMPLE_OFFSET = 0.6
_OUTER_WEIGHT = (1 / 6 - _SAMPLE_OFFSET**2 / 12) / (2 * _SAMPLE_OFFSET**2)
# Feelers reach so far along the surface from above the centre. They are high enough to meet any
# other wall that matters, and within the band in which a mesh's distance is known.
_FEELER_LENGTH = 0.9
_FEELER_LIFT = 0.3
_LOWEST_FEELER = 0.7
_HIGHEST_FEELER = 1.2
# How far a surface may recede from its tangent plane under them. A ball is flat enough for that
# plane to give the faces from a radius of nine cells, and smooth enough for the room from three.
_FLAT = 0.04
_SMOOTH = 0.12


@struct
class Plane:
    """A solid's tangent plane at its nearest point to some place."""

    distance: float  # of that place, which is negative inside
    normal: Vec  # out of the solid. It is zero where a mesh is too far to tell


@struct
class Cover:
    """One solid at one cell."""

    is_near: int  # or else it leaves the cell as it is
    nearest: Plane  # to the cell's centre
    half_thickness: float  # of the solid there, or `THICK`
    room: float  # the share of the trilinear kernel that is in the open and that the cell sees
    open_shares: Vec6  # of each face


@struct
class Neighbourhood:
    """The solid and the cell that are being looked at."""

    solid: int
    centre: Vec
    width: float


@func
def face_axis(face: int) -> Vec:
    """Return the unit vector along a face's axis."""
    return vec(face % 3 == 0, face % 3 == 1, face % 3 == 2)


@func
def skin_in_liquid(walls: Boundaries, solid: int) -> float:
    """Return how much of a mesh's skin counts as the liquid's room, in the obstacles' units.

    No particle's centre enters it, but liquid that fills a cup must not be squeezed by it. A free
    mesh may have no skin.
    """
    is_mesh = walls.rows[solid * ROW + KIND] == MESH
    return float(qd.select(is_mesh and not is_free_solid(walls, solid), SKIN, 0.0))


@func
def plane_at(walls: Boundaries, has_meshes: Static, around: Neighbourhood, offset: Vec) -> Plane:
    """Return the plane that is nearest to an `offset` from the cell's centre."""
    point = around.centre + around.width * offset
    distance, normal = solid_distance(walls, has_meshes, around.solid, point)
    if qd.static(has_meshes):
        distance += skin_in_liquid(walls, around.solid)
    return Plane(distance / around.width, normal)


@func
def kernel_share_below(offset: Any) -> Any:
    """Integrate the linear kernel up to an `offset` from its centre."""
    t = clamped(offset, -1.0, 1.0)
    return 0.5 + t - 0.5 * t * qd.abs(t)


@func
def mean_offset_in_front(distance: float) -> float:
    """Return the kernel's mean offset along a wall's normal, over its part in front of it."""
    offset = clamped(distance, FLUSH - 1.0, 1.0)
    size = qd.abs(offset)
    moment = (1.0 - size) ** 2 * (1.0 + 2.0 * size) / 6.0
    return float(moment / kernel_share_below(offset))


@func
def thickening(half_thickness: float, normal: Vec) -> float:
    """Return by how much a solid's face must move out, for no cell to reach through the solid."""
    half_of_cell = 0.5 * qd.abs(normal).sum()
    return float(greater(half_of_cell + _THICKENING_MARGIN - half_thickness, 0.0))


@func
def _look_through(
    walls: Boundaries, has_meshes: Static, around: Neighbourhood, start: Vec, plane: Plane
) -> tuple[float, bool]:
    """Return half the solid's thickness under an offset, or `THICK`, and whether that is sure.

    It may be too great where the look runs along another wall.
    """
    foot = start - plane.distance * plane.normal
    depth = _SHALLOW_PROBE
    half_thickness = THICK
    is_sure = False
    for _ in range(2):
        behind = plane_at(walls, has_meshes, around, foot - depth * plane.normal)
        is_at_far_side = behind.normal.dot(plane.normal) < -0.5
        is_sure = is_at_far_side or behind.distance < -AMBIGUOUS
        if behind.distance > qd.select(is_at_far_side, -2 * _THICKENING_MARGIN, FLUSH):
            half_thickness = 0.5 * greater(depth - behind.distance, 0.0)
            break
        depth = qd.abs(plane.normal).sum()  # of a cell, along that normal

    # Midway between two walls a mesh's normal is the mean of theirs, and leads to neither.
    if FLUSH < half_thickness < THICK:
        is_sure = is_sure and plane_at(walls, has_meshes, around, foot).distance < 2 * FLUSH
    return half_thickness, is_sure


@func
def _nearest_wall(
    walls: Boundaries, has_meshes: Static, around: Neighbourhood, at_centre: Plane
) -> tuple[Plane, float]:
    """Return the plane of the solid's nearest wall, and half its thickness or `THICK`.

    Where the plane `at_centre` cannot tell, a step toward a face or else a corner does.
    """
    start = vec(0.0)
    plane = at_centre
    nearest = at_centre
    least = THICK
    for turn in range(-1, FACES + LANES):
        if turn >= 0:
            toward_face = (2 * (turn // 3) - 1) * face_axis(turn)
            toward_corner = 2.0 * lane_offset(turn) - 1.0
            start = _SIDE_STEP * qd.select(turn < FACES, toward_face, toward_corner)
            plane = plane_at(walls, has_meshes, around, start)
        if qd.abs(plane.distance) > AMBIGUOUS and plane.normal.norm_sqr() > 0.5:
            half_thickness, is_sure = _look_through(walls, has_meshes, around, start, plane)
            least = lesser(least, half_thickness)
            if is_sure:
                distance = plane.distance - plane.normal.dot(start)
                is_on_same_side = at_centre.distance > start.norm()
                if is_on_same_side and qd.abs(distance - at_centre.distance) < AMBIGUOUS:
                    nearest = Plane(distance, plane.normal)
                break
    return nearest, least


@func
def _gap_in_view(cover: Cover, offset: Vec, sample: Plane) -> float:
    """Return the distance to the solid at an `offset`, or a negative one if that is not seen."""
    half = cover.half_thickness
    is_hidden = sample.distance + half < sample.normal.dot(offset)
    gap = qd.select(is_hidden, -sample.distance - 2.0 * half, sample.distance)
    to_own_plane = cover.nearest.distance + cover.nearest.normal.dot(offset)
    return float(qd.select(to_own_plane + half < 0.0, lesser(gap, to_own_plane), gap))


@func
def tangent_to(normal: Vec) -> Vec:
    """Return some unit vector across a `normal`."""
    across = normal.cross(qd.select(qd.abs(normal.x) < 0.6, vec(1, 0, 0), vec(0, 1, 0)))
    return across.normalized(1e-12)


@func
def _bending(
    walls: Boundaries, has_meshes: Static, around: Neighbourhood, cover: Cover
) -> tuple[float, float]:
    """Return the mean and the greatest amount by which the solid recedes from its tangent plane.

    The greatest is of four feelers. The mean is over the kernel, for an evenly curved surface.
    """
    normal = cover.nearest.normal
    height = clamped(cover.nearest.distance + _FEELER_LIFT, _LOWEST_FEELER, _HIGHEST_FEELER)
    above_centre = (height - cover.nearest.distance) * normal
    sideways = _FEELER_LENGTH * tangent_to(normal)
    total = 0.0
    most = 0.0
    for _ in range(4):
        offset = above_centre + sideways
        recess = _gap_in_view(cover, offset, plane_at(walls, has_meshes, around, offset)) - height
        total += recess
        most = greater(most, qd.abs(recess))
        sideways = normal.cross(sideways)
    return total / (12 * _FEELER_LENGTH**2), most


@func
def _sample_share(gap: float) -> float:
    return float(clamped(0.5 + gap / _SAMPLE_OFFSET, 0.0, 1.0))


@func
def _room_beyond_plane(
    walls: Boundaries, has_meshes: Static, around: Neighbourhood, cover: Cover
) -> float:
    """Return how much more room the solid leaves than its tangent plane does, by 27 samples."""
    difference = 0.0
    for sample in range(27):
        place = ivec(sample % 3, sample // 3 % 3, sample // 9) - 1
        weights = qd.select(place == 0, 1 - 2 * _OUTER_WEIGHT, _OUTER_WEIGHT)
        offset = _SAMPLE_OFFSET * place
        gap = _gap_in_view(cover, offset, plane_at(walls, has_meshes, around, offset))
        to_plane = cover.nearest.distance + cover.nearest.normal.dot(offset)
        gained = _sample_share(gap) - _sample_share(to_plane)
        difference += weights.x * weights.y * weights.z * gained
    return difference


@func
def _squared_ramp(t: Vec6) -> Vec6:
    return t * greater(t, 0.0)


@func
def _shares_in_front(distances: Vec6, slopes: Vec6, other_slopes: Vec6) -> Vec6:
    """Return the share of each of six unit squares that lies in front of a plane.

    A square's centre is at its distance from that, which changes by two slopes along its sides.
    """
    a = greater(qd.abs(slopes), FLUSH)
    b = greater(qd.abs(other_slopes), FLUSH)
    t = greater(distances + 0.5 * (a + b), 0.0)
    areas = _squared_ramp(t) - _squared_ramp(t - a) - _squared_ramp(t - b)
    return qd.select(t < a + b, areas / (2.0 * a * b), 1.0)


@func
def _open_shares(
    walls: Boundaries, has_meshes: Static, around: Neighbourhood, cover: Cover, bending: float
) -> Vec6:
    """Return each face's open share. The less the solid's `bending`, the fewer are sampled."""
    normal = cover.nearest.normal
    at_centre = cover.nearest.distance - thickening(cover.half_thickness, normal) - FLUSH
    gaps = at_centre + 0.5 * Vec6(-normal, normal)
    slopes = Vec6(normal.yzx, normal.yzx)
    other_slopes = Vec6(normal.zxy, normal.zxy)

    if bending > _FLAT:
        for face in range(FACES):
            doubt = 0.5 * (qd.abs(slopes[face]) + qd.abs(other_slopes[face])) + _SMOOTH
            if bending > _SMOOTH or qd.abs(gaps[face]) < doubt:
                axis = face_axis(face)
                plane = plane_at(walls, has_meshes, around, (face // 3 - 0.5) * axis)
                if plane.normal.norm_sqr() < 0.5:  # midway between two walls
                    plane.normal = normal
                gap = plane.distance - thickening(cover.half_thickness, plane.normal) - FLUSH
                is_in_middle = plane.distance + cover.half_thickness < AMBIGUOUS
                gaps[face] = qd.select(is_in_middle, -1.0, gap)
                slopes[face] = plane.normal.dot(axis.zxy)
                other_slopes[face] = plane.normal.dot(axis.yzx)
    return _shares_in_front(gaps, slopes, other_slopes)


@func
def cover_of(walls: Boundaries, has_meshes: Static, around: Neighbourhood) -> Cover:
    """Return what a solid covers of a cell."""
    nearest = plane_at(walls, has_meshes, around, vec(0.0))
    distance = nearest.distance
    cover = Cover(distance < _THICK_REACH, nearest, THICK, 0.0, Vec6(0.0))
    is_beyond_mesh_band = distance > _THICK_REACH and nearest.normal.norm_sqr() < 0.5
    if -_THICK_REACH < distance < REACH and not is_beyond_mesh_band:
        cover.nearest, cover.half_thickness = _nearest_wall(walls, has_meshes, around, nearest)
        distance = cover.nearest.distance
        cover.is_near |= int(cover.half_thickness < THICK)

        # A cell in the middle of a thin solid belongs to neither side, and stays closed.
        if cover.is_near and distance + cover.half_thickness > AMBIGUOUS:
            mean_recess = 0.0
            most_recess = 0.0
            if distance < _THICK_REACH:
                mean_recess, most_recess = _bending(walls, has_meshes, around, cover)

            is_smooth = most_recess <= _SMOOTH
            room = kernel_share_below(distance + qd.select(is_smooth, mean_recess, 0.0))
            if not is_smooth:
                room += _room_beyond_plane(walls, has_meshes, around, cover)
            cover.room = clamped(room, 0.0, 1.0)
            cover.open_shares = _open_shares(walls, has_meshes, around, cover, most_recess)
    return cover

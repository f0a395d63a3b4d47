"""A dissolving shape: the front that sweeps over it, and what is left to draw of it and its cubes.

Each point of the surface has an arrival between 0 and 1, at which the front reaches it. A threshold
rises with time, and what has an arrival below it is gone. Lengths are in metres, in the world.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.noise import perlin
from volfluid.core.maths.tensors import length, unit
from volfluid.core.mesh import corner_normals
from volfluid.core.particles import Particles
from volfluid.formats.meshes import wound_outward
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.settings import DissolveSettings
from volfluid.solids.shapes import ShapeKind, geometry_of, primitive_mesh, triangles_of
from volfluid.solids.transforms import Array

if TYPE_CHECKING:
    import trimesh

# The columns of a triangle's corner.
POSITION = slice(0, 3)
NORMAL = slice(3, 6)
COLOR = slice(6, 9)
ARRIVAL = 9

_PALE_GREY = 0.7, 0.68, 0.64  # of a shape that has no colour
_GAMMA = 2.2  # of a mesh's 8-bit colours
_EDGES_ACROSS = 70  # no triangle's edge is longer than the shape's size over this
_LAST_THRESHOLD = 1.001  # just above the last arrival, so that nothing is left at the end
# Two octaves of Perlin noise make the front ragged. They are chosen by eye.
_NOISE_WAVES = 5.0  # of the first, across the shape
_OCTAVE_FREQUENCY = 2.3  # of the second, over the first's
_OCTAVE_AMPLITUDE = 0.4


class PaintedTriangles(NamedTuple):
    """Triangles to draw. Each field is (F, 3, 3), with a value for every corner."""

    corners: Tensor
    normals: Tensor
    colors: Tensor  # linear RGB reflectance
    glows: Tensor  # emitted radiance


def posed_triangles(mesh: "trimesh.Trimesh", pose: Array) -> Tensor:
    """Return the (F, 3, 3) corners of `mesh` in a (4, 4) pose."""
    return torch.from_numpy(np.asarray(mesh.triangles) @ pose[:3, :3].T + pose[:3, 3])


def _starting_at(triangles: Tensor, first: Tensor) -> Tensor:
    """Cycle the corners of each of (F, 3, C) triangles, so that it starts at its corner `first`."""
    order = (first[:, None] + torch.arange(3)) % 3
    return triangles.gather(1, order[..., None].expand_as(triangles))


def _subdivided(triangles: Tensor, limit: float) -> Tensor:
    """Halve the longest edge of each of (F, 3, C) triangles, until none is longer than `limit`."""
    done = []
    while len(triangles):
        positions = triangles[..., POSITION]
        longest, its_start = length(positions.roll(-1, 1) - positions).max(1)
        done.append(triangles[longest <= limit])

        a, b, c = _starting_at(triangles, its_start)[longest > limit].unbind(1)
        middle = (a + b) / 2
        triangles = torch.cat([torch.stack([a, middle, c], 1), torch.stack([middle, b, c], 1)])
    return torch.cat(done)


def _corner_colors(mesh: "trimesh.Trimesh", settings: DissolveSettings) -> Tensor:
    """Return the (F, 3, 3) linear RGB of a mesh: the colour that is given, or else its own."""
    visual: Any = mesh.visual
    is_painted = visual is not None and visual.kind in ("vertex", "face")
    if settings.color is None and is_painted:
        levels = np.asarray(visual.vertex_colors)[mesh.faces, :3]
        colors: Tensor = torch.from_numpy(levels / 255) ** _GAMMA
        return colors
    return torch.tensor(settings.color or _PALE_GREY).expand(len(mesh.faces), 3, 3)


def _crossing(start: Tensor, end: Tensor, threshold: float) -> Tensor:
    """Return the corners on (N, 10) edges at which the arrival equals `threshold`."""
    share = (threshold - start[:, ARRIVAL]) / (end - start)[:, ARRIVAL]
    return start.lerp(end, share[:, None])


class DissolveFront:
    """The front that spreads from an origin over a shape's surface.

    Attributes:
        bounds: (2, 3), of the whole shape.
        size: the longest side of those.
    """

    def __init__(self, settings: DissolveSettings) -> None:
        geometry = geometry_of(settings.shape)
        self.bounds = geometry.bounds()
        self.size = float(np.ptp(self.bounds, axis=0).max())
        self._settings = settings
        self._origin = torch.tensor(settings.origin, dtype=torch.float64)

        mesh = wound_outward(triangles_of(geometry))
        corners = posed_triangles(mesh, geometry.anchor_pose())
        normals = corner_normals(mesh).double() @ torch.from_numpy(geometry.pose[:3, :3].T)
        coarse = torch.cat([corners, normals, _corner_colors(mesh, settings)], 2)
        fine = _subdivided(coarse, self.size / _EDGES_ACROSS)

        distances = self._ragged_distance(fine[..., POSITION].reshape(-1, 3))
        self._nearest = float(distances.min())
        self._farthest = float(distances.max())
        self._triangles = torch.cat([fine, self._as_arrival(distances).view(-1, 3, 1)], 2)

    def _ragged_distance(self, points: Tensor) -> Tensor:
        """Return the distance of (N, 3) points from the origin, in sizes, with noise added."""
        offsets = (points - self._origin) / self.size
        coarse = perlin(_NOISE_WAVES * offsets)
        fine = perlin(_OCTAVE_FREQUENCY * _NOISE_WAVES * offsets, 1)
        return length(offsets) + 0.5 * self._settings.noise * (coarse + _OCTAVE_AMPLITUDE * fine)

    def _as_arrival(self, distances: Tensor) -> Tensor:
        return (distances - self._nearest) / (self._farthest - self._nearest)

    def arrival(self, points: Tensor) -> Tensor:
        """Return the threshold, from 0 to 1, at which the front reaches (N, 3) points."""
        return self._as_arrival(self._ragged_distance(points)).clamp(0, 1)

    def gone(self, time: float) -> float:
        """Return the threshold below which nothing is left. The glowing front is `delay` ahead."""
        settings = self._settings
        progress = (time - settings.start) / settings.duration
        return progress * (_LAST_THRESHOLD + settings.delay) - settings.delay

    def remains(self, time: float) -> Tensor:
        """Return the (F, 3, 10) triangles that are left at a time, cut along the threshold."""
        threshold = self.gone(time)
        is_left = self._triangles[..., ARRIVAL] >= threshold
        corners_left = is_left.sum(1)

        def cut(chosen: Tensor, is_odd_corner: Tensor) -> tuple[Tensor, ...]:
            """Return the corners, with the odd one first, and the crossings of its two edges."""
            odd_corner = is_odd_corner[chosen].int().argmax(1)
            a, b, c = _starting_at(self._triangles[chosen], odd_corner).unbind(1)
            return a, b, c, _crossing(a, b, threshold), _crossing(a, c, threshold)

        whole = self._triangles[corners_left == 3]
        a, _, _, ab, ac = cut(corners_left == 1, is_left)
        tips = torch.stack([a, ab, ac], 1)
        _, b, c, ab, ac = cut(corners_left == 2, ~is_left)
        quad_halves = torch.stack([ab, b, c], 1), torch.stack([ab, c, ac], 1)
        return torch.cat([whole, tips, *quad_halves])


@memoized_on_argument
def _front_on(_mesh: "trimesh.Trimesh", settings: DissolveSettings) -> DissolveFront:
    return DissolveFront(settings)


def front_of(settings: DissolveSettings) -> DissolveFront:
    """Return a shape's front. It is kept on the shape's mesh, so all frames share it."""
    return _front_on(triangles_of(geometry_of(settings.shape)), settings)


def rotate_by_quaternions(quaternions: Tensor, vectors: Tensor) -> Tensor:
    """Turn (N, K, 3) vectors by (N, 4) unit quaternions, which are x, y, z, w."""
    axis = quaternions[:, None, :3]
    w = quaternions[:, None, 3:]
    twice_cross = 2 * torch.cross(axis, vectors, 2)
    return vectors + w * twice_cross + torch.cross(axis, twice_cross, 2)


def _cube_triangles(cubes: Particles, glow: Tensor) -> PaintedTriangles:
    """Return twelve triangles for each cube. `glow` is the radiance of one that is new."""
    unit_cube = primitive_mesh(ShapeKind.BOX, (0.5, 0.5, 0.5))
    own_corners = posed_triangles(unit_cube, np.eye(4)).view(1, -1, 3)
    own_normals = corner_normals(unit_cube).double().view(1, -1, 3)

    rotations = cubes.attributes["rotation"].cpu().double()
    sizes = cubes.attributes["size"].cpu()[:, None, None]
    corners = rotate_by_quaternions(rotations, own_corners) * sizes + cubes.positions.cpu()[:, None]
    normals = rotate_by_quaternions(rotations, own_normals)
    colors = cubes.attributes["color"].cpu()[:, None]
    glows = cubes.attributes["glow"].cpu()[:, None, None] * glow

    fields = corners, normals, colors, glows
    return PaintedTriangles(*(field.expand_as(corners).reshape(-1, 3, 3) for field in fields))


def _remaining_triangles(settings: DissolveSettings, time: float) -> PaintedTriangles:
    """Return what is left of the shape. It glows more, the sooner it will be gone."""
    front = front_of(settings)
    left = front.remains(time)
    margin = left[..., ARRIVAL, None] - front.gone(time)
    heat = (1 - margin / settings.delay).clamp(0, 1)
    return PaintedTriangles(
        corners=left[..., POSITION],
        normals=unit(left[..., NORMAL]),
        colors=left[..., COLOR] * (1 - heat),
        glows=torch.tensor(settings.glow) * heat**2,
    )


def dissolve_triangles(
    settings: DissolveSettings | None, time: float, cubes: Particles | None
) -> PaintedTriangles | None:
    """Return all that there is to draw of a dissolving shape and its cubes, if anything.

    The corners are float64, and the rest is float32.
    """
    if settings is None:
        return None
    parts = [_remaining_triangles(settings, time)]
    if cubes is not None and len(cubes):
        parts.append(_cube_triangles(cubes, torch.tensor(settings.glow)))

    corners, normals, colors, glows = (torch.cat(field) for field in zip(*parts, strict=True))
    if len(corners) == 0:
        return None
    return PaintedTriangles(corners, normals.float(), colors.float(), glows.float())

"""A dissolving shape's front, what is left of it, and its cubes, as painted triangles."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.noise import perlin
from volfluid.core.maths.tensors import length, unit
from volfluid.core.mesh import corner_normals
from volfluid.core.particles import Particles
from volfluid.formats.meshes import wound_outward
from volfluid.scene.settings import DissolveSettings
from volfluid.solids.shapes import Array, Geometry, Kind, geometry_of, triangles_of
from volfluid.solids.temporary import as_record, takes_tables

if TYPE_CHECKING:
    import trimesh

_PALE = 0.7, 0.68, 0.64
_EDGES_ACROSS = 70  # no triangle's edge is longer than the shape's size over this
_NOISE_WAVES = 5.0  # across the shape
# The columns of a corner: its position, normal and colour, and where the front reaches it.
POSITION, NORMAL, COLOR, ARRIVAL = slice(0, 3), slice(3, 6), slice(6, 9), 9


class Debris(NamedTuple):
    """Each (F, 3, 3): a value for every corner of every triangle."""

    corners: Tensor
    normals: Tensor
    colors: Tensor
    glows: Tensor


def placed(mesh: "trimesh.Trimesh", pose: Array) -> Tensor:
    """Return the (F, 3, 3) corners of `mesh` in a pose."""
    return torch.from_numpy(np.asarray(mesh.triangles) @ pose[:3, :3].T + pose[:3, 3])


def _turned(triangles: Tensor, first: Tensor) -> Tensor:
    """Let each triangle start at its corner `first`."""
    order = (first[:, None] + torch.arange(3)) % 3
    return triangles.gather(1, order[..., None].expand_as(triangles))


def _subdivided(triangles: Tensor, longest: float) -> Tensor:
    done = []
    while len(triangles):
        edges, which = length(triangles[..., POSITION].roll(-1, 1) - triangles[..., POSITION]).max(
            1
        )
        done.append(triangles[edges <= longest])
        a, b, c = _turned(triangles, which)[edges > longest].unbind(1)
        triangles = torch.cat(
            [torch.stack([a, (a + b) / 2, c], 1), torch.stack([(a + b) / 2, b, c], 1)]
        )
    return torch.cat(done)


class Front:
    """Sweeps over a shape as a threshold goes from 0 to 1."""

    def __init__(self, settings: DissolveSettings) -> None:
        shape, self._settings = geometry_of(settings.shape), settings
        mesh = wound_outward(triangles_of(shape))
        self.bounds = shape.bounds()
        self.size = float(np.ptp(self.bounds, axis=0).max())
        self._origin = torch.tensor(settings.origin, dtype=torch.float64)
        corners = placed(mesh, shape.anchor_pose())
        visual: Any = mesh.visual
        colors = torch.tensor(settings.color or _PALE).expand_as(corners)
        if settings.color is None and visual is not None and visual.kind in ("vertex", "face"):
            painted = np.asarray(visual.vertex_colors)
            colors = torch.from_numpy(painted[mesh.faces, :3] / 255) ** 2.2
        normals = corner_normals(mesh).double() @ torch.from_numpy(shape.pose[:3, :3].T)
        fine = _subdivided(torch.cat([corners, normals, colors], 2), self.size / _EDGES_ACROSS)
        way = self._way(fine[..., POSITION].reshape(-1, 3))
        self._first, self._last = float(way.min()), float(way.max())
        arrival = ((way - self._first) / (self._last - self._first)).view(-1, 3, 1)
        self._triangles = torch.cat([fine, arrival], 2)

    def _way(self, points: Tensor) -> Tensor:
        offsets = (points - self._origin) / self.size
        ragged = perlin(_NOISE_WAVES * offsets) + 0.4 * perlin(2.3 * _NOISE_WAVES * offsets, 1)
        return length(offsets) + 0.5 * self._settings.noise * ragged

    def arrival(self, points: Tensor) -> Tensor:
        """Return the threshold at which the front reaches (N, 3) points."""
        return ((self._way(points) - self._first) / (self._last - self._first)).clamp(0, 1)

    def gone(self, time: float) -> float:
        """Return the delayed threshold, below which nothing is left. The front is `delay` ahead."""
        settings = self._settings
        return (time - settings.start) / settings.duration * (
            1.001 + settings.delay
        ) - settings.delay

    def remains(self, time: float) -> Tensor:
        """Return the (F, 3, 10) triangles that are left, cut along the threshold."""
        threshold = self.gone(time)
        kept = self._triangles[..., ARRIVAL] >= threshold
        parts = [self._triangles[kept.all(1)]]
        for count in (1, 2):
            chosen = kept.sum(1) == count
            odd_one = (kept[chosen] == (count == 1)).int().argmax(1)
            a, b, c = _turned(self._triangles[chosen], odd_one).unbind(1)
            ab, ac = (
                a.lerp(e, ((threshold - a[:, ARRIVAL]) / (e - a)[:, ARRIVAL])[:, None])
                for e in (b, c)
            )
            pieces = [(a, ab, ac)] if count == 1 else [(ab, b, c), (ab, c, ac)]
            parts += [torch.stack(piece, 1) for piece in pieces]
        return torch.cat(parts)


@functools.lru_cache(maxsize=4)
def _front(settings: DissolveSettings, _mesh: object) -> Front:
    return Front(settings)


@takes_tables
def front_of(settings: DissolveSettings) -> Front:
    return _front(settings, geometry_of(settings.shape).mesh)


def rotated(quaternions: Tensor, vectors: Tensor) -> Tensor:
    """Turn (N, K, 3) vectors by (N, 4) unit quaternions, which are x, y, z, w."""
    axis, w = quaternions[:, None, :3], quaternions[:, None, 3:]
    twice = 2 * torch.cross(axis, vectors, 2)
    return vectors + w * twice + torch.cross(axis, twice, 2)


def _cube_debris(cubes: Particles, glow: Tensor) -> Debris:
    cube = triangles_of(Geometry(Kind.BOX, np.zeros(3), np.full(3, 0.5), np.eye(4)))
    turn, size, color, heat = (
        cubes.attributes[name].cpu() for name in ("rotation", "size", "color", "glow")
    )
    corners, normals = (
        rotated(turn.double(), own.double().view(1, 36, 3))
        for own in (placed(cube, np.eye(4)), corner_normals(cube))
    )
    parts = (
        corners * size[:, None, None] + cubes.positions.cpu()[:, None],
        normals,
        color[:, None],
        (heat[:, None] * glow)[:, None],
    )
    return Debris(*(part.expand_as(corners).reshape(-1, 3, 3) for part in parts))


def debris_of(
    settings: DissolveSettings | None, time: float, cubes: Particles | None
) -> Debris | None:
    """Return what there is to draw of the scene's dissolving shape, in the world."""
    settings = as_record(getattr(settings, "dissolve", settings))  # TEMPORARY
    if settings is None:
        return None
    front, glow = front_of(settings), torch.tensor(settings.glow)
    left = front.remains(time)
    heat = (1 - (left[..., ARRIVAL, None] - front.gone(time)) / settings.delay).clamp(0, 1)
    parts = [
        Debris(
            left[..., POSITION],
            unit(left[..., NORMAL]),
            left[..., COLOR] * (1 - heat),
            glow * heat**2,
        )
    ]
    if cubes is not None and len(cubes):
        parts.append(_cube_debris(cubes, glow))
    corners, *rest = (torch.cat(column) for column in zip(*parts, strict=True))
    return Debris(corners, *(part.float() for part in rest)) if len(corners) else None

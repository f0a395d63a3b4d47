"""Where a dissolving shape sheds cubes: a grid on a camera's screen, a stencil and a depth buffer.

The grid lies over the shape's bounding box on the screen, so the cubes' density does not depend on
the shape's triangles.
"""

import math

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bvh import traverse
from volfluid.core.errors import InputError
from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import length, unit
from volfluid.core.mesh import ray_triangle, triangle_tree
from volfluid.core.pytorch.transfer import to_device, to_host
from volfluid.core.runtime import Cost, Floats, Ints, Vectors, floats, kernel, schedule, vec
from volfluid.scene.settings import SpawnSettings
from volfluid.solids.dissolving import ARRIVAL, POSITION, DissolveFront
from volfluid.solids.transforms import view_basis


@kernel
def _depth_buffer(
    nodes: Floats, corners: Floats, rays: Vectors, depth: Floats, triangle: Ints
) -> None:
    """Find the distance and the triangle that each of (N, 3) unit `rays` from the origin hits."""
    schedule(Cost.HEAVY)
    for i in range(rays.shape[0]):
        depth[i], triangle[i], _ = traverse(
            nodes, nodes.shape[0], corners, corners, vec(0.0), rays[i], FAR, 0.0, ray_triangle, True
        )


def _screen_grid(seen: Tensor, settings: SpawnSettings, size: float) -> Tensor:
    """Return (N, 2) points on the screen, over the (P, 3) corners `seen` in the camera's frame."""
    edge = math.tan(math.radians(settings.fov) / 2)
    # A point behind the camera counts as beyond the screen's edge on its own side.
    depth = seen[:, 2:].clamp_min(1e-9 * size)
    low, high = (seen[:, :2] / depth).clamp(-edge, edge).aminmax(dim=0)
    pitch = max(float((high - low).max()), 1e-9) / settings.grid

    lines = []
    for first, last in zip(low, high, strict=True):
        count = math.ceil((last - first) / pitch - 1e-6)
        lines.append(first + (torch.arange(count) + 0.5) * pitch)
    return torch.cartesian_prod(*lines).view(-1, 2).double()


def _interpolate(triangles: Tensor, points: Tensor, size: float) -> Tensor:
    """Return the corner values of (N, 3, C) `triangles` at an (N, 3) point in each."""
    spokes = triangles[..., POSITION] - points[:, None]
    areas = length(torch.linalg.cross(spokes.roll(-1, 1), spokes.roll(-2, 1)) / size**2)
    barycentric = areas / areas.sum(1, keepdim=True)
    return (triangles * barycentric[..., None]).sum(1)


class SpawnGrid:
    """The points of a shape that the spawn camera sees, on a grid over its screen."""

    def __init__(self, settings: SpawnSettings, front: DissolveFront, device: torch.device) -> None:
        if settings.position == settings.look_at:
            raise InputError("dissolve.camera is at its look_at; move one of the two")
        self._front = front
        self._device = device
        position = np.array(settings.position)
        self._eye = torch.from_numpy(position)
        axes = torch.from_numpy(view_basis(np.array(settings.look_at) - position))

        corners = front.remains(-math.inf)[..., POSITION].reshape(-1, 3)
        on_screen = _screen_grid((corners - self._eye) @ axes.T, settings, front.size)
        self._rays = unit(torch.nn.functional.pad(on_screen, (0, 1), value=1.0)) @ axes

    def spawn(self, since: float, until: float, blockers: Tensor, floor: float) -> Tensor:
        """Return the (N, 10) corner values of the points that vanish between two times.

        The (F, 3, 3) `blockers` and a floor hide what lies behind them.
        """
        remains = self._front.remains(since)
        size = self._front.size
        if len(remains) == 0 or len(self._rays) == 0:
            return remains[:0, 0]

        depth, triangle = self._cast_rays(torch.cat([remains[..., POSITION], blockers]))
        hits_shape = (triangle >= 0) & (triangle < len(remains))
        points = self._eye + self._rays[hits_shape] * size * depth[hits_shape, None]
        values = _interpolate(remains[triangle[hits_shape]], points, size)

        stencil = (values[:, ARRIVAL] < self._front.gone(until)) & (points[:, 1] >= floor)
        return values[stencil]

    def _cast_rays(self, triangles: Tensor) -> tuple[Tensor, Tensor]:
        """Return each ray's depth, in the shape's sizes, and the triangle that it hits or -1."""
        corners = to_device(floats((triangles - self._eye) / self._front.size), self._device)
        rays = to_device(floats(self._rays), self._device)
        depth = rays.new_empty(len(rays))
        triangle = rays.new_empty(len(rays), dtype=torch.int32)
        _depth_buffer(triangle_tree(corners), corners.view(-1), rays, depth, triangle)

        host_depth, host_triangle = to_host(depth, triangle)
        return torch.from_numpy(host_depth), torch.from_numpy(host_triangle)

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
from volfluid.scene.tables.effects import DissolveTable
from volfluid.solids.dissolving import ARRIVAL, POSITION, DissolveFront
from volfluid.solids.transforms import view_basis

_DEFAULT_PLACE = np.array([0.85, 0.95, 1.9])  # from the shape's middle, in its sizes


@kernel
def _depth_buffer(
    nodes: Floats, corners: Floats, rays: Vectors, depth: Floats, owner: Ints
) -> None:
    """Find the distance and the triangle that each of (N, 3) unit `rays` from the origin hits."""
    schedule(Cost.HEAVY)
    for i in range(rays.shape[0]):
        depth[i], owner[i], _ = traverse(
            nodes, nodes.shape[0], corners, corners, vec(0.0), rays[i], FAR, 0.0, ray_triangle, True
        )


class SpawnGrid:
    """The points of a shape that the spawn camera sees, on a grid over its screen."""

    def __init__(self, settings: DissolveTable, front: DissolveFront, device: torch.device) -> None:
        camera, self._front, self._device = settings.camera, front, device
        look_at = np.array(camera.look_at or front.bounds.mean(0))
        position = np.array(camera.position or front.bounds.mean(0) + front.size * _DEFAULT_PLACE)
        if (position == look_at).all():
            raise InputError("dissolve.camera is at its look_at; move one of the two")
        self._eye, axes = (
            torch.from_numpy(position),
            torch.from_numpy(view_basis(look_at - position)),
        )
        seen = (front.remains(-math.inf)[..., POSITION].reshape(-1, 3) - self._eye) @ axes.T
        edge = math.tan(math.radians(camera.fov) / 2)
        # A point behind the camera counts as beyond the screen's edge on its own side.
        on_screen = (seen[:, :2] / seen[:, 2:].clamp_min(1e-9 * front.size)).clamp(-edge, edge)
        low, high = on_screen.aminmax(dim=0)
        self.pitch = max(float((high - low).max()), 1e-9) / settings.grid
        x, y = (
            a + (torch.arange(math.ceil((b - a) / self.pitch - 1e-6)) + 0.5) * self.pitch
            for a, b in zip(low, high, strict=True)
        )
        points = torch.cartesian_prod(x, y).view(-1, 2).double()
        self._rays = unit(torch.nn.functional.pad(points, (0, 1), value=1.0)) @ axes

    def spawn(self, since: float, until: float, blockers: Tensor, floor: float) -> Tensor:
        """Return the (N, 10) corner values of the points that vanish between two times.

        The (F, 3, 3) `blockers` and a floor hide what lies behind them.
        """
        left, size = self._front.remains(since), self._front.size
        if len(left) == 0 or len(self._rays) == 0:
            return left[:0, 0]
        corners = floats((torch.cat([left[..., POSITION], blockers]) - self._eye) / size)
        corners = to_device(corners, self._device)
        rays = to_device(floats(self._rays), self._device)
        depth, owner = rays.new_empty(len(rays)), rays.new_empty(len(rays), dtype=torch.int32)
        _depth_buffer(triangle_tree(corners), corners.view(-1), rays, depth, owner)
        depth, owner = map(torch.from_numpy, to_host(depth, owner))
        hit = (owner >= 0) & (owner < len(left))
        triangles = left[owner[hit]]
        points = self._eye + self._rays[hit] * size * depth[hit, None]
        spokes = triangles[..., POSITION] - points[:, None]
        areas = length(torch.linalg.cross(spokes.roll(-1, 1), spokes.roll(-2, 1)) / size**2)
        values = (triangles * (areas / areas.sum(1, keepdim=True))[..., None]).sum(1)
        stencil = (values[:, ARRIVAL] < self._front.gone(until)) & (points[:, 1] >= floor)
        return values[stencil]

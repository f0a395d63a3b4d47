"""Extend a mesh into the walls that it touches, so that no film of air lies between the two.

Lengths are in particle spacings, about the obstacles' origin. A *gap* is a vertex's signed distance
from a wall, and `inward` is the unit vector into that wall.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, smoothstep
from volfluid.core.mesh import Mesh, face_normals
from volfluid.core.runtime import floats
from volfluid.solids.meshes.distance import surface_distances
from volfluid.solids.meshes.parts import Parts
from volfluid.solids.obstacles import Obstacle, Obstacles

# A vertex moves fully up to the first gap, which is above the splat's own error, and not at all
# from the second.
_TOUCHING = 0.4
_APART = 0.7
# It moves as the cosine between its normal and `inward` rises through this range. So the free
# surface beside a wall stays where it is.
_FACING_COSINES = 0.1, 0.5


def _gaps_to_mesh(
    solid: Obstacle, parts: Parts, points: Tensor, normals: Tensor, spacing: float
) -> tuple[Tensor, Tensor]:
    """Return the gaps and `inward` from a solid's triangles, since its grid blurs a thin wall."""
    own_corners = torch.from_numpy(np.array(parts.surface.triangles) / spacing)
    corners = solid.from_own(own_corners.view(-1, 3)).view(-1, 3, 3)
    distance, nearest = surface_distances(floats(corners), points, 2 * _APART)
    triangles = corners[nearest.long().clamp(0, len(corners) - 1)]

    inward = -face_normals(triangles).double()
    # An open shell has no inside, so the way into it is the way that the liquid faces.
    on_shell = nearest >= parts.first_shell
    inward[on_shell] *= dot(inward, normals).sign()[on_shell, None]
    gaps = dot(triangles[:, 0] - points, inward)
    return torch.where(distance < _APART, gaps, _APART), inward


def extend_into_walls(mesh: Mesh, obstacles: Obstacles, depth: float) -> Mesh:
    """Move the vertices that lie against a wall or a solid until they are `depth` metres in it."""
    mesh = mesh.to(torch.device("cpu"))
    spacing = obstacles.spacing
    origin = torch.from_numpy(obstacles.origin)
    points = (mesh.vertices.double() - origin) / spacing
    normals = mesh.normals.double()

    def push(gaps: Tensor, inward: Tensor) -> None:
        touching = 1 - smoothstep(gaps, _TOUCHING, _APART)
        facing = smoothstep(dot(inward, normals), *_FACING_COSINES)
        points.add_((touching * facing * (gaps + depth / spacing))[:, None] * inward)

    tank_axes = torch.eye(3).double()
    if obstacles.tank_pose is not None:
        tank_axes = points.new_tensor(obstacles.tank_pose[:3, :3].T)
    low, high = obstacles.tank
    for axis, direction in enumerate(tank_axes):
        push(obstacles.in_tank(points)[:, axis] - low[axis], -direction.expand_as(points))
        push(high[axis] - obstacles.in_tank(points)[:, axis], direction.expand_as(points))

    for solid in obstacles.solids:
        if solid.geometry.parts is None:
            gaps, outward = solid.distance(points)
            push(gaps, -outward)
        else:
            push(*_gaps_to_mesh(solid, solid.geometry.parts, points, normals, spacing))
    return replace(mesh, vertices=points * spacing + origin)

"""Extend a mesh into the walls that it touches, so that no film of air lies between the two.

Lengths are in particle spacings, about the obstacles' origin.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, smoothstep
from volfluid.core.mesh import Mesh, face_normals
from volfluid.core.runtime import floats
from volfluid.solids.mesh_distance import surface_distances
from volfluid.solids.obstacles import Obstacle, Obstacles

_TOUCHING, _APART = 0.4, 0.7  # gaps: the splat's own error is below the first
_FACING = 0.1, 0.5  # cosines between the liquid's normal and the way into the wall


def _mesh_gaps(
    solid: Obstacle, x: Tensor, normals: Tensor, spacing: float
) -> tuple[Tensor, Tensor]:
    """Use the triangles themselves, since the distance grid blurs a thin wall."""
    parts = solid.geometry.parts
    assert parts is not None
    own = torch.from_numpy(np.array(parts.surface.triangles) / spacing)
    corners = solid.from_own(own.view(-1, 3)).view(-1, 3, 3)
    distance, nearest = surface_distances(floats(corners), x, 2 * _APART)
    faces = corners[nearest.long().clamp(0, len(corners) - 1)]
    inward = -face_normals(faces).double()
    on_shell = nearest >= parts.first_shell  # which has no side of its own
    inward[on_shell] *= dot(inward, normals).sign()[on_shell, None]
    return torch.where(distance < _APART, dot(faces[:, 0] - x, inward), _APART), inward


def extend_into_walls(mesh: Mesh, obstacles: Obstacles, depth: float) -> Mesh:
    """Move the vertices that lie against a wall or a solid until they are `depth` metres in it."""
    mesh, spacing = mesh.to(torch.device("cpu")), obstacles.spacing
    origin = torch.from_numpy(obstacles.origin)
    x, normals = (mesh.vertices.double() - origin) / spacing, mesh.normals.double()

    def push(gap: Tensor, inward: Tensor) -> None:
        share = (1 - smoothstep(gap, _TOUCHING, _APART)) * smoothstep(
            dot(inward, normals), *_FACING
        )
        x.add_((share * (gap + depth / spacing))[:, None] * inward)

    turned = obstacles.tank_pose
    for axis, way in enumerate(
        torch.eye(3).double() if turned is None else x.new_tensor(turned[:3, :3].T)
    ):
        push(obstacles.in_tank(x)[:, axis] - obstacles.tank[0, axis], -way.expand_as(x))
        push(obstacles.tank[1, axis] - obstacles.in_tank(x)[:, axis], way.expand_as(x))
    for solid in obstacles.solids:
        if solid.geometry.mesh is None:
            gap, outward = solid.distance(x)
            push(gap, -outward)
        else:
            push(*_mesh_gaps(solid, x, normals, spacing))
    return replace(mesh, vertices=x * spacing + origin)

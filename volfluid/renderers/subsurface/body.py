"""The liquid's body as the nodes of a grid, and the links from them that cross its surface.

It is found by rays alone, so it serves a volume and a mesh alike.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Longs,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.irradiance.subsurface_light import SIDES
from volfluid.renderers.media.dense_grid import DenseGrid, node_position
from volfluid.renderers.shapes.surface import EITHER_SIDE, INSIDE, LiquidSurface, intersect_surface
from volfluid.renderers.world.traceable import Traceable

# Rays start this share of a cell off the nodes, so that none lies in a flat face of the liquid. It
# is arbitrary, and also serves as the step past a hit.
_RAY_OFFSET = 0.013
_RUN_UP = 0.1  # of a cell, so that a link still crosses a surface on which its node lies
_LINK_REACH = 1.5  # cells, within which a link looks for the surface


@dataclass
class Links:
    """L links, each from a node in the liquid to a neighbour outside it, in the nodes' order."""

    slots: Longs  # the node's index in the body times SIDES, plus the side
    points: Vectors  # where it crosses the surface
    normals: Vectors  # outward
    areas: Floats  # of the surface that it stands for, in cells²: the normal's part along the link
    depths: Floats  # of its node below the surface


class Body(NamedTuple):
    """The N nodes of a grid that lie in the liquid. The grid's border lies outside."""

    grid: DenseGrid
    nodes: Tensor  # (N,) their indices in the grid
    neighbours: Tensor  # (N x SIDES,) int32 indices among these, or N for one outside
    first_links: Tensor  # (N + 1,) int32: where each node's links start
    links: Links

    @property
    def cell_size(self) -> float:
        return 1 / self.grid.scale


@kernel(features=combinations_to_check(Features.SURFACE))
def _mark_inside(liquid: LiquidSurface, features: Static, grid: DenseGrid, inside: Ints) -> None:
    """Follow each line of nodes along z, and mark those before a crossing that leads out."""
    schedule(Cost.HEAVY)
    for line in range(grid.nx * grid.ny):
        x = line // grid.ny
        y = line % grid.ny
        is_interior = 0 < x < grid.nx - 1 and 0 < y < grid.ny - 1
        start = node_position(grid, line * grid.nz) + _RAY_OFFSET / grid.scale
        direction = vec(0.0, 0.0, 1.0)
        travelled = 0.0
        z = 0
        while z < grid.nz:
            origin = start + travelled * direction
            distance, normal = intersect_surface(
                liquid, features, origin, direction, FAR, EITHER_SIDE
            )
            travelled += distance + _RAY_OFFSET
            leaves_liquid = distance < FAR and normal.z > 0.0
            while z < grid.nz and z < travelled * grid.scale:
                inside[line * grid.nz + z] = int(
                    leaves_liquid and is_interior and 0 < z < grid.nz - 1
                )
                z += 1


@func
def _side_direction(side: int) -> Vec:
    axis = side >> 1
    sign = qd.select(side & 1, 1.0, -1.0)
    return vec(axis == 0, axis == 1, axis == 2) * sign


@kernel(features=combinations_to_check(Features.SURFACE))
def _trace_links(
    liquid: LiquidSurface, features: Static, grid: DenseGrid, nodes: Longs, links: Links
) -> None:
    """Find where each of the `links`, of which only the slots are given, leaves the liquid."""
    schedule(Cost.HEAVY)
    for link in range(links.slots.shape[0]):
        slot = int(links.slots[link])
        cell = 1.0 / grid.scale
        start = node_position(grid, int(nodes[slot // SIDES])) + _RAY_OFFSET * cell
        direction = _side_direction(slot % SIDES)
        start -= _RUN_UP * cell * direction
        distance, normal = intersect_surface(
            liquid, features, start, direction, _LINK_REACH * cell, INSIDE
        )
        area = qd.math.clamp(normal.dot(direction), 0.0, 1.0)
        if distance == FAR:  # the link only grazes the surface
            distance = 0.0
            normal = direction
            area = 0.0

        links.points[link] = start + distance * direction
        links.normals[link] = normal
        links.areas[link] = area
        links.depths[link] = qd.max(distance - _RUN_UP * cell, 0.0) * area


def find_body(traceable: Traceable, grid: DenseGrid, device: torch.device) -> Body | None:
    """Return the liquid's body on `grid`, or None if it holds no node."""
    liquid = traceable.world.liquid
    features = traceable.features.surface
    inside = torch.empty(grid.nx * grid.ny * grid.nz, dtype=torch.int32, device=device)
    _mark_inside(liquid, features, grid, inside)
    nodes = inside.nonzero()[:, 0]
    count = len(nodes)
    if count == 0:
        return None

    index_in_body = inside.fill_(count)
    index_in_body[nodes] = torch.arange(count, dtype=torch.int32, device=device)
    steps = tuple(sign * stride for stride in (grid.ny * grid.nz, grid.nz, 1) for sign in (-1, 1))
    around = nodes[:, None] + constant(steps, device, torch.int64)
    neighbours = index_in_body.index_select(0, around.view(-1))

    slots = (neighbours == count).nonzero()[:, 0]
    points, normals = torch.empty((2, len(slots), 3), device=device)
    areas, depths = torch.empty((2, len(slots)), device=device)
    links = Links(slots, points, normals, areas, depths)
    _trace_links(liquid, features, grid, nodes, links)

    first_slots = torch.arange(count + 1, device=device) * SIDES
    first_links = torch.searchsorted(slots, first_slots, out_int32=True)
    return Body(grid, nodes, neighbours, first_links, links)

"""The liquid's body as nodes of a grid, and the links from them that cross its surface.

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
from volfluid.renderers.features import MARCHED, SURFACE, TRIANGLES
from volfluid.renderers.media.dense_grid import DenseGrid, node_position
from volfluid.renderers.shapes.intersect import Traceable
from volfluid.renderers.shapes.surface import EITHER_SIDE, INSIDE, LiquidSurface, intersect_surface

SIDES = 6  # of a node: down and up along x, then y, then z
_ASIDE = 0.013  # of a cell, so that no line of nodes lies in a flat face of the liquid
_RUN_UP = 0.1  # of a cell, so that a link still crosses a surface on which its node lies


@dataclass
class Links:
    """L links, each from a node in the liquid to a neighbour outside it, in the nodes' order."""

    slots: Longs  # the node's index times SIDES, plus the side
    points: Vectors  # where it crosses the surface
    normals: Vectors  # outward
    areas: Floats  # of the surface that it stands for, in cells. It is the normal along the link
    depths: Floats  # of its node below the surface


class Body(NamedTuple):
    """The N nodes of a grid that lie in the liquid. The grid's border lies outside."""

    grid: DenseGrid
    nodes: Tensor  # (N,) their indices in the grid
    neighbours: Tensor  # (N x SIDES,) int32 among these, or N for one outside
    first_links: Tensor  # (N + 1,) int32
    links: Links


@kernel(kind=(MARCHED, TRIANGLES))
def _find_inside(liquid: LiquidSurface, kind: Static, grid: DenseGrid, inside: Ints) -> None:
    """Follow each line of nodes along z, and mark those before a crossing that leads out."""
    schedule(Cost.HEAVY)
    for line in range(grid.nx * grid.ny):
        start, along, node = node_position(grid, line * grid.nz) + _ASIDE / grid.scale, 0.0, 0
        while node < grid.nz:
            ahead = vec(0.0, 0.0, 1.0)
            t, normal = intersect_surface(
                liquid, kind, start + along * ahead, ahead, FAR, EITHER_SIDE
            )
            along += t + _ASIDE
            is_within = t < FAR and normal.z > 0.0 and line > grid.ny and line % grid.ny > 0
            is_within &= line // grid.ny < grid.nx - 1 and line % grid.ny < grid.ny - 1
            while node < grid.nz and node < along * grid.scale:
                inside[line * grid.nz + node] = int(is_within and 0 < node < grid.nz - 1)
                node += 1


@func
def side_direction(side: int) -> Vec:
    axis = side >> 1
    return vec(axis == 0, axis == 1, axis == 2) * float(2 * (side & 1) - 1)


@kernel(kind=(MARCHED, TRIANGLES))
def _cross(
    liquid: LiquidSurface, kind: Static, grid: DenseGrid, nodes: Longs, links: Links
) -> None:
    """Find where each of the `links`, of which the slots are given, leaves the liquid."""
    schedule(Cost.HEAVY)
    for link in range(links.slots.shape[0]):
        slot, cell = int(links.slots[link]), 1.0 / grid.scale
        start = node_position(grid, int(nodes[slot // SIDES])) + _ASIDE * cell
        way = side_direction(slot % SIDES)
        start -= _RUN_UP * cell * way
        t, normal = intersect_surface(liquid, kind, start, way, 1.5 * cell, INSIDE)
        area = qd.math.clamp(normal.dot(way), 0.0, 1.0)
        if t == FAR:  # the link only grazes the surface
            t, normal, area = 0.0, way, 0.0
        links.points[link], links.normals[link] = start + t * way, normal
        links.areas[link], links.depths[link] = area, qd.max(t - _RUN_UP * cell, 0.0) * area


def body_of(traceable: Traceable, grid: DenseGrid, device: torch.device) -> Body | None:
    """Return the liquid's body on `grid`, or None if it holds no node."""
    liquid = traceable.world.liquid, traceable.shapes & SURFACE
    inside = torch.empty(grid.nx * grid.ny * grid.nz, dtype=torch.int32, device=device)
    _find_inside(*liquid, grid, inside)
    nodes = inside.nonzero()[:, 0]
    if len(nodes) == 0:
        return None
    index = inside.fill_(len(nodes))
    index[nodes] = torch.arange(len(nodes), dtype=torch.int32, device=device)
    strides = (sign * step for step in (grid.ny * grid.nz, grid.nz, 1) for sign in (-1, 1))
    around = nodes[:, None] + constant(tuple(strides), device, torch.int64)
    neighbours = index.index_select(0, around.view(-1))
    slots = (neighbours == len(nodes)).nonzero()[:, 0]
    firsts = torch.arange(len(nodes) + 1, device=device) * SIDES
    points, normals = torch.empty((2, len(slots), 3), device=device)
    links = Links(slots, points, normals, *torch.empty((2, len(slots)), device=device))
    _cross(*liquid, grid, nodes, links)
    return Body(grid, nodes, neighbours, torch.searchsorted(slots, firsts, out_int32=True), links)

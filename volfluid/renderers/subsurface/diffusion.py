"""Solve for the fluence φ in the liquid's body: D (∇²φ - κ²φ) = -source.

Between two nodes, and between a node and the surface, the flux is that of the exact solution in
one dimension. So the light that comes back is right even where it reaches less deep than a cell.
At the surface, what flows in is what enters less what leaks out (Marshak's condition).
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.runtime import (
    Cost,
    Ints,
    Longs,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.media.turbidity import Turbidity
from volfluid.renderers.subsurface.body import SIDES, Body, Links

_LEAST_DEPTH = 0.15  # of a cell
_SETTLED, _MOST_SWEEPS = 5.5, 400  # e-foldings of the error


@dataclass
class _Constants:
    """Of the equation on one grid."""

    cell: float
    decay: Vec  # κ
    conductance: Vec  # Dκ
    coupling: Vec  # between two nodes
    half_cell: Vec  # what half a cell absorbs


@dataclass
class Boundary:
    """The light at each link."""

    entering: Vectors  # the irradiance that passes the surface inward
    trapped: Vectors  # the share of the light from within that is sent back


@dataclass
class _System:
    """Each node's equation: diagonal x φ - coupling x Σ neighbours' φ = known."""

    neighbours: Ints
    diagonal: Vectors
    known: Vectors
    fluence: Vectors  # (N + 1, 3), of which the last stays 0


@func
def _link(
    constants: _Constants, links: Links, boundary: Boundary, link: int
) -> tuple[Vec, Vec, Vec, Vec]:
    """Return a link's p and q, and its surface's leak and drive.

    With φs at the surface and φ at the node, the inward flux is q φs - p φ at the node. At the
    surface it is p φs - q φ, and also drive - leak x φs.
    """
    x = qd.min(constants.decay * qd.max(links.depths[link], _LEAST_DEPTH * constants.cell), 30.0)
    p, trapped = constants.conductance / qd.tanh(x), boundary.trapped[link]
    leak, drive = 0.5 * (1.0 - trapped) / (1.0 + trapped), boundary.entering[link] / (1.0 + trapped)
    return p, p * 2.0 / (qd.exp(x) + qd.exp(-x)), leak, 2.0 * drive


@kernel
def _assemble(
    constants: _Constants, first_links: Ints, links: Links, boundary: Boundary, system: _System
) -> None:
    """Write each node's equation. `system.known` comes in as the source within its cell."""
    schedule(Cost.LIGHT)
    for node in range(system.diagonal.shape[0]):
        first, end = first_links[node], first_links[node + 1]
        diagonal = constants.coupling * (SIDES - end + first) + 2.0 * constants.half_cell
        known, cut, link = system.known[node], 0.0, first
        while link < end:
            p, q, leak, drive = _link(constants, links, boundary, link)
            area = links.areas[link]
            diagonal += area * (p - q * q / (leak + p))
            known += area * q * drive / (leak + p)
            cut, link = cut + area * area, link + 1
        # The links have counted what is absorbed between the node and the surface.
        system.diagonal[node] = diagonal - qd.min(cut, 2.0) * constants.half_cell + 1e-12
        system.known[node] = known


@func
def _update(coupling: Vec, over: Vec, node: int, system: _System) -> None:
    around = vec(0.0)
    for side in qd.static(range(SIDES)):
        around += system.fluence[system.neighbours[SIDES * node + side]]
    balanced = (system.known[node] + coupling * around) / system.diagonal[node]
    system.fluence[node] = qd.math.mix(system.fluence[node], balanced, over)


@kernel
def _relax(coupling: Vec, over: Vec, red: Longs, black: Longs, system: _System) -> None:
    """Make one sweep of successive over-relaxation, over nodes of one colour and then the other."""
    schedule(Cost.LIGHT)
    for i in range(red.shape[0]):
        _update(coupling, over, int(red[i]), system)
    schedule(Cost.LIGHT)
    for i in range(black.shape[0]):
        _update(coupling, over, int(black[i]), system)


@kernel
def _arriving(
    constants: _Constants, links: Links, boundary: Boundary, fluence: Vectors, out: Vectors
) -> None:
    """Find the irradiance on the surface from within, at each link."""
    schedule(Cost.LIGHT)
    for link in range(out.shape[0]):
        p, q, leak, drive = _link(constants, links, boundary, link)
        within = fluence[int(links.slots[link]) // SIDES]
        at_surface = (drive + q * within) / (leak + p)
        out[link] = 0.25 * at_surface - 0.5 * (drive - leak * at_surface)


def solve(
    body: Body, turbidity: Turbidity, boundary: Boundary, source: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the (N, 3) fluence, and the (L, 3) irradiance on the surface from within.

    `source` is the (N, 3) power that is scattered out of the lights' beams, per volume.
    """
    grid, count, cell = body.grid, len(body.nodes), 1 / body.grid.scale
    thickness = 3 * cell * count / max(len(body.links.slots) / 1.5, 1)
    decay, conductance = turbidity.decay, turbidity.conductance
    if not turbidity.is_dense:  # light crosses a haze in one flight, however thin that is
        diffusivity = 1 / (3 * turbidity.transport + 2 / thickness)
        decay = np.maximum(np.sqrt(turbidity.absorption / diffusivity), 1e-3 / thickness)
        conductance = diffusivity * decay
    x = np.minimum(decay * cell, 30.0)
    parts = decay, conductance, conductance / np.sinh(x), conductance * np.tanh(x / 2)
    constants = _Constants(cell, *(tuple(part.tolist()) for part in parts))

    fluence = boundary.entering.new_zeros((count + 1, 3))
    known = torch.zeros_like(fluence[1:]) if source is None else source * cell
    system = _System(body.neighbours, torch.empty_like(known), known, fluence)
    _assemble(constants, body.first_links, body.links, boundary, system)

    # The slowest error is a half wave across the body, or even light that only leaks out.
    wave = 1 / (thickness**2 / math.pi**2 + conductance / decay * thickness / (2 * turbidity.leak))
    jacobi = 1 / (1 + (2 * (np.cosh(x) - 1) + wave * cell**2) / SIDES)
    over = 2 / (1 + np.sqrt(1 - jacobi**2))
    sweeps = math.ceil(_SETTLED / -math.log(max(over.max() - 1, 0.05))) + 2
    place = body.nodes // grid.nz
    is_red = (body.nodes % grid.nz + place % grid.ny + place // grid.ny) % 2 == 0
    red, black = is_red.nonzero()[:, 0], (~is_red).nonzero()[:, 0]
    for _ in range(min(sweeps, _MOST_SWEEPS)):
        _relax(constants.coupling, tuple(over.tolist()), red, black, system)
    arriving = torch.empty_like(boundary.entering)
    _arriving(constants, body.links, boundary, fluence, arriving)
    return fluence[:-1], arriving

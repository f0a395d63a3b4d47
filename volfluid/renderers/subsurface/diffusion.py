"""Solve for the fluence φ in the liquid's body: D (∇²φ - κ²φ) = -source.

Between two nodes, and between a node and the surface, the flux is that of the exact solution in
one dimension. So the light that comes back is right even where it reaches less deep than a cell.
At the surface, what flows in is what enters less what leaks out (Marshak's condition).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Ints, Longs, Vec, Vectors, func, kernel, qd, schedule, vec
from volfluid.renderers.irradiance.subsurface_light import SIDES
from volfluid.renderers.media.turbidity import Turbidity
from volfluid.renderers.subsurface.body import Body, Links
from volfluid.solids.transforms import Array

_MIN_DEPTH = 0.15  # of a cell, for a node below the surface. At 0 its link would be infinite
_MAX_OPTICAL_DEPTH = 30.0  # κ times a length: as good as infinite, and its exponential fits a float
_ERROR_E_FOLDINGS = 5.5  # the sweeps aim to leave 0.4 % of the first error
_MAX_SWEEPS = 400
_LINKS_PER_AREA = 1.5  # on average over all normals, in cells: the mean of |x| + |y| + |z|


class DiffusionSolution(NamedTuple):
    """The light in the body."""

    fluence: Tensor  # (N, 3) at the nodes
    arriving: Tensor  # (L, 3) the irradiance on the surface from within, at the links


@dataclass
class SurfaceCondition:
    """The boundary condition at each link."""

    entering: Vectors  # the irradiance that passes the surface inward
    trapped: Vectors  # the share of the light from within that is sent back


@dataclass
class _Coefficients:
    """Of the equation on one grid."""

    cell_size: float
    decay: Vec  # κ
    conductance: Vec  # Dκ
    coupling: Vec  # between two nodes
    half_cell_absorption: Vec


@dataclass
class _Equations:
    """For each node: diagonal x φ - coupling x Σ neighbours' φ = right."""

    neighbours: Ints
    diagonal: Vectors
    right: Vectors
    fluence: Vectors  # (N + 1, 3), of which the last stays 0


@func
def _link_terms(
    coefficients: _Coefficients, links: Links, surface: SurfaceCondition, link: int
) -> tuple[Vec, Vec, Vec, Vec]:
    """Return a link's `near` and `far` conductances, and its surface's `leak` and `drive`.

    With φs at the surface and φ at the node, the inward flux is far x φs - near x φ at the node. At
    the surface it is near x φs - far x φ, and also drive - leak x φs.
    """
    depth = qd.max(links.depths[link], _MIN_DEPTH * coefficients.cell_size)
    optical_depth = qd.min(coefficients.decay * depth, _MAX_OPTICAL_DEPTH)
    near = coefficients.conductance / qd.tanh(optical_depth)
    trapped = surface.trapped[link]
    leak = 0.5 * (1.0 - trapped) / (1.0 + trapped)
    drive = 2.0 * (surface.entering[link] / (1.0 + trapped))
    far = near * 2.0 / (qd.exp(optical_depth) + qd.exp(-optical_depth))
    return near, far, leak, drive


@kernel
def _assemble(
    coefficients: _Coefficients,
    first_links: Ints,
    links: Links,
    surface: SurfaceCondition,
    equations: _Equations,
) -> None:
    """Write each node's equation, with φs eliminated. `right` comes in as its cell's source."""
    schedule(Cost.LIGHT)
    for node in range(equations.diagonal.shape[0]):
        first = first_links[node]
        end = first_links[node + 1]
        inner_sides = SIDES - end + first
        diagonal = coefficients.coupling * inner_sides + 2.0 * coefficients.half_cell_absorption
        right = equations.right[node]
        halves_at_surface = 0.0
        link = first
        while link < end:  # LLVM would turn a counted loop into slow gathers
            near, far, leak, drive = _link_terms(coefficients, links, surface, link)
            area = links.areas[link]
            diagonal += area * (near - far * far / (leak + near))
            right += area * far * drive / (leak + near)
            halves_at_surface += area * area
            link += 1

        # The links have counted what is absorbed between the node and the surface.
        counted_twice = qd.min(halves_at_surface, 2.0) * coefficients.half_cell_absorption
        equations.diagonal[node] = diagonal - counted_twice + 1e-12
        equations.right[node] = right


@func
def _relax_node(coupling: Vec, relaxation: Vec, node: int, equations: _Equations) -> None:
    around = vec(0.0)
    for side in qd.static(range(SIDES)):
        around += equations.fluence[equations.neighbours[SIDES * node + side]]
    balanced = (equations.right[node] + coupling * around) / equations.diagonal[node]
    equations.fluence[node] = qd.math.mix(equations.fluence[node], balanced, relaxation)


@kernel
def _sweep(coupling: Vec, relaxation: Vec, red: Longs, black: Longs, equations: _Equations) -> None:
    """Make one sweep of successive over-relaxation, over nodes of one colour and then the other."""
    schedule(Cost.LIGHT)
    for i in range(red.shape[0]):
        _relax_node(coupling, relaxation, int(red[i]), equations)
    schedule(Cost.LIGHT)
    for i in range(black.shape[0]):
        _relax_node(coupling, relaxation, int(black[i]), equations)


@kernel
def _find_arriving(
    coefficients: _Coefficients,
    links: Links,
    surface: SurfaceCondition,
    fluence: Vectors,
    out: Vectors,
) -> None:
    """Find the irradiance on the surface from within, φs / 4 less half the inward flux."""
    schedule(Cost.LIGHT)
    for link in range(out.shape[0]):
        near, far, leak, drive = _link_terms(coefficients, links, surface, link)
        at_node = fluence[int(links.slots[link]) // SIDES]
        at_surface = (drive + far * at_node) / (leak + near)
        out[link] = 0.25 * at_surface - 0.5 * (drive - leak * at_surface)


def _decay_and_conductance(turbidity: Turbidity, thickness: float) -> tuple[Array, Array]:
    """Return κ and Dκ for a body of this `thickness`."""
    if turbidity.is_dense:
        return turbidity.decay, turbidity.conductance
    # Light crosses a haze in one flight however thin that is, so the body's size bounds D.
    diffusivity = 1 / (3 * turbidity.transport + 2 / thickness)
    decay = np.maximum(np.sqrt(turbidity.absorption / diffusivity), 1e-3 / thickness)
    return decay, diffusivity * decay


def _plan_sweeps(optical_cell: Array, slowest_mode: Array) -> tuple[Array, int]:
    """Return the best over-relaxation for each channel, and the number of sweeps.

    They follow from the rate at which Jacobi's iteration damps its slowest error. `slowest_mode` is
    that error's squared wavenumber per cell, and `optical_cell` is κ times a cell.
    """
    jacobi_rate = 1 / (1 + (2 * (np.cosh(optical_cell) - 1) + slowest_mode) / SIDES)
    relaxation = 2 / (1 + np.sqrt(1 - jacobi_rate**2))
    rate = max(relaxation.max() - 1, 0.05)
    sweeps = math.ceil(_ERROR_E_FOLDINGS / -math.log(rate)) + 2
    return relaxation, min(sweeps, _MAX_SWEEPS)


def _red_and_black(body: Body) -> tuple[Tensor, Tensor]:
    """Return the nodes of each colour of a chequerboard, so that no neighbours share one."""
    line = body.nodes // body.grid.nz
    x = line // body.grid.ny
    y = line % body.grid.ny
    z = body.nodes % body.grid.nz
    is_red = (x + y + z) % 2 == 0
    return is_red.nonzero()[:, 0], (~is_red).nonzero()[:, 0]


def solve_diffusion(
    body: Body, turbidity: Turbidity, surface: SurfaceCondition, source: Tensor | None = None
) -> DiffusionSolution:
    """Solve the equation. `source` is the (N, 3) power per volume that beams scatter into it."""
    count = len(body.nodes)
    cell = body.cell_size
    area = max(len(body.links.slots) / _LINKS_PER_AREA, 1)
    thickness = 3 * cell * count / area  # three volumes over the area, which is a ball's radius
    decay, conductance = _decay_and_conductance(turbidity, thickness)
    optical_cell = np.minimum(decay * cell, _MAX_OPTICAL_DEPTH)
    coefficients = _Coefficients(
        cell,
        decay=tuple(decay.tolist()),
        conductance=tuple(conductance.tolist()),
        coupling=tuple((conductance / np.sinh(optical_cell)).tolist()),
        half_cell_absorption=tuple((conductance * np.tanh(optical_cell / 2)).tolist()),
    )

    fluence = surface.entering.new_zeros((count + 1, 3))
    right = torch.zeros_like(fluence[1:]) if source is None else source * cell
    equations = _Equations(body.neighbours, torch.empty_like(right), right, fluence)
    _assemble(coefficients, body.first_links, body.links, surface, equations)

    # The slowest error is a half wave across the body, or even light that only leaks out.
    half_wave = thickness**2 / math.pi**2
    leaking = conductance / decay * thickness / (2 * turbidity.leak)
    relaxation, sweeps = _plan_sweeps(optical_cell, 1 / (half_wave + leaking) * cell**2)
    red, black = _red_and_black(body)
    for _ in range(sweeps):
        _sweep(coefficients.coupling, tuple(relaxation.tolist()), red, black, equations)

    arriving = torch.empty_like(surface.entering)
    _find_arriving(coefficients, body.links, surface, fluence, arriving)
    return DiffusionSolution(fluence[:-1], arriving)

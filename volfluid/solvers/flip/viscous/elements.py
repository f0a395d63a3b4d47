"""The bins as trilinear finite elements, for inertia and viscous stress. Lengths are in spacings.

An element is as much liquid as it has particles, wherever in it they are. So a free surface needs
no condition of its own, and is free of stress. The mass matrix is the consistent one: a lumped mass
would smooth the velocity in every step, and so stop a spin.

The stress goes by the full strain rate, averaged over the element's particles, and is 0 for any
rigid motion. The four *hourglass* modes, which vanish in that mean, have a stiffness of their own.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from volfluid.core.runtime import (
    Cost,
    Floats,
    Octets,
    Quads,
    Static,
    func,
    kernel,
    qd,
    schedule,
    simd,
)
from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.flip.stencils import Stencils, zero_quad
from volfluid.solvers.grid.blocks import LANES

# Each hourglass mode, as a bit for each axis whose coordinate is a factor of it, and its stiffness.
# The mode u = x y bends a cube as a beam, for which Trouton's viscosity 3 ν times the variance 1/12
# is exact. The mode x y z has the stiffness that integrating its strain gives.
_HOURGLASS = tuple(
    (modes, stiffness / CELL_WIDTH**2)
    for modes, stiffness in ((0b011, 3 / 12), (0b101, 3 / 12), (0b110, 3 / 12), (0b111, 4 / 144))
)
_HOURGLASS_DIAGONAL = math.fsum(stiffness for _, stiffness in _HOURGLASS)
# The two corners of each of the four edges along each axis.
_EDGES = tuple(
    tuple((lane, lane | 1 << axis) for lane in range(LANES) if not lane >> axis & 1)
    for axis in range(3)
)
_SIGNS = tuple(
    tuple((-1.0) ** (lane & modes).bit_count() for lane in range(LANES)) for modes, _ in _HOURGLASS
)


@dataclass
class Elements:
    """What each of C bins has, if it holds any particle."""

    masses: Octets  # (8 C, 8) its mass matrix, by rows
    # (C, 8) its particles' mean weight for each corner, over the cell's width. An edge's share in
    # the mean gradient is the sum of that at its two ends.
    slopes: Octets
    stiffness: Floats  # (C,) its viscosity, times the step's length and its mass
    bulk: float  # the bulk viscosity, as a multiple of the viscosity


@kernel
@simd
def _integrate(stencils: Stencils, diffusion: Floats, elements: Elements, diagonal: Quads) -> None:
    """Fill the `elements`, and the slots of their matrix's `diagonal`."""
    schedule(Cost.LIGHT)
    for cell in range(stencils.corners.shape[0]):
        i = stencils.starts[cell]
        count = stencils.starts[cell + 1] - i
        if count > 0:
            total = qd.Vector([0.0] * LANES)
            rows = [qd.Vector([0.0] * LANES) for _ in qd.static(range(LANES))]
            while i < stencils.starts[cell + 1]:
                weights = stencils.weights[i]
                total += weights
                for lane in qd.static(range(LANES)):
                    rows[lane] += weights[lane] * weights
                i += 1

            slopes = total * (1.0 / (CELL_WIDTH * count))
            stiffness = diffusion[cell] * count
            elements.slopes[cell] = slopes
            elements.stiffness[cell] = stiffness
            corners = stencils.corners[cell]
            for lane in qd.static(range(LANES)):
                elements.masses[LANES * cell + lane] = rows[lane]
                squares = zero_quad()
                for axis in qd.static(range(3)):
                    squares[axis] = (slopes[lane] + slopes[lane ^ 1 << axis]) ** 2
                shared = squares[0] + squares[1] + squares[2] + _HOURGLASS_DIAGONAL
                viscous = stiffness * (shared + (1.0 + elements.bulk) * squares)
                diagonal[LANES * corners[lane] + lane] = rows[lane][lane] + viscous


def make_elements(stencils: Stencils, diffusion: Tensor, bulk: float, diagonal: Tensor) -> Elements:
    """Return elements with a (C,) `diffusion`, and fill the slots of their matrix's `diagonal`.

    The diffusion is the viscosity times the step's length.
    """
    count = len(diffusion)
    elements = Elements(
        masses=diffusion.new_empty((LANES * count, LANES)),
        slopes=diffusion.new_empty((count, LANES)),
        stiffness=diffusion.new_empty(count),
        bulk=bulk,
    )
    _integrate(stencils, diffusion, elements, diagonal)
    return elements


@func
def _derivative(u: Static, slopes: Any, axis: Static) -> Any:
    """Return the mean derivative along an axis, of the velocities `u` at an element's corners."""
    total = zero_quad()
    for low, high in qd.static(_EDGES[axis]):
        total += (slopes[low] + slopes[high]) * (u[high] - u[low])
    return total


@func
def _twice_strain(gradient: Static, axis: Static) -> Any:
    """Return a row of ∇u + ∇uᵀ."""
    return gradient[axis] + qd.Vector(
        [gradient[0][axis], gradient[1][axis], gradient[2][axis], 0.0]
    )


@kernel
@simd
def multiply(stencils: Stencils, elements: Elements, field: Quads, slots: Quads) -> None:
    """Write to the `slots` the impulses that it takes to give the nodes a velocity `field`."""
    schedule(Cost.LIGHT)
    for cell in range(stencils.corners.shape[0]):
        if stencils.starts[cell + 1] > stencils.starts[cell]:
            corners = stencils.corners[cell]
            slopes = elements.slopes[cell]
            stiffness = elements.stiffness[cell]
            u = [field[corners[k]] for k in qd.static(range(LANES))]
            impulses = [zero_quad() for _ in qd.static(range(LANES))]

            gradient = [_derivative(u, slopes, axis) for axis in qd.static(range(3))]
            divergence = gradient[0][0] + gradient[1][1] + gradient[2][2]
            for axis in qd.static(range(3)):
                along = qd.Vector([1.0 * (k == axis) for k in qd.static(range(4))])
                stress = _twice_strain(gradient, axis) + elements.bulk * divergence * along
                for low, high in qd.static(_EDGES[axis]):
                    impulse = stiffness * (slopes[low] + slopes[high]) * stress
                    impulses[high] += impulse
                    impulses[low] = impulses[low] - impulse

            for mode in qd.static(range(len(_HOURGLASS))):
                amplitude = zero_quad()
                for low, high in qd.static(_EDGES[0]):
                    amplitude += _SIGNS[mode][low] * u[low] + _SIGNS[mode][high] * u[high]
                amplitude = stiffness * _HOURGLASS[mode][1] * amplitude
                for lane in qd.static(range(LANES)):
                    impulses[lane] += _SIGNS[mode][lane] * amplitude

            for lane in qd.static(range(LANES)):
                momentum = zero_quad()
                for other in qd.static(range(LANES)):
                    momentum += elements.masses[LANES * cell + lane][other] * u[other]
                slots[LANES * corners[lane] + lane] = momentum + impulses[lane]


@kernel
@simd
def _strain_rates(
    stencils: Stencils, elements: Elements, field: Quads, divergence: Floats, shear: Floats
) -> None:
    """Write the divergence and the shear rate of a field in each bin."""
    schedule(Cost.LIGHT)
    for cell in range(stencils.corners.shape[0]):
        if stencils.starts[cell + 1] > stencils.starts[cell]:
            corners = stencils.corners[cell]
            slopes = elements.slopes[cell]
            u = [field[corners[k]] for k in qd.static(range(LANES))]
            gradient = [_derivative(u, slopes, axis) for axis in qd.static(range(3))]
            squares = zero_quad()
            for axis in qd.static(range(3)):
                row = _twice_strain(gradient, axis)
                squares += row * row
            divergence[cell] = gradient[0][0] + gradient[1][1] + gradient[2][2]
            shear[cell] = qd.sqrt(0.5 * (squares[0] + squares[1] + squares[2]))


class StrainRates(NamedTuple):
    """How fast each element deforms."""

    divergence: Tensor  # (C,)
    shear: Tensor  # (C,) the strain rate's size, which in simple shear is the velocity's gradient


def strain_rates(stencils: Stencils, elements: Elements, field: Tensor) -> StrainRates:
    """Return the rates of a velocity `field`."""
    rates = StrainRates(field.new_zeros(len(field)), field.new_zeros(len(field)))
    _strain_rates(stencils, elements, field, *rates)
    return rates

"""A liquid whose absorption and scattering change from place to place, held in a dense grid."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import lattice
from volfluid.core.neighbours.interpolation import interpolate
from volfluid.core.pytorch.transfer import placeholder_tensor, upload
from volfluid.core.runtime import Floats, Vec, func, qd, vec
from volfluid.renderers.media.dense_grid import DenseGrid, grid_span, grid_vec, no_grid
from volfluid.renderers.media.homogeneous import FreeFlight
from volfluid.renderers.media.medium import Medium
from volfluid.renderers.media.turbidity import SHORTEST_DECAY_LENGTH
from volfluid.renderers.shapes.hit import Ray
from volfluid.renderers.textures.images import soften

# The grid's layers.
_ABSORPTION = 0
_SCATTERING = 1

ALBEDO_STEPS = 33  # entries of `Mixture.albedos`
_OPAQUE_DEPTH = 12.0  # an optical depth that passes less than 1e-5
_SMOOTHING_PASSES = 2  # with fewer, single particles show
_MEAN_WEIGHT = 1e-4  # of the whole liquid's mean, which fills the nodes that no particle is near


@dataclass
class Mixture:
    """The liquid's coefficients. For a liquid of one material, the grid is `no_grid`."""

    grid: DenseGrid  # a layer of absorption, and one of scattering
    albedos: Floats  # the `kubelka_munk.albedo_table`, over the albedo of the liquid's turbidity

    @property
    def varies(self) -> bool:
        """`is_mixed`, outside of kernels."""
        return self.grid.nx > 2


def no_mixture(device: torch.device) -> Mixture:
    return Mixture(no_grid(device), placeholder_tensor((ALBEDO_STEPS,), device))


def shares_at_nodes(grid: DenseGrid, positions: Tensor, shares: Tensor) -> Tensor:
    """Interpolate the particles' (N, K) `shares` to (nodes, K), and on past the surface."""
    counts = grid.nx, grid.ny, grid.nz
    device = positions.device
    nodes = lattice(counts, device).float() / grid.scale + upload(grid.corner, device)

    columns = []
    for group in shares.split(3, 1):  # `interpolate` takes three values at a time
        width = group.shape[1]
        values, is_far = interpolate(
            positions, torch.nn.functional.pad(group, (0, 3 - width)), nodes
        )
        columns.append(values[:, :width])

    # The last column is a weight, so that empty nodes do not dilute their neighbours.
    weighted = torch.cat([*columns, torch.ones_like(nodes[:, :1])], 1) * ~is_far[:, None]
    for _ in range(_SMOOTHING_PASSES):
        weighted = soften_grid(weighted.view(*counts, -1)).view(len(nodes), -1)
    return (weighted[:, :-1] + _MEAN_WEIGHT * shares.mean(0)) / (weighted[:, -1:] + _MEAN_WEIGHT)


def soften_grid(values: Tensor) -> Tensor:
    """Blur (X, Y, Z, channels) by [1, 2, 1] / 4 along each of the three axes."""
    along_y_and_z = soften(values)
    return soften(along_y_and_z.view(len(values), 1, -1)).view(values.shape)


def with_coefficients(
    grid: DenseGrid, absorption: Tensor, scattering: Tensor, anisotropy: float
) -> DenseGrid:
    """Return `grid` with these (nodes, 3) coefficients, thinned to `SHORTEST_DECAY_LENGTH`."""
    transport = absorption + scattering * (1 - anisotropy)
    decay = (3 * absorption * transport).sqrt().minimum(transport).amin(1, keepdim=True)
    scatters = scattering.sum(1, keepdim=True) > 0
    thinning = torch.where(scatters, (decay * SHORTEST_DECAY_LENGTH).clamp_min(1), 1.0)
    return replace(grid, values=(torch.stack([absorption, scattering]) / thinning).view(-1))


@func
def is_mixed(mixture: Mixture) -> int:
    return int(mixture.grid.nx > 2)  # `no_grid` has two nodes along each axis


@func
def absorption_at(mixture: Mixture, point: Vec) -> Vec:
    return grid_vec(mixture.grid, _ABSORPTION, point)


@func
def scattering_at(mixture: Mixture, point: Vec) -> Vec:
    return grid_vec(mixture.grid, _SCATTERING, point)


@func
def local_medium(mixture: Mixture, medium: Medium, point: Vec) -> Medium:
    """Return `medium` with the coefficients at a point."""
    scattering = scattering_at(mixture, point)
    extinction = absorption_at(mixture, point) + scattering
    return Medium(medium.ior, extinction, scattering, medium.anisotropy)


@func
def _share_of_step(first_rate: float, last_rate: float, step: float, optical_depth: float) -> float:
    """Return the share of a `step` over which a linearly changing rate adds up to that depth."""
    discriminant = first_rate * first_rate + 2.0 * (last_rate - first_rate) * optical_depth / step
    rate_there = qd.sqrt(qd.max(discriminant, 0.0))
    return float(2.0 * optical_depth / ((first_rate + rate_there) * step + 1e-20))


@func
def mixture_flight(
    mixture: Mixture, medium: Medium, ray: Ray, limit: float, channel: Vec, optical_depth: float
) -> FreeFlight:
    """Return the flight over which the scattering, weighted by `channel`, adds up to that depth.

    The ray is marched a cell at a time, up to `limit`. The coefficients are linear between its
    samples, so a flight is as likely one way as the other.
    """
    _enter, leave = grid_span(mixture.grid, ray.origin, ray.direction)
    end = qd.min(limit, leave)

    flight_distance = FAR
    extinction_depth = vec(0.0)
    scattering_depth = vec(0.0)
    before = medium
    t = 0.0
    step = 0.0  # the first turn only samples the origin, so that the grid is read in one place
    while True:
        after = local_medium(mixture, medium, ray.origin + (t + step) * ray.direction)
        first_rate = before.scattering.dot(channel)
        last_rate = after.scattering.dot(channel)
        remaining = optical_depth - scattering_depth.dot(channel)
        share = 1.0
        if 0.5 * (first_rate + last_rate) * step > remaining:
            share = _share_of_step(first_rate, last_rate, step, remaining)
            flight_distance = t + share * step

        after.extinction = qd.math.mix(before.extinction, after.extinction, share)
        after.scattering = qd.math.mix(before.scattering, after.scattering, share)
        extinction_depth += 0.5 * share * step * (before.extinction + after.extinction)
        scattering_depth += 0.5 * share * step * (before.scattering + after.scattering)
        t += share * step
        before = after

        step = qd.min(1.0 / mixture.grid.scale, end - t)
        is_opaque = optical_depth == FAR and extinction_depth.min() > _OPAQUE_DEPTH
        if flight_distance < FAR or step < 1e-4 or is_opaque:
            break

    mean = before
    if t > 1e-6:
        mean = Medium(medium.ior, extinction_depth / t, scattering_depth / t, medium.anisotropy)
    return FreeFlight(flight_distance, mean, before.scattering)


@func
def mean_medium(mixture: Mixture, medium: Medium, ray: Ray, distance: float) -> Medium:
    """Return the homogeneous medium that has the mixture's transmittance over a `distance`."""
    flight = mixture_flight(mixture, medium, ray, distance, vec(0.0), FAR)
    return flight.medium

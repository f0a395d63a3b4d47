"""Free flights in each medium, against the Beer-Lambert law."""

import math

import pytest
import torch

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Floats, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.media.dense_grid import DenseGrid
from volfluid.renderers.media.density import density_flight
from volfluid.renderers.media.homogeneous import free_flight_weight, homogeneous_flight
from volfluid.renderers.media.medium import Medium
from volfluid.renderers.media.mixture import Mixture, mixture_flight
from volfluid.renderers.samplers.independent import RandomStream
from volfluid.renderers.samplers.sampler import pixel_sampler
from volfluid.renderers.shapes.hit import LIQUID, Ray

pytestmark = pytest.mark.kernels

EXTINCTION = 0.2, 0.3, 0.5
SCATTERING = 0.1, 0.25, 0.2
LENGTH = 4  # of the grids, along x
RAMP = torch.linspace(0, 1, LENGTH + 1)[:, None, None].expand(-1, 2, 2)


def ramp_grid(values):
    return DenseGrid(values.contiguous().view(-1), (0.0, -0.5, -0.5), 1.0, LENGTH + 1, 2, 2)


@kernel
def _through_slab(passed: Vectors, scattered: Vectors) -> None:
    """Write each path's weight, where it passes LENGTH or where it scatters before."""
    schedule(Cost.LIGHT)
    for i in range(passed.shape[0]):
        medium = Medium(1.0, vec(EXTINCTION), vec(SCATTERING), 0.0)
        channel = vec(i % 3 == 0, i % 3 == 1, i % 3 == 2)
        flight = homogeneous_flight(medium, channel, -qd.log((i + 0.5) / passed.shape[0]))
        scatters = flight.distance < LENGTH
        at_end = qd.select(scatters, flight.scattering_at_end, 1.0)
        weight, _ = free_flight_weight(medium, vec(1 / 3), qd.min(flight.distance, LENGTH), at_end)
        passed[i] = qd.select(scatters, 0.0, weight)
        scattered[i] = qd.select(scatters, weight, 0.0)


@kernel
def _through_density(grid: DenseGrid, passed: Vectors, scattered: Vectors) -> None:
    schedule(Cost.LIGHT)
    for i in range(passed.shape[0]):
        medium = Medium(1.0, vec(EXTINCTION), vec(SCATTERING), 0.0)
        random = RandomStream(pixel_sampler(0, i, 0).key)
        ray = Ray(vec(-1.0, 0.0, 0.0), vec(1.0, 0.0, 0.0), LIQUID)
        distance, weight = density_flight(grid, medium, ray, FAR, random)
        passed[i] = qd.select(distance < FAR, 0.0, weight)
        scattered[i] = qd.select(distance < FAR, weight, 0.0)


@kernel
def _mixture_distances(mixture: Mixture, depths: Floats, out: Floats) -> None:
    schedule(Cost.LIGHT)
    for i in range(out.shape[0]):
        medium = Medium(1.0, vec(0.0), vec(0.0), 0.0)
        ray = Ray(vec(0.0), vec(1.0, 0.0, 0.0), LIQUID)
        out[i] = mixture_flight(mixture, medium, ray, FAR, vec(0.0, 1.0, 0.0), depths[i]).distance


def assert_beer_lambert(weights, column, tolerance):
    """What does not pass is scattered or absorbed, in proportion to the two coefficients."""
    passed, scattered = weights.mean(1)
    expected = (-column * torch.tensor(EXTINCTION)).exp()
    albedo = torch.tensor(SCATTERING) / torch.tensor(EXTINCTION)
    assert passed.tolist() == pytest.approx(expected.tolist(), abs=tolerance)
    assert scattered.tolist() == pytest.approx((albedo * (1 - expected)).tolist(), abs=tolerance)


def test_flights_by_one_channel_give_every_channel_its_transmittance():
    weights = torch.empty(2, 30_000, 3)
    _through_slab(*weights)
    assert_beer_lambert(weights, LENGTH, 2e-4)  # a midpoint rule over one jump, in 10,000 steps


def test_delta_tracking_gives_the_transmittance_of_a_ramp():
    weights = torch.empty(2, 200_000, 3)
    _through_density(ramp_grid(RAMP), *weights)
    assert_beer_lambert(weights, LENGTH / 2, 0.005)  # four standard errors


def test_a_flight_in_a_mixture_inverts_the_optical_depth_of_a_ramp():
    scattering = RAMP[..., None] * torch.tensor(SCATTERING)
    mixture = Mixture(ramp_grid(torch.stack([0 * scattering, scattering])), torch.zeros(1))
    depths = torch.tensor([0.01, 0.1, 0.45, 0.55])
    distances = torch.empty_like(depths)
    _mixture_distances(mixture, depths, distances)

    # τ = σ x² / (2 LENGTH), which is 0.5 at the far side.
    expected = [math.sqrt(2 * LENGTH * depth / SCATTERING[1]) for depth in depths[:3]]
    assert distances.tolist() == pytest.approx([*expected, FAR], rel=1e-4)

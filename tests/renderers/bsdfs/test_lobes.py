"""Each kind of BSDF on its own: against Fresnel and Snell, and its sampling against its values."""

import math

import numpy as np
import pytest
import torch

from volfluid.core.runtime import Cost, Floats, Vec, Vectors, func, kernel, schedule, vec
from volfluid.renderers.bsdfs.bsdf import BSDF, reflected_weight
from volfluid.renderers.bsdfs.dispatch import KINDS, evaluate_bsdf, kind_index, sample_bsdf
from volfluid.renderers.features import Features

pytestmark = pytest.mark.kernels

EVERY_KIND = Features.SPECULAR_SOLIDS
COLOR = 0.9, 0.5, 0.2
REFLECTING = [name for name, kind in KINDS.items() if kind.has_reflection]


@func
def _facing_up(kind: int, alpha: float, eta: float) -> BSDF:
    return BSDF(kind=kind, normal=vec(0.0, 0.0, 1.0), color=vec(COLOR), alpha=alpha, eta=eta)


@kernel
def _sample(
    kind: int,
    alpha: float,
    eta: float,
    direction: Vec,
    numbers: Floats,
    reflected: Vectors,
    weights: Vectors,
    transmitted: Vectors,
) -> None:
    schedule(Cost.LIGHT)
    for i in range(weights.shape[0]):
        bsdf = _facing_up(kind, alpha, eta)
        lobes = sample_bsdf(EVERY_KIND, bsdf, direction, numbers[2 * i], numbers[2 * i + 1])
        reflected[i] = lobes.reflected
        weights[i] = reflected_weight(lobes)
        transmitted[i] = lobes.transmitted


@kernel
def _evaluate(
    kind: int, alpha: float, eta: float, direction: Vec, toward: Vectors, out: Vectors
) -> None:
    schedule(Cost.LIGHT)
    for i in range(out.shape[0]):
        out[i] = evaluate_bsdf(EVERY_KIND, _facing_up(kind, alpha, eta), direction, toward[i], 0.0)


def arriving_at(degrees):
    return math.sin(math.radians(degrees)), 0.0, -math.cos(math.radians(degrees))


def unit_square(side):
    steps = (torch.arange(side) + 0.5) / side
    return torch.cartesian_prod(steps, steps)


def sample(material, alpha, eta, degrees, side=1):
    out = torch.empty(3, side * side, 3)
    numbers = unit_square(side).reshape(-1)
    _sample(kind_index(material), alpha, eta, arriving_at(degrees), numbers, *out)
    return out


@pytest.mark.parametrize("material", ["glass", "plastic"])
def test_a_smooth_dielectric_follows_fresnel_and_snell(material):
    ior = 1.5
    _, head_on, _ = sample(material, 0.0, 1 / ior, 0)
    assert head_on[0].tolist() == pytest.approx([((ior - 1) / (ior + 1)) ** 2] * 3, rel=1e-5)

    # At Brewster's angle only one polarisation is reflected, at a right angle to the refracted ray.
    brewster = math.atan(ior)
    reflected, weight, transmitted = sample(material, 0.0, 1 / ior, math.degrees(brewster))[:, 0]
    assert weight.tolist() == pytest.approx([math.cos(2 * brewster) ** 2 / 2] * 3, rel=1e-5)
    assert float(reflected @ transmitted) == pytest.approx(0, abs=1e-6)
    assert float(transmitted[0]) == pytest.approx(math.sin(brewster) / ior, rel=1e-5)


def test_glass_reflects_everything_beyond_the_critical_angle():
    critical = math.degrees(math.asin(1 / 1.5))
    assert sample("glass", 0.0, 1.5, critical + 0.1)[1].min() == 1
    assert sample("glass", 0.0, 1.5, critical - 1)[1].max() < 0.5


def test_a_metal_has_its_colour_head_on_and_is_white_at_a_graze():
    assert sample("metal", 0.0, 1.0, 0)[1, 0].tolist() == pytest.approx(COLOR)
    assert sample("metal", 0.0, 1.0, 89.9)[1].min() > 0.99


@pytest.mark.parametrize("material", REFLECTING)
@pytest.mark.parametrize("degrees", [0, 50])
@pytest.mark.parametrize("alpha", [0.05, 0.3, 0.8])
def test_a_rough_surface_is_sampled_as_it_is_evaluated(material, degrees, alpha):
    """Integrate 1 and the direction over the lobe, by its samples and by its values."""
    eta = 1 / 1.5
    reflected, weights, _ = sample(material, alpha, eta, degrees, side=300)

    height, turns = unit_square(1000).unbind(1)  # of equal areas on the hemisphere
    ring = (1 - height**2).sqrt()
    azimuth = 2 * math.pi * turns
    toward = torch.stack([ring * azimuth.cos(), ring * azimuth.sin(), height], 1)
    values = torch.empty_like(toward)
    _evaluate(kind_index(material), alpha, eta, arriving_at(degrees), toward, values)

    def moments(directions, amounts):
        with_one = torch.nn.functional.pad(directions, (1, 0), value=1.0)
        return (with_one.double().T @ amounts.double() / len(amounts)).numpy()

    by_samples = moments(reflected, weights)
    by_values = 2 * math.pi * moments(toward, values)
    # What is left is the error of the two sums.
    assert (np.abs(by_values - by_samples) < 0.005 * by_samples[0]).all()

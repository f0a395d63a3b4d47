"""The liquid as whitewater sees it, against sums over all pairs."""

import math

import pytest
import torch

from volfluid.core.maths.tensors import lattice, smoothstep
from volfluid.solvers.whitewater import spawning
from volfluid.solvers.whitewater.liquid_field import LiquidField

FULL_WEIGHT = 32 * math.pi / 105 * 8


def boiling_ball(radius):
    """Return the positions and velocities of a jittered ball that swells, with much noise."""
    generator = torch.Generator().manual_seed(0)
    points = lattice([2 * radius] * 3) - radius + 0.5
    points = points[points.norm(dim=1) < radius]
    points = points + 0.5 * torch.rand(points.shape, generator=generator)
    return points, 3 * points / radius + 0.5 * torch.randn(points.shape, generator=generator)


@pytest.mark.kernels
def test_the_field_and_the_potentials():
    field = LiquidField(*boiling_ball(5))
    rows = torch.arange(len(field))
    points, _ = field.motion_of(rows)
    x, v = (values.double() for values in field.motion_of(rows))
    offsets = x[None] - x[:, None]
    distances = offsets.norm(dim=2)

    t = (1 - distances**2 / 4).clamp_min(0)
    slopes = (t[..., None] * offsets).sum(1) / FULL_WEIGHT
    expected = [t.square().sum(1) / FULL_WEIGHT, slopes, t**2 @ v / t.square().sum(1, keepdim=True)]

    weights = (1 - distances / 2).clamp_min(0)
    relative = v[None] - v[:, None]
    closing = relative.norm(dim=2) - (relative * offsets).sum(2) / distances.clamp_min(1e-3)
    steepness = slopes.norm(dim=1)
    exposure = smoothstep(steepness, 0.03, 0.25)
    expected.append((weights * closing).sum(1) * (0.5 + 0.5 * exposure))

    normals = -slopes / steepness[:, None]
    counts = ((offsets * normals[:, None]).sum(2) < 0) & (steepness**2 > 0.04)
    curvatures = (counts * weights * (1 - normals @ normals.T)).sum(1)
    expected.append(curvatures * exposure * ((v * normals).sum(1) > 0.6 * v.norm(dim=1)))
    assert expected[-1].max() > 0.1

    for ours, exact in zip([*field.sample(points), *field.potentials(rows)], expected, strict=True):
        torch.testing.assert_close(ours.double(), exact, rtol=1e-4, atol=1e-4)  # sums in float32


def test_a_sample_of_the_liquid_spawns_as_much_as_all_of_it(monkeypatch):
    field = LiquidField(*boiling_ball(16))
    everyone = spawning._choose_parents(field, duration=1.0, room=10**6, first_id=0)
    monkeypatch.setattr(spawning, "_MOST_PARENTS", 2500)
    sampled = spawning._choose_parents(field, duration=1.0, room=10**6, first_id=0)

    # The rates vary about as much as their mean, so 2,500 of them give it to 2 %.
    assert len(sampled.unique()) <= 2500 < len(everyone.unique())
    assert len(sampled) == pytest.approx(len(everyone), rel=0.06)

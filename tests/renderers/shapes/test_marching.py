"""The marcher's slabs and its skipping of leaves, against plain fine steps."""

import numpy as np
import pytest
import torch
from torch.nn.functional import grid_sample, interpolate, normalize, pad

import volfluid as vf
from volfluid.core.runtime import Floats, Vectors, kernel
from volfluid.renderers.features import Features
from volfluid.renderers.shapes.surface import LiquidSurface, intersect_surface, marched_surface
from volfluid.volume.volume import grid_of

_SIZE, _FINE = 24, 0.01


@kernel
def _cast(liquid: LiquidSurface, side: int, starts: Vectors, ways: Vectors, out: Floats) -> None:
    for i in range(out.shape[0]):
        out[i], _normal = intersect_surface(
            liquid, Features.MARCHED, starts[i], ways[i], 1e30, side
        )


@pytest.mark.kernels
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("bumps", [3, 12])  # gentle waves, and sheets a voxel or two thick
def test_a_ray_finds_the_first_crossing_from_its_side(bumps, side):
    random = torch.Generator().manual_seed(bumps)
    coarse = torch.rand((1, 1, bumps, bumps, bumps), generator=random)
    field = pad(interpolate(coarse, (_SIZE - 2,) * 3, mode="trilinear"), (1,) * 6)
    liquid = marched_surface(
        grid_of(vf.Volume.from_dense(field[0, 0], 1.0)), 1.0, np.zeros(3), 0.05
    )
    starts = _SIZE * torch.rand((400, 3), generator=random)
    ways = normalize(torch.randn((400, 3), generator=random))
    _cast(liquid, side, starts, ways, found := torch.empty(400))

    steps = torch.arange(0, 2 * _SIZE, _FINE)
    points = (starts[:, None] + steps[:, None] * ways[:, None]) * (2 / (_SIZE - 1)) - 1
    inside = grid_sample(field, points.flip(2)[None, None], align_corners=True)[0, 0, 0] > 0.5
    crosses = inside.int().diff() == side
    expected = torch.where(crosses.any(1), steps[crosses.int().argmax(1)] + _FINE / 2, 1e30)
    assert crosses.any(1).sum() > 60
    # The marcher errs by 0.002 voxels across the surface, and a grazing ray by far more along it.
    apart = (found - expected).abs()
    assert apart.max() < 0.06
    assert apart.quantile(0.95) < _FINE


@pytest.mark.kernels
@pytest.mark.parametrize("radius", [1.0, 1.3])
def test_the_default_step_misses_none_of_a_drops_outline(radius):
    """It is the size of a lone particle. Rays near its outline cross it in less than a step."""
    random = torch.Generator().manual_seed(0)
    middle = _SIZE / 2 + torch.tensor([0.3, 0.2, -0.4])
    voxels = torch.cartesian_prod(*[torch.arange(float(_SIZE))] * 3)
    field = 0.5 ** ((voxels - middle).norm(dim=1) / radius).square().view([_SIZE] * 3)
    step = vf.load_scene(None, {}).render.step
    liquid = marched_surface(grid_of(vf.Volume.from_dense(field, 1.0)), 1.0, np.zeros(3), step)

    ways = normalize(torch.randn((2000, 3), generator=random))
    aside = normalize(torch.linalg.cross(ways, torch.randn((2000, 3), generator=random)))
    starts = middle + radius * torch.rand((2000, 1), generator=random).sqrt() * aside - 5 * ways
    _cast(liquid, 1, starts, ways, found := torch.empty(2000))

    steps = torch.arange(0, 10, _FINE)
    points = (starts[:, None] + steps[:, None] * ways[:, None]) * (2 / (_SIZE - 1)) - 1
    fills = grid_sample(field[None, None], points.flip(2)[None, None], align_corners=True)[0, 0, 0]
    # The fill along a ray is a cubic within each cell, and on a drop it peaks there only rarely.
    assert int((found < 10).sum()) == pytest.approx(int((fills.amax(1) > 0.5).sum()), rel=0.003)


@pytest.mark.kernels
@pytest.mark.parametrize("excess", [1e-12, -1e-12])
def test_a_flat_surface_all_but_on_a_plane_of_voxels_has_no_holes(excess):
    """Its value there is lost to rounding in a difference. The plane lies between two leaves."""
    heights = torch.arange(float(_SIZE))[:, None].expand([_SIZE] * 3)
    field = (heights - 12).clamp(-1, 1) + excess
    volume = vf.Volume.from_dense(field, 1.0, level=0.0)
    liquid = marched_surface(grid_of(volume), 1.0, np.zeros(3), 0.75)

    starts = torch.cartesian_prod(torch.linspace(6, 18, 9), torch.tensor([6.0]), torch.ones(1) * 9)
    ways = torch.tensor([0.0, 1.0, 0.0]).repeat(len(starts), 1)
    _cast(liquid, 1, starts, ways, found := torch.empty(len(starts)))
    assert found.tolist() == pytest.approx([6.0] * len(starts), abs=0.01)

"""The noise of rough surfaces, and the filter that takes it out of the Whitted integrator's."""

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import ball, block, studio
from volfluid.renderers.integrators.whitted.grain import Grain

WIDTH = 24
RAYS = 32
LEAF = {"material": "plastic", "roughness": 0.3, "color": [0.03, 0.14, 0.04]}
SLAB = {"box": {"min": [-2, -1, -2], "max": [2, 0, 2]}}


def smoothed(samples, is_rough):
    """Return the means of (H, W, 1 + RAYS) grey samples, before and after the filter."""
    rays = samples.float().view(-1, 1 + RAYS, 1).expand(-1, -1, 3)
    color = rays.mean(1)
    before = color[:, 0].clone()
    pixels = is_rough.view(-1).nonzero()[:, 0]

    grain = Grain(color, WIDTH)
    grain.measure(pixels, rays[pixels, 1:].reshape(-1, 3))
    grain.remove(pixels)
    return before.view(-1, WIDTH), color[:, 0].view(-1, WIDTH)


@pytest.mark.kernels
def test_noise_goes_while_an_edge_the_smooth_pixels_and_the_total_stay():
    truth = torch.ones(20, WIDTH)
    truth[:, 12:] = 2
    is_rough = torch.ones(20, WIDTH, dtype=torch.bool)
    is_rough[:3] = False
    noise = torch.randn((20, WIDTH, 1 + RAYS), generator=torch.Generator().manual_seed(0))
    before, after = smoothed(truth[..., None] + 0.3 * noise, is_rough)

    assert torch.equal(after[:3], before[:3])
    assert float(after.sum()) == pytest.approx(float(before.sum()), rel=1e-5)
    # One plain pass would leave 0.375 of the noise. Pixels that differ most are blended least.
    assert (after - truth)[3:].std() < 0.6 * (before - truth)[3:].std()
    assert float((after[3:, 12] - after[3:, 11]).mean()) == pytest.approx(1, abs=0.03)


@pytest.mark.kernels
@pytest.mark.parametrize("ray", [0, 7], ids=["centre", "further"])
def test_one_lucky_ray_leaves_no_sparkle(ray):
    samples = 1 + 0.01 * torch.rand(
        (9, WIDTH, 1 + RAYS), generator=torch.Generator().manual_seed(0)
    )
    samples[4, 9, ray] = 100
    before, after = smoothed(samples, torch.ones(9, WIDTH, dtype=torch.bool))
    # It stands out by one standard error, so each of two passes leaves it about 0.4 of its excess.
    assert after.max() - 1 < 0.25 * (before.max() - 1)


def relative_noise(liquid, method, look_at, sun):
    """Return the RMS noise of a sunlit leaf, from two pictures that differ only by their facets."""
    pictures = []
    for seed in (0, 1):
        scene = studio(
            [1e-5 * seed, 2, 2],  # `raymarch` seeds the facets by a pixel's direction
            look_at,
            2,
            solid=[SLAB | LEAF],
            environment={"sky": [0.1] * 3, "floor": "none", "sun": {"direction": sun}},
            render={"seed": seed, "noise": 0, "samples": 32},
        )
        frame = vf.Frame(vf.Particles(liquid, spacing=0.02), scene)
        pictures.append(vf.render(frame, method, size=(24, 24)).color.mean(2))
    first, second = pictures
    return float((first - second).std() / np.sqrt(2) / first.mean())


def test_a_drop_casts_little_grain_on_rough_plastic():
    drop = ball(5, 0.02) + np.array([0, 0.07, 0])
    noise = relative_noise(drop, "raymarch", [0, 0, 0.2], sun=[1, 1, -1])
    assert noise < 0.012  # half of what the 33 rays of each pixel have by themselves


def test_the_highlight_of_rough_plastic_under_water_has_no_sparkles_in_the_reference():
    pool = block(40, 4, 40, spacing=0.02) - [0.4, 0, 0.4]
    noise = relative_noise(pool, "pathtrace", [0, 0, 0], sun=[0, 1, -0.8])
    # A fifth of the 32 paths reflect, for a noise of up to 1 / √6.4. By Fresnel's 0.4 % it is 1.6.
    assert noise < 0.4

"""Liquids that mix, in each method."""

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import ball, block, studio

RED, SIZE = {"absorption": [0, 30, 30]}, (48, 48)
SLAB = block(24, 24, 10, spacing=0.005) - [0.06, 0.06, 0.025]


def mixed(points, shares, materials, **keys):
    phases = [{"keep": {"phase": index}, "material": one} for index, one in enumerate(materials)]
    scene = studio([0, 0, 1], fov=6, input__phase=phases, **keys)
    named = {f"share_{index}": np.float32(one) for index, one in enumerate(shares)}
    return vf.Frame(vf.Particles(points, spacing=0.005, attributes=named), scene)


@pytest.mark.parametrize("method", ["raymarch", "pathtrace", "screen"])
def test_dye_absorbs_by_its_column(method):
    # T = exp(-∫ σ ds). On the right, 0.4 of the slab's 5 cm is dyed; red shows what else is lost.
    dyed = (SLAB[:, 0] > 0) & (np.abs(SLAB[:, 2]) < 0.01)
    frame = mixed(SLAB, [dyed], [RED], material__ior=1.0, render__samples=8)
    color = vf.render(frame, method, size=SIZE).color[20:28]
    left, right = color[:, 8:16].mean((0, 1)), color[:, 32:40].mean((0, 1))
    assert float(left[1] / left[0]) == pytest.approx(1, abs=0.01)
    assert float(right[1] / right[0]) == pytest.approx(np.exp(-30 * 0.02), rel=0.03)


@pytest.mark.parametrize("method", ["raymarch", "pathtrace"])
def test_an_even_mixture_looks_like_the_liquid_of_its_mean(method):
    points = ball(8, 0.005)
    parts = [
        {"absorption": [40, 120, 300], "scattering": [0] * 3},
        {"absorption": [0] * 3, "scattering": [4000] * 3},
    ]
    mixture = mixed(points, np.full((2, len(points)), 0.5), parts, render__samples=48)
    mean = {"material__absorption": [20, 60, 150], "material__scattering": [2000] * 3}
    scene = studio([0, 0, 1], fov=6, render__samples=48, **mean)
    plain = vf.Frame(vf.Particles(points, spacing=0.005), scene)
    ours, known = (
        vf.render(one, method, size=SIZE).color[16:32, 16:32] for one in (mixture, plain)
    )
    torch.testing.assert_close(ours.mean((0, 1)), known.mean((0, 1)), rtol=0.08, atol=0)


def test_milk_under_coffee_is_as_the_path_tracer_has_it():
    milky, coffee = SLAB[:, 2] < 0.02 - 0.1 * (SLAB[:, 0] + 0.06), {"absorption": [20, 50, 100]}
    frame = mixed(SLAB, [milky, ~milky], ["milk", coffee], render__samples=32)
    ours, known = (
        vf.render(frame, method, size=SIZE).color[8:40, 8:40].reshape(32, 2, 16, 3).mean((0, 2))
        for method in ("raymarch", "pathtrace")
    )
    assert known[0, 0] > 1.15 * known[1, 0]
    torch.testing.assert_close(ours, known, rtol=0.2, atol=0.01)  # two fluxes for all directions


@pytest.mark.parametrize("method", ["mesh-raster", "mesh-trace", "scatter", "particles", "surface"])
def test_every_other_method_shows_the_materials(method, egl):
    blue = {"absorption": [30, 30, 0]}
    frame = mixed(SLAB, [SLAB[:, 0] > 0, SLAB[:, 0] < 0], [RED, blue])
    color = vf.render(frame, method, size=SIZE).color[20:28]
    left, right = color[:, 8:16].mean((0, 1)), color[:, 32:40].mean((0, 1))
    assert min(left[2] / left[0], right[0] / right[2]) > 2

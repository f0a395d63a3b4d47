"""A photographed sky's lamps: their energy, their shadows and the exposure."""

import math

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import studio, volume_of
from volfluid.formats.images import write_exr
from volfluid.renderers.lights import sky_maps

NOTHING = vf.Particles([], spacing=0.02)
FLOOR = {"height": 0, "colors": [[0.01] * 3], "contrast": 0}  # too dark to light anything


def sky_with(height, *discs, ambient=0.2):
    """Return a sky with discs of (direction, angular radius, irradiance), and their true ways."""
    polar, turn = np.linspace(0, np.pi, height)[:, None], (np.arange(2 * height) + 0.5) / height
    ring = np.sin(polar)
    ways = np.stack(
        np.broadcast_arrays(
            ring * np.sin(np.pi * turn), np.cos(polar), -ring * np.cos(np.pi * turn)
        ),
        2,
    )
    sky, areas = (
        np.full((height, 2 * height), float(ambient)),
        sky_maps.solid_angles(height, 2 * height),
    )
    for way, radius, irradiance in discs:
        inside = ways @ way / np.linalg.norm(way) > math.cos(radius)
        sky += inside * irradiance / (inside * areas).sum()
    return np.repeat(sky[..., None], 3, 2).astype(np.float32), ways, areas


def saved(folder, sky):
    write_exr(folder / "sky.exr", dict(zip("RGB", sky.transpose(2, 0, 1), strict=True)), {})
    return str(folder / "sky.exr")


def floor_light(scene, method, liquid=NOTHING, size=(65, 65)):
    """Return the irradiance in each pixel."""
    color = vf.render(vf.Frame(liquid, scene), method, size=size).color
    return color.mean(2) * math.pi / FLOOR["colors"][0][0]


@pytest.mark.parametrize("method", ["raymarch", "screen", "scatter", "particles", "pathtrace"])
def test_an_open_floor_gets_all_of_a_skys_light(tmp_path, method):
    # E = Σ L cos θ Ω over the texels. The tolerance is for the ambient part's quadrature.
    discs = ([1, 2, 0], 0.02, 3.0), ([-1, 0.5, 1], 0.3, 2.0), ([0, -1, 1], 0.1, 5.0)
    sky, ways, areas = sky_with(128, *discs)
    expected = (sky[..., 0] * ways[..., 1].clip(0) * areas).sum()
    around = {"sky": saved(tmp_path, sky), "floor": FLOOR}
    scene = studio([0, 1, 0.1], environment=around, render={"samples": 32, "noise": 0})
    assert floor_light(scene, method, size=(16, 16)).mean() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("height", [256, 1100])
@pytest.mark.parametrize("way", [[1, 1, 0], [0, 1, 0], [0, 0, -1]])
def test_widening_a_small_lamp_keeps_its_light_and_leaves_a_large_one_sharp(height, way):
    sky, ways, areas = sky_with(height, (way, 0.012, 5.0), ([-1, 0.3, 0], 0.25, 5.0))
    change = sky_maps.widening(sky_maps.excess_over(sky, sky_maps.ceiling_of(sky)))[..., 0]
    assert (change * areas).sum() == pytest.approx(0, abs=1e-3)
    assert (sky[..., 0] + change).max() < sky.max() / 4
    assert not change[ways @ [-1, 0.3, 0] > 0.9].any()


def test_a_sky_without_bright_spots_has_no_lamps():
    half = sky_with(64, ([0, 1, 0], math.pi / 2, 6.0), ambient=0.0)[0]
    assert sky_maps.ceiling_of(half) == sky_maps.ceiling_of(0 * half) == math.inf


@pytest.mark.parametrize("method", ["raymarch", "pathtrace"])
@pytest.mark.parametrize("blocker", ["solid", "ink"])
@pytest.mark.parametrize("radius", [0.01, 0.12])
def test_a_shadow_is_as_soft_as_its_lamp_is_large(tmp_path, method, blocker, radius):
    # Under a straight edge at a height h, a disc of angular radius r is uncovered by the share
    # (acos(-s) + s √(1 - s²)) / π, where s = x / (h r). It is a quarter at s = -0.404.
    around = {"sky": saved(tmp_path, sky_with(512, ([0, 1, 0], radius, 1.0), ambient=0)[0])}
    keys, liquid = {"environment": around | {"floor": FLOOR}, "fluid__spacing": 0.02}, NOTHING
    if blocker == "solid":
        keys["solid"] = [{"box": {"min": [-0.5, 0.98, -0.4], "max": [0, 1.02, 0.4]}}]
    else:
        keys["material"] = {"absorption": [1e4] * 3, "ior": 1.0}
        slab = lambda x, y, z: torch.maximum(  # noqa: E731
            (x + 0.25).abs() - 0.25, torch.maximum((y - 1).abs() - 0.02, z.abs() - 0.4)
        )
        liquid = volume_of(slab, [0.6, 1.1, 0.5], 0.02)
    fov = 2 * math.degrees(math.atan(0.2 / 0.5))
    scene = studio([0, 0.5, 0], fov=fov, render={"samples": 32, "noise": 0}, **keys)
    across, x = floor_light(scene, method, liquid)[24:41].mean(0), np.linspace(-0.197, 0.197, 65)
    assert (across[:4].mean(), across[-4:].mean()) == pytest.approx((0, 1), abs=0.03)
    quarter, three_quarters = np.interp([0.25, 0.75], np.maximum.accumulate(across.numpy()), x)
    # The maps' texels blur by about two pixels, and the edge is 4 % of its height thick.
    assert three_quarters - quarter == pytest.approx(0.808 * radius, abs=0.016)


def test_a_lamps_light_passes_water_as_the_suns_does(tmp_path):
    ball = volume_of(lambda x, y, z: (x * x + y * y + z * z).sqrt() - 0.2, [0.3] * 3, 0.02)
    way, floor = [0.5, 1, 0], FLOOR | {"height": -0.35}
    lamp = {"sky": saved(tmp_path, sky_with(1024, (way, 0.0044, 3.0), ambient=0)[0])}
    sun = {"sky": [0, 0, 0], "sun": {"direction": way, "intensity": 3.0}}
    a, b = (
        floor_light(
            studio([-0.2, -0.21, 0], [-0.2, -1, 0], 120, environment=one | {"floor": floor}),
            "raymarch",
            ball,
        )
        for one in (lamp, sun)
    )
    assert b.max() > 4 * b.min()  # the focus, and the shadow around it
    assert (a - b).abs().mean() < 0.03 * b.mean()


def test_auto_exposure_undoes_the_brightness_of_the_light(tmp_path):
    def shown(gain):
        around = {"sky": saved(tmp_path / str(gain), gain * sky_with(64, ([1, 1, 0], 0.1, 2.0))[0])}
        scene = studio([0, 1, 1], environment=around, render__exposure="auto")
        return vf.render(vf.Frame(NOTHING, scene), size=(16, 16))

    dim, bright = shown(1), shown(256)
    assert dim.exposure - bright.exposure == pytest.approx(8, abs=0.01)
    assert np.abs(dim.srgb().astype(int) - bright.srgb()).max() <= 1
    usual = vf.load_scene(None, {"render.exposure": "auto"})
    assert vf.render(vf.Frame(NOTHING, usual), size=(4, 4)).exposure == pytest.approx(0, abs=0.1)

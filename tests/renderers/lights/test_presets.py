"""The settings of `environment.preset`, and the skies that are computed for them."""

import numpy as np
import pytest

import volfluid as vf
from tests.shapes import SMALL, ball
from volfluid.renderers.lights import computed_skies as skies
from volfluid.renderers.lights.metering import exposure_stops
from volfluid.resolving import resolve


def picture(keys, method="raymarch", scale=1.0):
    camera = {"position": [0, 0.3 * scale, 1.5 * scale], "look_at": [0, 0.2 * scale, 0]}
    scene = vf.load_scene(None, {"camera": camera, "render.samples": 32} | keys)
    points = scale * (ball(5, 0.04) + np.array([0, 0.2, 0]))
    return vf.render(
        vf.Frame(vf.Particles(points, spacing=0.04 * scale), scene), method, size=(64, 96)
    )


def test_daylight_is_the_integral_of_scattered_sunlight():
    """L = ∫ p exp(-t s) exp(-(τ - t) m) m dt, over the optical depth t from the top."""
    sun, depth = np.array([0.6, 0.8, 0]), skies.RAYLEIGH + skies.HAZE
    t = (np.arange(2000)[:, None] + 0.5) / 2000 * depth
    for way in np.array([[0, 1, 0], [-0.6, 0.8, 0], [0, 0.05, 0.99875], [0.8, 0.6, 0]]):
        cosine, g, m, s = way @ sun, skies.HAZE_ANISOTROPY, skies.air_mass(way[1]), 1 / 0.8
        phase = skies.RAYLEIGH * 3 * (1 + cosine**2) / (16 * np.pi)
        phase += skies.HAZE * (1 - g**2) / (4 * np.pi * (1 + g**2 - 2 * g * cosine) ** 1.5)
        summed = (phase * m * np.exp(-t * s - (depth - t) * m)).mean(0)
        assert skies.scattered_once(way, sun) == pytest.approx(summed, rel=1e-4)


def test_the_sky_and_the_sun_add_up_to_the_light_above_them():
    """Air absorbs nothing here, so over a black floor only what it scatters upward is lost.

    That is half of what molecules scatter, and about a tenth of what haze does.
    """
    sky = skies.daylight_texels(skies.Daylight((0.6, 0.8, 0), (0, 0, 0)))
    up = skies.directions(*sky.shape[:2])[:, 0, 1].clip(0)
    diffuse = np.pi * np.average(sky.mean(1), 0, up * np.sqrt(1 - up**2))
    above = 4 * 0.8 * np.exp((skies.RAYLEIGH + skies.HAZE) / 0.8)
    lost = 1 - 1 / (1 + (0.5 * skies.RAYLEIGH + 0.1 * skies.HAZE) / 0.8)  # by two streams
    assert (diffuse + 4 * 0.8) / above == pytest.approx(1 - lost, abs=0.03)
    low = skies.sunlight(0.1)
    assert 0.5 > low[0] > low[1] > low[2]


@pytest.mark.parametrize("preset", ["studio", "outdoor"])
def test_a_preset_has_no_horizon_at_any_scale_and_in_any_method(preset):
    def largest_step(image):
        return np.abs(np.diff(image.srgb()[:, :4].mean((1, 2)))).max()

    keys = {"environment": {"preset": preset, "floor.contrast": 0}}
    image = picture(keys)
    assert largest_step(image) < 12 < 20 < largest_step(picture({"environment.floor.contrast": 0}))
    assert vf.image_metrics(picture(keys, scale=100), image).flip < 0.03
    for method in ("screen", "pathtrace"):
        beside = picture(keys, method).color[:, :4].mean(1)
        assert beside == pytest.approx(image.color[:, :4].mean(1), rel=0.2)  # 128 samples a row
    resolved = vf.Sequence("drop", overrides={"environment.preset": preset}).scene
    assert abs(exposure_stops("auto", resolve(resolved).environment)) < 0.3


def test_keys_win_over_their_preset_and_a_later_preset_wins_over_them(command, tmp_path):
    def around(source, scene=None, **keys):
        found = vf.Sequence(source, scene, overrides={"environment": keys} if keys else {})
        return found.scene.environment

    plain = vf.Sequence(np.zeros((1, 1, 3)), overrides={"fluid.spacing": 1}).scene.environment
    assert (plain.sky, plain.sun.intensity, plain.floor.fade) == ("gradient", 3, None)
    assert (around("wine").sky, around("wine").floor.contrast) == ("studio", 0)
    assert around("wine", floor="checker").floor.contrast == 0.45
    assert around("drop", sky=[1, 1, 1]).sun.intensity == 0
    assert around("wine", preset="studio") == around("wine")
    assert around("wine", preset="outdoor").floor.colors == around("drop").floor.colors
    assert around("wine", preset="outdoor").floor.height == 0

    assert command("simulate", "dam_break", *SMALL, "--frames", 1, "-o", "run")[0] == 0
    studio = around("dam_break", preset="studio").model_dump()
    assert around("run", preset="studio").model_dump() == studio
    assert around("dam_break", "run/scene.toml", preset="studio").model_dump() == studio
    assert around("run", preset="lab").floor.fade is None


def test_the_demo_fills_a_quarter_of_the_picture(dam):
    assert np.mean([vf.render(frame, size=(48, 27)).mask.mean() for frame in dam[::2]]) > 0.25

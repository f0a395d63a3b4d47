"""Liquids that scatter, against Chandrasekhar's half-space and against the path tracer."""

import math

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import ball, studio, volume_of
from volfluid.renderers.media.turbidity import turbidity_of
from volfluid.scene.settings import MaterialSettings

BALL = volume_of(lambda x, y, z: (x * x + y * y + z * z).sqrt() - 0.2, [0.3] * 3, 0.01)


def slab(thickness):
    return volume_of(
        lambda x, y, z: torch.maximum(
            y.abs() - thickness / 2, torch.maximum(x.abs(), z.abs()) - 0.4
        ),
        [0.5, 0.2, 0.5],
        0.01,
    )


def h_function(albedo, cosine):
    """Solve 1 / H(μ) = √(1 - a) + a / 2 ∫ μ' H(μ') / (μ + μ') dμ' by iteration."""
    mu, h = (np.arange(400) + 0.5) / 400, np.ones(400)

    def at(x):
        return 1 / (math.sqrt(1 - albedo) + albedo / 2 * (mu * h / np.add.outer(x, mu)).mean(-1))

    for _ in range(100):
        h = at(mu)
    return at(cosine)


@pytest.mark.parametrize(("method", "tolerance"), [("pathtrace", 0.03), ("raymarch", 0.06)])
def test_a_deep_body_reflects_the_sun_as_chandrasekhar_has_it(method, tolerance):
    # L = E a / 4π x μ0 / (μ + μ0) x H(μ) H(μ0), with no refraction. `raymarch` takes each angle's
    # part as linear, which holds less well here than within a liquid's narrow cone.
    albedos, mu0, mu = np.array([0.95, 0.7, 0.3]), 0.8, 0.6
    material = {
        "scattering": 200 * albedos,
        "absorption": 200 * (1 - albedos),
        "anisotropy": 0,
        "ior": 1,
    }
    around = {"environment__sky": [0, 0, 0], "environment__sun": {"direction": [0, mu0, 0.6]}}
    scene = studio(
        [1.6, 1.35, 0],
        [0, 0.15, 0],
        2,
        material=material,
        render={"samples": 512, "noise": 0},
        **around,
    )
    color = vf.render(vf.Frame(slab(0.3), scene), method, size=(8, 8)).color.mean((0, 1))
    expected = [
        3 * a / (4 * math.pi) * mu0 / (mu + mu0) * h_function(a, mu) * h_function(a, mu0)
        for a in albedos
    ]
    assert color.tolist() == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("method", ["pathtrace", "raymarch"])
def test_a_ball_that_only_scatters_sends_out_all_the_sunlight_that_enters_it(method):
    # That is E π r² (1 - R), where R = 0.0664 is water's reflectance for light from all sides. The
    # intensity is summed over Gauss's nodes in the angle to the sun, less a black ball's glint.
    distance, fov, side, power = 8, 3.2, 24, 0
    pixel = (2 * distance * math.tan(math.radians(fov / 2)) / side) ** 2
    for cosine, weight in zip(*np.polynomial.legendre.leggauss(4), strict=True):
        sun = {"direction": [math.sqrt(1 - cosine**2), 0, cosine]}
        keys = {"environment__sky": [0, 0, 0], "environment__sun": sun}
        for sign, absorption, scattering in ((1, 0, 60), (-1, 1e4, 60)):
            material = {"absorption": [absorption] * 3, "scattering": [scattering] * 3}
            scene = studio(
                [0, 0, distance],
                fov=fov,
                material=material | {"anisotropy": 0, "ior": 1.333},
                render={"samples": 128, "noise": 0},
                **keys,
            )
            color = vf.render(vf.Frame(BALL, scene), method, size=(side, side)).color
            power += sign * 2 * math.pi * weight * pixel * float(color.mean(2).sum())
    # The noise is 1 %. A surface that is taken as flat, and so gathers no light, gives 5 % less.
    assert power == pytest.approx(3 * math.pi * 0.2**2 * (1 - 0.0664), rel=0.03)


def test_the_bulk_albedo_is_van_de_hulsts():
    # The spherical albedo for isotropic scattering is 1 - 2 √(1 - a) ∫ μ H(μ) dμ.
    albedos, mu = np.array([0.99, 0.8, 0.3]), (np.arange(400) + 0.5) / 400
    material = MaterialSettings(
        ior=1.0, absorption=tuple(1 - albedos), scattering=tuple(albedos), anisotropy=0.0
    )
    found = turbidity_of(material, 1.0).albedo
    expected = [1 - 2 * math.sqrt(1 - a) * (mu * h_function(a, mu)).mean() for a in albedos]
    assert found == pytest.approx(expected, rel=0.005)


def test_light_from_deep_within_leaves_as_in_milnes_problem():
    # With no absorption and no refraction, its radiance over the mean is √3 / 4 x H(μ). That is a
    # line within 0.5 % here. `h_function` does not converge at an albedo of 1, so H is an integral.
    mu = np.array([0.3, 0.6, 1.0])
    angle = (np.arange(4000)[:, None] + 0.5) / 4000 * math.pi / 2
    integrand = np.log(1 - angle / np.tan(angle)) / (np.cos(angle) ** 2 + (mu * np.sin(angle)) ** 2)
    h = np.exp(-mu / 2 * integrand.mean(0))

    material = MaterialSettings(ior=1.0, absorption=(0,) * 3, scattering=(1,) * 3, anisotropy=0.0)
    turbidity = turbidity_of(material, 1.0)
    found = 1 + turbidity.deep_slope[0] * (turbidity.cosine - mu)
    assert found == pytest.approx(math.sqrt(3) / 4 * h, rel=0.01)


@pytest.mark.parametrize("method", ["raymarch", "screen"])
@pytest.mark.parametrize("scattering", [0.5, 10, 100, 10_000])
def test_a_liquid_that_only_scatters_vanishes_in_a_white_furnace(method, scattering):
    scene = studio([0, 0, 2], fov=8, material__scattering=[scattering] * 3)
    frame = vf.Frame(vf.Particles(ball(8, 0.02), spacing=0.02), scene)
    color = vf.render(frame, method, size=(16, 16)).color
    # `screen` guesses the sky's light from the normal alone.
    assert (color - 1).abs().mean() < {"raymarch": 0.02, "screen": 0.3}[method]


def test_a_liquid_may_scatter_one_colour_and_pass_the_others():
    scene = studio([0, 0, 2], fov=8, material__scattering=[500, 0, 0])
    assert (vf.render(vf.Frame(BALL, scene), size=(16, 16)).color - 1).abs().max() < 0.05


@pytest.mark.parametrize("density", [5, 40, 600])
def test_raymarch_agrees_with_the_path_tracer_from_a_haze_to_an_opaque_liquid(density):
    material = {"scattering": [density] * 3, "absorption": np.array([0.02, 0.1, 0.6]) * density}
    keys = {"camera": {"position": [0.3, 0.5, 1.2], "look_at": [0, 0, 0], "fov": 20}}
    keys |= {"material": material, "render": {"samples": 32, "noise": 0}}
    frame = vf.Frame(BALL, vf.load_scene(None, keys))
    frame.scene = frame.extent().resolve(frame.scene, 1)  # so that it rests on the floor
    fast, true = (vf.render(frame, name, size=(72, 72)) for name in ("raymarch", "pathtrace"))
    # Over blocks of 12 x 12 pixels, whose noise is 2 %. Diffusion is good to about a tenth.
    a, b = (
        torch.nn.functional.avg_pool2d(one.color.permute(2, 0, 1), 12)[:, 1:-1, 1:-1]
        for one in (fast, true)
    )
    assert (a / b - 1).abs().mean() < 0.08


@pytest.mark.parametrize("thickness", [0.04, 0.1])
def test_light_bleeds_through_a_sheet_as_in_the_path_tracer(thickness):
    material = {"scattering": [150] * 3, "absorption": [0.3, 1.5, 4], "anisotropy": 0}
    around = {"environment__sky": [0, 0, 0], "environment__sun": {"direction": [0.3, 1, 0]}}
    scene = studio(
        [0, -1, 0.5], fov=5, material=material, render={"samples": 1024, "noise": 0}, **around
    )
    frame = vf.Frame(slab(thickness), scene)
    fast, true = (
        vf.render(frame, name, size=(8, 8)).color.mean((0, 1)) for name in ("raymarch", "pathtrace")
    )
    # Diffusion gives 4 to 7 % less than the exact solution. `pathtrace` gives up to 3 % more, and
    # has 1.5 % of noise. If the light's way through did not depend on its angle, 14 to 24 % would
    # be missing.
    assert fast.tolist() == pytest.approx(true.tolist(), rel=0.15)
    assert true[0] > 0.1


def test_color_is_what_is_left_after_depth():
    keys = {"color": [0.5, 0.1, 0.0], "depth": 0.4, "ior": 1}
    scene = studio([0, 0, 3], fov=0.5, material__absorption=None, material=keys)
    seen = vf.render(vf.Frame(BALL, scene), size=(3, 3)).color[1, 1]
    assert seen.tolist() == pytest.approx(keys["color"], abs=0.005)


def test_color_and_absorption_replace_each_other_but_do_not_go_together():
    with pytest.raises(vf.InputError, match="color or absorption"):
        vf.load_scene(None, {"material": {"color": [0.5] * 3, "absorption": [1] * 3}})
    resolved = vf.Sequence(np.random.default_rng(0).random((1, 500, 3))).scene
    colored = vf.load_scene(resolved, {"material.color": [0.5] * 3, "material.depth": 1})
    assert colored.material.absorption is None
    assert vf.load_scene(colored, {"material.absorption": [1] * 3}).material.color is None


def test_smoke_scatters_as_brightly_as_in_the_path_tracer():
    material = {"preset": "smoke", "absorption": [0.5] * 3, "scattering": [15] * 3, "anisotropy": 0}
    keys = {
        "camera": {"position": [0.3, 0.5, 1.2], "look_at": [0, 0, 0], "fov": 12},
        "material": material,
    }
    frame = vf.Frame(BALL, vf.load_scene(None, keys | {"render": {"samples": 64, "noise": 0}}))
    fast, true = (
        vf.render(frame, name, size=(16, 16)).color.mean() for name in ("scatter", "pathtrace")
    )
    # Scattering once gives half. Six directions stand for all.
    assert float(fast) == pytest.approx(float(true), rel=0.15)

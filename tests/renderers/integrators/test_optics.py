"""Closed forms that the methods must reproduce."""

import math

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import block, studio, volume_of
from volfluid.formats.images import write_exr

N = 1.333
TRACED = ["raymarch", "mesh-trace"]
BALL = volume_of(lambda x, y, z: (x * x + y * y + z * z).sqrt() - 0.5, [0.7] * 3, 0.02)
SLAB = volume_of(
    lambda x, y, z: torch.maximum(y.abs() - 0.2, torch.maximum(x.abs(), z.abs()) - 1.3),
    [1.5, 0.4, 1.5],
    0.025,
)


def fresnel(angle, ratio):
    """Return the unpolarised reflectance, from Fresnel's sine and tangent laws."""
    bent = math.asin(ratio * math.sin(angle))
    return (
        (math.sin(angle - bent) / math.sin(angle + bent)) ** 2
        + (math.tan(angle - bent) / math.tan(angle + bent)) ** 2
    ) / 2


def centre(volume, scene, method):
    return vf.render(vf.Frame(volume, scene), method, size=(9, 9)).color[4, 4].numpy()


@pytest.mark.parametrize("method", [*TRACED, "pathtrace"])
def test_a_clear_ball_under_a_uniform_sky_is_invisible(method):
    scene = studio([0, 0, 3], fov=24, render={"samples": 512, "noise": 0})
    image = vf.render(vf.Frame(BALL, scene), method, size=(32, 32))
    assert image.mask.mean() > 0.4
    errors = image.color[image.mask > 0] - 1
    assert (errors.mean() if method == "pathtrace" else errors).abs().max() < 0.01


@pytest.mark.parametrize("method", [*TRACED, "pathtrace"])
def test_the_centre_of_an_absorbing_ball(method):
    # R is reflected at the front; the rest crosses the diameter 1, 2, 3... times before it leaves.
    r, t = ((N - 1) / (N + 1)) ** 2, np.exp(-np.array([3.0, 1.0, 0.2]))
    scene = studio(
        [0, 0, 3], fov=1, material__absorption=[3.0, 1.0, 0.2], render={"samples": 1024, "noise": 0}
    )
    assert centre(BALL, scene, method) == pytest.approx(
        r + (1 - r) ** 2 * t / (1 - r * t), rel=0.03
    )


@pytest.mark.parametrize("method", TRACED)
@pytest.mark.parametrize("floor", [-0.5, -2.0])
def test_a_slab_displaces_a_ray_and_leaves_it_parallel(method, floor):
    # At 45° the ray lands d (tan θ - tan θ') short, however far below the slab the floor is.
    landing = -floor - 0.4 * (1 - math.tan(math.asin(math.sqrt(0.5) / N)))
    seen = []
    for edge in (
        landing - 0.005,
        landing + 0.005,
    ):  # the floor is red before the edge, and green after
        tints = {
            "height": floor,
            "colors": [[1, 0, 0], [0, 1, 0]],
            "contrast": 0,
            "center": [edge, 0, 9],
        }
        scene = studio([-2, 2, 0], fov=0.2, environment__floor=tints, fluid__spacing=0.05)
        seen.append(int(centre(SLAB, scene, method).argmax()))
    assert seen == [1, 0]


@pytest.mark.parametrize("method", TRACED)
def test_an_unbent_branch_that_leaves_the_liquid_sees_a_dry_floor_as_it_is(method):
    # A white floor under a white sky has a radiance of 1, with clear liquid over it or without.
    # After its one bounce the ray passes the slab's bottom unbent.
    floor = {"height": -0.5, "colors": [[1, 1, 1]], "contrast": 0}
    scene = studio([0, 2, 0.1], fov=10, environment__floor=floor, render__bounces=1)
    assert centre(SLAB, scene, method) == pytest.approx(1, abs=0.01)


def test_an_unbent_branch_that_enters_the_liquid_sees_a_wet_floor_as_a_bent_one_does():
    # A pane uses up two bounces. The unbent ray then misses the 2 % that the water reflects, which
    # is 7 % of this picture, and the 2 % of the floor's light that it holds back.
    pane = {"box": {"min": [-0.2, 1, -0.2], "max": [0.2, 1.1, 0.2]}, "material": "glass"}
    floor = {"height": -0.19, "colors": [[0.35] * 3], "contrast": 0}
    scenes = (
        studio([0, 2, 0.1], fov=10, solid=[pane], environment__floor=floor, render__bounces=bounces)
        for bounces in (1, 10)
    )
    unbent, bent = (centre(SLAB, scene, "raymarch") for scene in scenes)
    assert unbent == pytest.approx(bent, rel=0.1)


@pytest.mark.parametrize("method", [*TRACED, "pathtrace", "screen", "mesh-raster"])
def test_snells_window_ends_at_the_critical_angle(method, request):
    if method == "mesh-raster":
        request.getfixturevalue("egl")
    floor = {"height": 0.01, "colors": [[0, 0, 0]]}
    scene = studio(
        [0.7, 0.1, 0.7],
        [0.7, 1, 0.7],
        120,
        environment__floor=floor,
        render={"samples": 32, "noise": 0},
    )
    frame = vf.Frame(vf.Particles(block(70, 20, 70, spacing=0.02), spacing=0.02), scene)
    lit = vf.render(frame, method, size=(200, 200)).color[..., 1] > 0.15
    radius = math.sqrt(int(lit.sum()) / math.pi) / 100 * math.tan(math.radians(60))
    # A pixel there is 0.4°, and the sky fades out over the last degree.
    assert math.degrees(math.atan(radius)) == pytest.approx(math.degrees(math.asin(1 / N)), abs=0.5)


@pytest.mark.parametrize("method", [*TRACED, "pathtrace"])
def test_caustics_conserve_energy(method):
    # The floor gets E cos θ T(θ). It is all but black, so none of that comes back to it.
    angle, albedo = math.radians(40), 1e-3
    around = {
        "sky": [0, 0, 0],
        "floor": {"height": -0.19, "colors": [[albedo] * 3], "contrast": 0},
        "sun": {"direction": [math.sin(angle), math.cos(angle), 0], "intensity": 2.0},
    }
    scene = studio(
        [0, 0.1, 0], [0, -0.19, 0], 90, environment=around, render={"samples": 64, "noise": 0}
    )
    received = (
        vf.render(vf.Frame(SLAB, scene), method, size=(48, 48)).color.mean() * math.pi / albedo
    )
    assert received == pytest.approx(2.0 * math.cos(angle) * (1 - fresnel(angle, 1 / N)), rel=0.03)


@pytest.mark.parametrize("g", [0.0, 0.6])
def test_scatter_in_a_uniform_slab(g):
    # Seen from straight above: L = E p σs / σt x (1 - exp(-σt d (1 + 1/μ))) / (1 + 1/μ).
    absorption, scattering, mu = np.array([2.0, 0.5, 0.1]), np.array([1.0, 2.0, 0.5]), math.cos(0.5)
    material = {"absorption": absorption, "scattering": scattering, "anisotropy": g}
    sun = {"direction": [math.sin(0.5), mu, 0], "intensity": 3.0}
    scene = studio(
        [0, 4, 0], fov=1, material=material, environment__sky=[0, 0, 0], environment__sun=sun
    )
    slab = vf.Volume.from_dense(np.ones((100, 20, 100)), 0.02, [-0.99, -0.19, -0.99])
    extinction, phase = (
        absorption + scattering,
        (1 - g * g) / (4 * math.pi * (1 + g * g + 2 * g * mu) ** 1.5),
    )
    expected = (
        3.0
        * phase
        * scattering
        / extinction
        * -np.expm1(-extinction * 0.4 * (1 + 1 / mu))
        / (1 + 1 / mu)
    )
    assert centre(slab, scene, "scatter") == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("preset", ["water", "smoke"])
def test_a_medium_that_only_scatters_passes_the_furnace_test(preset):
    material = {"preset": preset, "absorption": [0, 0, 0], "scattering": [2.0, 2.5, 3.0]}
    scene = studio([0, 0, 3], fov=12, material=material, render={"samples": 128, "noise": 0})
    color = vf.render(vf.Frame(BALL, scene), "pathtrace", size=(24, 24)).color
    assert color.mean((0, 1)).tolist() == pytest.approx([1, 1, 1], abs=0.02)


def test_a_sky_map_is_sampled_without_bias_and_can_be_turned(tmp_path):
    # A small bright patch at the polar angle θ gives the floor L cos θ Ω.
    sky = np.zeros((65, 128), np.float32)
    sky[16:18, 95:97] = 1000
    write_exr(tmp_path / "sky.exr", dict.fromkeys("RGB", sky), {})
    polar, nothing = 16.5 / 64 * math.pi, vf.Particles([], spacing=0.1)
    floor = {"height": 0, "colors": [[0.5] * 3], "contrast": 0}
    scene = studio([0, 1, 0.1], environment={"sky": str(tmp_path / "sky.exr"), "floor": floor})
    expected = 0.5 / math.pi * 4000 * math.cos(polar) * math.sin(polar) * (math.pi / 64) ** 2
    assert vf.render(
        vf.Frame(nothing, scene), "pathtrace", size=(32, 32)
    ).color.mean() == pytest.approx(expected, rel=0.02)
    for turn, way in ((0, [-1, 0.95, 0]), (90, [0, 0.95, 1])):
        turned = {"sky": str(tmp_path / "sky.exr"), "floor": "none", "sky_rotation": turn}
        assert centre(nothing, studio([0, 0, 0], way, 1, environment=turned), "raymarch")[0] > 900

"""The light on the floor under glass, and far from what casts it, against closed forms."""

import math

import numpy as np
import pytest

import volfluid as vf
from tests.renderers.bsdfs.test_specular_solids import GLASS, NOTHING, TRACERS, reflectance
from tests.shapes import studio


def pane_reflectance(sine):
    one_face = reflectance(sine, 1, GLASS)
    return 2 * one_face / (1 + one_face)


def diffuse_mean(of_sine):
    """Return the mean of a function of the angle's sine, over the light from an even sky."""
    return np.mean([of_sine(math.sqrt(square)) for square in (np.arange(1000) + 0.5) / 1000])


def plain_floor(albedo, height=0):
    return {"height": height, "colors": [[albedo] * 3], "contrast": 0}


def seen_from_above(solids, floor):
    scene = studio([0, 2, 0.01], fov=10, solid=solids, environment__floor=floor)
    return float(vf.render(vf.Frame(NOTHING, scene), size=(16, 16)).color.mean())


def glass_slab(thickness):
    return {"box": {"min": [-2, 0, -2], "max": [2, thickness, 2]}, "material": "glass"}


@pytest.mark.parametrize("thickness", [0.1, 0.002])
def test_the_floor_under_glass_gets_what_the_glass_lets_through(thickness):
    # The slab passes 1 - R of the sky's light, and sends R of the floor's back down. The thin one
    # is a tenth of a spacing. One bounce in place of all leaves 0.6 %, and 24 rays as much again.
    albedo = 0.35
    diffuse = diffuse_mean(pane_reflectance)
    irradiance = (1 - diffuse) / (1 - albedo * diffuse)
    expected = pane_reflectance(0) + (1 - pane_reflectance(0)) * albedo * irradiance
    seen = seen_from_above([glass_slab(thickness)], plain_floor(albedo))
    assert seen == pytest.approx(expected, rel=0.015)


def test_a_table_that_glass_touches_is_lit_within_the_glass():
    # There is no air between them, so total reflection traps the table's light (Saunderson's
    # correction). One bounce in place of all leaves 1.5 %.
    albedo = 0.3
    entering = 1 - diffuse_mean(lambda sine: reflectance(sine, 1, GLASS))
    trapped = 1 - entering / GLASS**2
    irradiance = entering / (1 - albedo * trapped)
    head_on = reflectance(0, 1, GLASS)
    expected = head_on + (1 - head_on) * albedo * irradiance / GLASS**2

    table = {"box": {"min": [-2, -0.1, -2], "max": [2, 0, 2]}, "color": [albedo] * 3}
    seen = seen_from_above([table, glass_slab(0.05)], "none")
    assert seen == pytest.approx(expected, rel=0.03)


def gain_beside_wall(method, material, elevation, distance):
    """Return the floor's light over the open floor's, some heights toward the sun from a wall."""
    albedo = 1e-3  # so that none of its light comes back to it
    height = 0.5
    sun = [math.cos(math.radians(elevation)), math.sin(math.radians(elevation)), 0]
    wall = {"box": {"min": [-0.02, -0.1, -1.5], "max": [0, height, 1.5]}, "color": [1, 1, 1]}
    around = {"sky": [0, 0, 0], "floor": plain_floor(albedo), "sun": {"direction": sun}}
    scene = studio(
        [distance * height, 0.4, 0.001],
        [distance * height, 0, 0],
        solid=[wall | {"material": material}],
        environment=around,
        render={"samples": 64, "noise": 0},
    )
    radiance = vf.render(vf.Frame(NOTHING, scene), method, size=(32, 32)).color.mean()
    return float(radiance) * math.pi / albedo / (3 * sun[1])


@pytest.mark.parametrize("method", TRACERS)
@pytest.mark.parametrize(("distance", "gain"), [(0.4, 2), (0.7, 2), (1.5, 2), (3, 2), (8, 1)])
def test_a_mirror_doubles_a_low_suns_light_as_far_as_its_beam_reaches(method, distance, gain):
    # That is 5.7 heights at 10°. The distances span the borders between the floor's maps, and the
    # tolerance is for the grid of photons.
    assert gain_beside_wall(method, "metal", 10, distance) == pytest.approx(gain, rel=0.03)


@pytest.mark.parametrize("method", TRACERS)
def test_light_through_a_pane_reaches_the_end_of_a_long_shadow(method):
    # At 4° the shadow is 14 heights long. The tolerance is for the noise of `pathtrace`'s photons.
    passing = 1 - pane_reflectance(math.sin(math.radians(4)))
    assert gain_beside_wall(method, "glass", 4, -12) == pytest.approx(passing, rel=0.03)

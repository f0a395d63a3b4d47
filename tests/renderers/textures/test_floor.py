"""The floor's pattern and its light."""

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import block, studio, volume_of
from volfluid.renderers.cameras.placement import camera_matrices
from volfluid.resolving import resolve

TILES = {"height": 0.0, "colors": [[1, 1, 1]], "contrast": 1, "tile": 0.1, "center": [0, 0, 0]}


@pytest.mark.parametrize("method", ["raymarch", "screen"])
def test_a_pixel_shows_the_mean_of_the_tiles_in_it(method):
    # Under a sky of radiance 1 the floor's radiance is its reflectance: 0 or 1.
    scene, (width, height) = studio([0.9, 1, 1.6], environment__floor=TILES), (96, 54)
    frame = vf.Frame(vf.Particles([], spacing=0.02), scene)
    image = vf.render(frame, method, size=(width, height))
    camera = camera_matrices(
        resolve(frame.resolved_scene(width / height)).camera, 0.0, (width, height)
    )
    rows, columns = (np.indices((16 * height, 16 * width)) + 0.5) / 16
    rays = np.stack([columns, rows, np.ones_like(rows)], 2) @ np.linalg.inv(camera["intrinsics"]).T
    rays = rays * [1, -1, -1] @ np.array(camera["camera_to_world"])[:3, :3].T
    hits = np.array(camera["position"]) - rays / rays[..., 1:2]
    light = np.floor(hits[..., ::2] / 0.1).sum(2) % 2
    errors = image.color[..., 0].numpy() - light.reshape(height, 16, width, 16).mean((1, 3))
    # One ray in each pixel would be off by 0.2, and one upright box by 0.05.
    assert np.abs(errors).mean() < 0.02


def test_the_sky_light_steps_up_at_the_waterline_and_not_before():
    def distance(x, y, z):
        return torch.maximum(y.abs() - 0.1, torch.maximum(x.abs(), z.abs()) - 0.5)

    keys = {"render": {"samples": 256, "noise": 0}, "fluid__spacing": 0.02}
    floor = TILES | {"colors": [[0.5] * 3], "contrast": 0}
    scene = studio([0.5, 3, 0.01], [0.5, 0, 0], 8, environment__floor=floor, **keys)
    frame = vf.Frame(volume_of(distance, [0.6, 0.2, 0.6], 0.01), scene)
    marched, traced = (
        vf.render(frame, method, size=(32, 32)).color.mean((0, 2))
        for method in ("raymarch", "pathtrace")
    )
    # One map for both sides is off by 40 % at the wall. What is left is the floor's true darkening
    # toward the wall, which is narrower than the two spacings between the map's points.
    errors = (marched / traced - 1).abs()
    assert errors.max() < 0.15
    assert errors.mean() < 0.05


def test_a_picture_does_not_depend_on_those_before_it():
    def drawn(x, sky):
        solid = [{"sphere": {"center": [x, 0.1, 0], "radius": 0.1}}]
        scene = studio([0, 1, 1], environment={"floor": TILES, "sky": [sky] * 3}, solid=solid)
        frame = vf.Frame(vf.Particles(block(3, 3, 3, spacing=0.02), spacing=0.02), scene)
        return vf.render(frame, "screen", size=(48, 27)).color

    cases = [(0.2, 1.0), (-0.2, 1.0), (-0.2, 2.0)]
    pictures = [drawn(*case) for case in cases]
    for case, picture in zip(reversed(cases), reversed(pictures), strict=True):
        assert torch.equal(drawn(*case), picture)


@pytest.mark.parametrize(
    ("solid", "height"),
    [
        ({"box": {"min": [-1, -0.2, -1], "max": [1, 0, 1]}}, 0),
        ({"sphere": {"center": [0, -0.5, 0], "radius": 0.25}}, -0.75),
    ],
)
def test_the_default_floor_does_not_hide_what_lands_on_an_invisible_solid(solid, height):
    keys = {"emitter": [{"position": [0, 0.5, 0], "radius": 0.02}], "fluid.spacing": 0.02}
    scene = vf.load_scene(None, keys | {"solid": [solid | {"visible": False}]})
    assert next(vf.simulate(scene)).scene.environment.floor.height == pytest.approx(height)

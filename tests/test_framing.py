"""The automatic camera of particle files."""

import numpy as np
import pytest

import volfluid as vf
from tests.shapes import block
from volfluid.renderers.camera import camera_matrices


def on_film(scene, points):
    """Return where points lie in the picture, from -1 to 1 along each side."""
    camera = camera_matrices(scene.camera, 0, (160, 90))
    pose = np.array(camera["camera_to_world"])
    x, y, z = ((points - pose[:3, 3]) @ pose[:3, :3]).T
    return camera["intrinsics"][0][0] * np.stack([x / 80, y / 45], 1) / -z[:, None]


@pytest.mark.parametrize("scale", [0.002, 5.0])
@pytest.mark.parametrize("tank", [False, True])
def test_the_camera_closes_in_on_the_bulk(scale, tank):
    pool, random = block(40, 8, 16), np.random.default_rng(0)
    frames = [
        np.vstack([pool, random.uniform([-30, 0, -30], [70, 60, 46], (300, 3))]) for _ in range(5)
    ]
    frames[2] = np.vstack([frames[2], block(2, 40, 2) + np.array([20, 8, 8])])  # a brief jet
    keys = {"fluid.spacing": scale}
    keys |= (
        {"tank": {"min": [-40 * scale, 0, -40 * scale], "max": [80 * scale] * 3}} if tank else {}
    )
    scene = vf.Sequence([scale * one + 0.0 for one in frames], overrides=keys).scene
    assert 0.8 < np.abs(on_film(scene, scale * pool)).max() < 1


def test_liquid_that_travels_stays_in_view():
    frames = [block(8, 8, 8) + np.array([6 * t, 40 - t * t / 3, 1e5]) for t in range(12)]
    scene = vf.Sequence(np.array(frames)).scene
    assert all((np.abs(on_film(scene, one)).max(1) < 1).mean() > 0.95 for one in frames)

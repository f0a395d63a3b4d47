"""Lone droplets' sizes."""

import numpy as np
import pytest

import volfluid as vf
from tests.shapes import block

PLACES = 8 * block(6, 6, 6, jitter=0.1)


def volumes(points, ids, **surface):
    """Return the volume of each droplet, in the order of the `points`."""
    scene = vf.load_scene(None, {"surface": surface})
    parts = vf.Frame(vf.Particles(points, spacing=1.0, ids=ids), scene).mesh.split()
    assert len(parts) == len(points)
    nearest = [np.linalg.norm(points - part.centroid, axis=1).argmin() for part in parts]
    return np.array([part.volume for part in parts])[np.argsort(nearest)]


def test_they_vary_about_the_right_total_and_keep_their_size_as_they_fly():
    ids, order = np.arange(216) + 1000, np.random.default_rng(0).permutation(216)
    first, later = volumes(PLACES, ids), volumes(PLACES[order] + [0.31, 0.17, 0.23], ids[order])
    assert first.mean() == pytest.approx(1, abs=0.05)
    assert first.std() > 0.35
    # A droplet that is two voxels wide changes by that much with its place among them.
    assert np.abs(later / first[order] - 1).mean() < 0.1
    assert volumes(PLACES, ids, droplets=0).std() < 0.1


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_frames_that_lose_their_order_get_equal_droplets(tmp_path, is_shuffled):
    points, random = block(8, 8, 8), np.random.default_rng(0)
    frames = [(random.permutation(points) if is_shuffled else points) + 5 * n for n in range(3)]
    for number, frame in enumerate(frames):
        np.save(tmp_path / f"a_{number}.npy", frame)
    for source in (tmp_path, np.stack(frames)):
        assert vf.Sequence(source).scene.surface.droplets == (not is_shuffled)

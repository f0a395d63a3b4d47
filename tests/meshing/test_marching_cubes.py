import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure

import volfluid as vf
from tests.shapes import assert_closed, volume_of

pytestmark = pytest.mark.kernels


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_agrees_with_scikit_image(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(41, 35, 38)), 3)
    field = np.pad((0.5 + 0.15 * field / field.std()).clip(0, 1), 1)
    ours = vf.extract_mesh(vf.Volume.from_dense(field, 1.0))
    theirs = trimesh.Trimesh(*measure.marching_cubes(field, 0.5)[:2], process=False)
    assert_closed(ours)
    # The two share their vertices, and differ only in how they split a cube's polygon.
    assert (ours.area, ours.volume) == pytest.approx((theirs.area, abs(theirs.volume)), rel=0.005)


@given(st.integers(0, 1000), st.sampled_from([3, 5, 1000]))
def test_closed_on_noise_and_on_values_at_the_level(seed, values):
    field = np.random.default_rng(seed).integers(0, values, (11, 9, 17)) / (values - 1)
    assert_closed(vf.extract_mesh(vf.Volume.from_dense(field, 0.1)))


def test_a_ball_has_its_radius_and_radial_normals():
    mesh = vf.extract_mesh(
        volume_of(lambda x, y, z: (x * x + y * y + z * z).sqrt() - 1, [1.4] * 3, 0.05)
    )
    assert mesh.euler_number == 2
    assert np.linalg.norm(mesh.vertices, axis=1) == pytest.approx(
        1, abs=0.05**2 / 4
    )  # a chord's sag
    assert np.abs(mesh.vertex_normals - mesh.vertices).max() < 0.002

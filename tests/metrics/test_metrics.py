import numpy as np
import PIL.Image
import pytest
import torch
import trimesh
from skimage import metrics

import volfluid as vf
from tests.shapes import ball
from volfluid.metrics.temporal import flicker

A = np.random.default_rng(0).integers(20, 230, (40, 50, 3), np.uint8)
B = (A + np.random.default_rng(1).integers(-20, 20, A.shape)).astype(np.uint8)


def test_scores_match_scikit_image():
    scores = vf.image_metrics(A, B)
    ssim = metrics.structural_similarity(
        A, B, channel_axis=2, data_range=255, gaussian_weights=True, use_sample_covariance=False
    )
    assert (scores.psnr, scores.ssim) == pytest.approx(
        (metrics.peak_signal_noise_ratio(A, B, data_range=255), ssim), rel=1e-4
    )
    same = vf.image_metrics(A, A)
    assert (same.psnr, same.ssim, same.flip) == pytest.approx((100, 1, 0))


def test_every_form_of_a_picture_scores_alike(tmp_path):
    PIL.Image.fromarray(A).save(tmp_path / "a.png")
    opaque = np.dstack([A, np.full(A.shape[:2], 255, np.uint8)])
    for form in (A / 255, torch.tensor(A).permute(2, 0, 1), opaque, tmp_path / "a.png"):
        assert vf.image_metrics(form, B).flip == pytest.approx(
            vf.image_metrics(A, B).flip, rel=1e-5
        )


@pytest.mark.parametrize(
    ("image", "message"),
    [(A * 1.0, "from 0 to 1"), (A * np.nan, "nan"), (A[1:], "50x39"), ("no.png", "no such")],
)
def test_pictures_that_cannot_be_scored(image, message):
    with pytest.raises(vf.InputError, match=message):
        vf.image_metrics(image, B)


def test_flicker_ignores_a_fade_and_a_glide():
    def greys(*values):
        return [[np.full((4, 4, 3), value, np.uint8) for value in values]]

    assert (flicker(greys(0, 50, 100)), flicker([])) == (0, None)
    assert flicker(greys(0, 51, 0)) == pytest.approx(0.2)
    patch = np.pad(A[:12, :12], [(14, 14), (19, 19), (0, 0)])
    glides, jumps = (
        [np.roll(patch, (k, 2 * k), (0, 1)) for k in ks] for ks in ((-2, 0, 2), (2, 0, 2))
    )
    assert flicker([glides]) == 0 < flicker([jumps])


@pytest.mark.parametrize("speed", [0.3, 1.0])
def test_a_gliding_ball_flickers_less_than_half_as_much_as_a_boiling_one(speed):
    x, rng = ball(8, jitter=0.15) + np.array([0, 12, 0]), np.random.default_rng(1)
    keys = {"camera": {"position": [8, 32, 56], "look_at": [0, 10, 0]}, "fluid.spacing": 1}
    keys["environment.floor"] = {"height": 0, "tile": 5, "center": [0, 0, 0]}

    def score(frames):
        run = vf.Sequence(frames, overrides=keys)
        return flicker([[vf.render(frame, size=(160, 90)).srgb() for frame in run]])

    gliding = score([x + np.array([speed * k, 0, 0]) for k in (-1, 0, 1)])
    assert gliding < score([x + rng.uniform(-0.3, 0.3, x.shape) for _ in range(3)]) / 2


def test_a_mesh_that_is_inside_out_fails_and_a_bubble_passes(tmp_path):
    def sphere(radius, x=0, *, inward=False):
        mesh = trimesh.creation.icosphere(1, radius).apply_translation([x, 0, 0])
        return trimesh.Trimesh(mesh.vertices, mesh.faces[:, :: -1 if inward else 1])

    sphere(1, inward=True).export(tmp_path / "a.stl")
    for wrong in (
        sphere(1, inward=True),
        tmp_path / "a.stl",
        sphere(1) + sphere(0.1, 2, inward=True),
    ):
        with pytest.raises(AssertionError, match="inside out"):
            vf.testing.assert_meshes_alike(wrong, sphere(1), chamfer=1)
    vf.testing.assert_meshes_alike(sphere(1) + sphere(0.1, inward=True), sphere(1), chamfer=1)


def test_two_concentric_balls():
    inner, outer = (trimesh.creation.icosphere(4, radius) for radius in (1.0, 1.1))
    scores = vf.mesh_metrics(outer, inner)
    assert (scores.chamfer, scores.hausdorff, scores.volume_ratio) == pytest.approx(
        (0.1, 0.1, 1.331), rel=0.005
    )
    assert scores.normal_error < 0.5
    vf.testing.assert_meshes_alike(outer, inner, chamfer=0.11)
    outer.faces = outer.faces[1:]
    with pytest.raises(AssertionError, match=r"chamfer is 0\.09.*not watertight"):
        vf.testing.assert_meshes_alike(outer, inner, chamfer=0.05)


def test_a_missing_reference_fails_and_is_written_only_on_request(tmp_path):
    with pytest.raises(AssertionError, match="missing"):
        vf.testing.assert_renders_alike(A, tmp_path / "golden.png")
    assert not (tmp_path / "golden.png").exists()
    vf.testing.assert_renders_alike(A, tmp_path / "golden.png", update=True)
    assert vf.testing.assert_renders_alike(A, tmp_path / "golden.png").flip == 0


def test_a_failure_prints_the_scores_and_saves_the_pictures(tmp_path):
    with pytest.raises(AssertionError, match=r"flip is .*, over 0\.05\n.*psnr="):
        vf.testing.assert_renders_alike(A, 255 - A, failures=tmp_path)
    assert sorted(path.stem.split("-")[-1] for path in tmp_path.iterdir()) == [
        "error",
        "image",
        "reference",
    ]

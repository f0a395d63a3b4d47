from dataclasses import replace

import pytest
import torch

import volfluid as vf
from volfluid.pytest_plugin import volfluid_golden

SIZE = 160, 90


@pytest.fixture
def golden(request, monkeypatch, tmp_path):
    """Return a function that gives the fixture anew, for a test in a temporary folder."""
    monkeypatch.setattr(request.node, "path", tmp_path / "test_mine.py")

    def fixture(*, update=False):
        monkeypatch.setattr(request.config.option, "volfluid_update", update)
        return volfluid_golden.__wrapped__(request)

    return fixture


@pytest.mark.parametrize("number", [2, 18], ids=["calm", "splash"])
def test_it_fails_on_real_faults_and_passes_rounding(golden, dam, tmp_path, number):
    frame, image = dam[number], vf.render(dam[number], size=SIZE)
    with pytest.raises(AssertionError, match="--volfluid-update"):
        golden()(image)
    golden(update=True)(image)
    assert len(list(tmp_path.glob("golden/test_mine/test_it_fails_on_*.png"))) == 1
    # Ten times the rounding of float32, which turns some rays another way as another CPU would.
    x = frame.particles.positions
    noise = 1e-6 * torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
    golden()(vf.render(vf.Frame(vf.Particles(x + noise), frame.scene), size=SIZE))
    faults = (frame, "raymarch:material.ior=1.5"), (frame, "raymarch:surface.smoothing=0")
    for wrong in (*faults, (dam[number - 1], "raymarch")):
        with pytest.raises(AssertionError, match="FLIP over the liquid"):
            golden()(vf.render(*wrong, size=SIZE))
    spotted = image.srgb()
    spotted[5:9, 5:9] = 0
    with pytest.raises(AssertionError, match=r"differ: FLIP around pixel \(\d, \d\)"):
        golden()(spotted)


@pytest.fixture(params=["golden", "an image", "a.png", "a.exr"])
def judge(request, golden, tmp_path):
    """Return a function that stores a reference, and returns the check against it."""

    def against(reference):
        if request.param == "golden":
            golden(update=True)(reference)
            return lambda image: golden()(image)
        if request.param != "an image":
            vf.testing.assert_renders_alike(reference, tmp_path / request.param, update=True)
            reference = tmp_path / request.param
        return lambda image: vf.testing.assert_renders_alike(image, reference, failures=tmp_path)

    return against


@pytest.fixture(scope="module")
def far_pictures(dam):
    """A picture in which the liquid is small, and faulty ones by name."""
    camera = vf.Camera([2, 2.5, 6], [0.8, 0.2, 0.3])
    frame = dam[12]

    def drawn(frame, method="raymarch"):
        return vf.render(frame, method, size=SIZE, camera=camera)

    right = drawn(frame)
    spoilt = right.color.clone()
    spoilt[3, 4, 1] = torch.nan
    return right, {
        "index": drawn(frame, "raymarch:material.ior=1.5"),
        "frame": drawn(dam[11]),
        "NaN": replace(right, color=spoilt),
        "no liquid": drawn(vf.Frame(vf.Particles([], spacing=0.03), frame.scene)),
    }


def test_the_defaults_catch_each_fault_in_a_small_body_of_liquid(judge, far_pictures):
    right, faults = far_pictures
    assert right.mask.mean() < 0.05
    check = judge(right)
    assert check(right).flip < 1e-3
    for name, wrong in faults.items():
        assert vf.image_metrics(wrong, right).flip < 0.05, name
        with pytest.raises(AssertionError, match=r"differ|not finite"):
            check(wrong)


def test_bounds_that_are_given_take_the_place_of_the_defaults(far_pictures, tmp_path):
    right, faults = far_pictures
    vf.testing.assert_renders_alike(faults["index"], right, flip=0.05)
    vf.testing.assert_renders_alike(faults["index"], right, psnr=25)
    for reference, bound in ((right, 1), (right.srgb(), 0.05)):
        with pytest.raises(AssertionError, match="shows no liquid"):
            vf.testing.assert_renders_alike(
                faults["no liquid"], reference, flip=bound, failures=tmp_path
            )
    with pytest.raises(AssertionError, match=r"not finite, the first at index \(3, 4, 1\)"):
        vf.testing.assert_renders_alike(faults["NaN"], tmp_path / "a.png", flip=1, update=True)
    assert not (tmp_path / "a.png").exists()

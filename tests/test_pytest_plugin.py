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

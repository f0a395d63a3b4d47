"""`surface`, and the colour bar that it shares with `particles`."""

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import block, studio
from volfluid.core.color.ramp import ramp
from volfluid.renderers.film.color_bar import ticks_of

POINTS = block(20, 6, 20, spacing=0.02) - [0.2, 0.12, 0.2]


@pytest.mark.parametrize("sky", [0.01, 100.0])
def test_its_colours_are_the_bars_under_any_light(sky):
    liquid = vf.Particles(POINTS, spacing=0.02, attributes={"heat": 300 + 100 * POINTS[:, 0]})
    look = {"color_by": "heat", "color_range": [280, 320]}
    scene = studio([0, 2, 0], fov=9, render=look, environment__sky=[sky] * 3)
    image = vf.render(vf.Frame(liquid, scene), "surface", size=(41, 41))
    x = (torch.arange(41) - 20) / 20.5 * 2 * np.tan(np.radians(4.5))
    shown, expected = torch.tensor(image.srgb()[20]) / 255, ramp(0.2 + 0.8 * (0.5 + x / 0.4))
    shade = (shown.sum(1) / expected.sum(1))[:, None]
    assert shade.min() > 0.85
    assert (shown / shade - expected).abs().max() < 0.04  # the sheen, and the mean of 8 particles


@pytest.mark.parametrize("method", ["surface", "particles"])
@pytest.mark.parametrize("source", ["list", "files"])
def test_a_run_has_one_range(tmp_path, command, method, source):
    heats = [np.full(len(POINTS), value) for value in (204.1, 300.0)]
    if source == "list":
        frames = [vf.Particles(POINTS, attributes={"heat": heat}) for heat in heats]
        run = vf.Sequence(frames, overrides={"render.color_by": "heat"})
        first, last = (vf.render(frame, method, size=(200, 112)).srgb() for frame in run)
    else:
        for number, heat in enumerate(heats):
            np.savez(tmp_path / f"a_{number}.npz", positions=POINTS, heat=heat)
        keys = "--size", "200x112", "--set", "render.color_by=heat", "-o", "run"
        assert command("render", "a_*.npz", "--methods", method, *keys)[0] == 0
        first, last = (
            vf.Image.load(path).srgb() for path in sorted(tmp_path.glob("run/frames/*/*"))
        )
    assert np.array_equal(first[-32:, -144:], last[-32:, -144:])  # the bar
    assert last[45:60, 90:110, 0].mean() > first[45:60, 90:110, 0].mean() + 100


@pytest.mark.parametrize(
    ("low", "high"),
    [(0, 3.7), (-5, 5), (204.1, 204.13), (0, 1e-9), (101_000, 101_900), (-2.5e7, 4e8)],
)
def test_ticks_are_round_and_their_labels_true(low, high):
    values, labels = zip(*ticks_of(low, high), strict=True)
    assert 2 <= len(values) <= 5
    assert low <= min(values) + 1e-9 * (high - low)
    assert max(values) <= high + 1e-9 * (high - low)
    assert list(map(float, labels)) == pytest.approx(values, abs=1e-6 * (high - low))


def test_a_longer_run_with_more_ids_has_one_bar_in_all_its_pictures(command, tmp_path):
    (tmp_path / "jet.toml").write_text(
        "fluid.spacing = 0.02\nrender.color_by = 'id'\n[[emitter]]\nradius = 0.04\n"
        "[camera]\nposition = [0, 0, 2]\nlook_at = [0, 0, 0]\n[environment]\nfloor = 'none'\n"
    )
    for folder, duration in (("grown", 0.04), ("grown", 0.1), ("fresh", 0.1)):
        words = "--methods", "particles", "--size", "320x180", "--set", f"time.duration={duration}"
        assert command("render", "jet.toml", *words, "-o", folder)[0] == 0
    grown, fresh = tmp_path.glob("*/frames/particles/frame_0001.png")
    assert grown.read_bytes() == fresh.read_bytes()

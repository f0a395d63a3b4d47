"""What a renderer keeps for a run is made once, and again when its file changes."""

import os
import pickle
from unittest import mock

import numpy as np
import PIL.Image
import pytest

import volfluid as vf
from tests.shapes import ball, studio
from volfluid.formats.images import write_exr
from volfluid.renderers import assets
from volfluid.renderers.caches import Memo
from volfluid.renderers.renderer import Renderer

SIZE = 32, 18


def drop(scene):
    return vf.Frame(vf.Particles(ball(3, 0.02), spacing=0.02), scene)


def write_sky(path, radiance):
    write_exr(path, dict.fromkeys("RGB", np.full((4, 8), radiance)), {})
    os.utime(path, (radiance, radiance))  # two writes may fall within one tick of the clock


def test_a_memo_drops_what_was_used_longest_ago():
    memo = Memo(2)
    make = mock.Mock(side_effect=range(10))
    values = [memo.get(key, make) for key in "abacab"]
    assert values == [0, 1, 0, 2, 0, 3]
    assert len(memo) == 2


def test_a_loop_over_frames_reads_its_sky_once_and_again_when_it_changes(tmp_path, monkeypatch):
    make_sky = mock.Mock(wraps=assets.make_sky)
    monkeypatch.setattr(assets, "make_sky", make_sky)
    write_sky(tmp_path / "sky.exr", 1)
    scene = studio([0, 0, 1], environment__sky=str(tmp_path / "sky.exr"))

    frames = [drop(scene) for _ in range(3)]
    corners = [float(vf.render(frame, size=SIZE).color[0, 0, 0]) for frame in frames]
    assert corners == pytest.approx([1, 1, 1])
    assert make_sky.call_count == 1

    write_sky(tmp_path / "sky.exr", 2)
    assert float(vf.render(frames[-1], size=SIZE).color[0, 0, 0]) == pytest.approx(2)


def test_a_plate_is_read_again_when_it_changes(tmp_path):
    path = tmp_path / "plate.png"
    PIL.Image.new("RGB", SIZE, (50, 0, 0)).save(path)
    frame = drop(studio([0, 0, 1], render__background=path))
    assert vf.render(frame, size=SIZE).srgb()[0, 0].tolist() == [50, 0, 0]

    PIL.Image.new("RGB", SIZE, (0, 0, 90)).save(path)
    os.utime(path, (1, 1))
    assert vf.render(frame, size=SIZE).srgb()[0, 0].tolist() == [0, 0, 90]


def test_a_renderer_crosses_to_another_process_without_its_caches():
    renderer = Renderer()
    renderer.render(drop(studio([0, 0, 1])), size=SIZE)
    assert len(renderer.assets.skies) == 1
    assert len(pickle.loads(pickle.dumps(renderer)).assets.skies) == 0

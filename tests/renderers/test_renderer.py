"""What is prepared for a frame serves all its views, and only while it holds."""

import gc
import weakref
from unittest import mock

import pytest
import torch

import volfluid as vf
from tests.shapes import block, varied
from volfluid.core.errors import GpuError
from volfluid.core.runtime.watching import watched_by
from volfluid.renderers.integrators import photon_mapping
from volfluid.renderers.methods import BUILT_IN
from volfluid.renderers.renderer import Renderer

SIZE = 64, 36


@pytest.fixture
def passes(monkeypatch):
    """A list that grows with each pass of photons."""
    calls, plain = [], photon_mapping.trace_photons
    monkeypatch.setattr(photon_mapping, "trace_photons", lambda *a: calls.append(1) or plain(*a))
    return calls


def test_a_second_render_reuses_the_lighting_until_the_frame_changes(dam, passes):
    frame = varied(dam[10])
    first, second = (vf.render(frame, size=SIZE) for _ in range(2))
    assert (len(passes), torch.equal(first.color, second.color)) == (1, True)
    frame.poses[0, 1, 3] += 0.1
    moved = vf.render(frame, size=SIZE)
    frame.scene = vf.load_scene(frame.scene, {"material.ior": 1.6})
    denser = vf.render(frame, size=SIZE)
    assert len(passes) == 3
    assert not torch.equal(moved.color, denser.color)


def test_cubes_that_are_moved_in_place_are_drawn_anew():
    *_, frame = vf.simulate(vf.load_scene("dissolve", {"time.duration": 0.4, "dissolve.grid": 20}))
    before = vf.render(frame, size=SIZE)
    frame.cubes.positions[:, 1] += 0.1
    assert not torch.equal(vf.render(frame, size=SIZE).color, before.color)


def test_a_render_leaves_the_volume_its_gradient():
    x = torch.tensor(block(3, 3, 3), requires_grad=True)
    vf.render(frame := vf.Frame(vf.Particles(x, spacing=1.0), backend="torch"), size=SIZE)
    assert frame.volume.dense().requires_grad


def test_many_views_share_one_preparation(dam, passes):
    frame = varied(dam[10])
    renderer = Renderer()
    views = (vf.load_scene(frame.scene, {"camera.position": [x, 1, 2]}) for x in (0, 2))
    left, right = (renderer.draw(frame, BUILT_IN["raymarch"], SIZE, view=view) for view in views)
    assert (len(passes), torch.equal(left.mask, right.mask)) == (1, False)


def test_a_forgotten_frame_is_lit_again(dam, passes):
    renderer = Renderer()
    renderer.render(dam[10], size=SIZE)
    renderer.forget_frame()
    renderer.render(dam[10], size=SIZE)
    assert len(passes) == 2


def test_what_is_kept_goes_with_its_frame(dam):
    frame = varied(dam[10])
    renderer = Renderer()
    renderer.render(frame, size=SIZE)
    prepared = weakref.ref(renderer.context(frame, SIZE).prepared)
    assert prepared() is not None
    del frame
    gc.collect()
    assert prepared() is None


def test_a_sky_from_a_tensor_goes_with_its_frame_and_serves_no_other(dam):
    renderer = Renderer()
    frame = varied(dam[10])
    sky = torch.ones(8, 16, 3)
    sky[:, :8] = 0.25
    renderer.render(frame, "screen", size=SIZE, parameters={"environment.sky": sky})

    mirrored = {"environment.sky": sky.flip(1)}  # which sheds as much light on an open floor
    ours = renderer.render(frame, "screen", size=SIZE, parameters=mirrored).color
    assert torch.equal(
        ours, Renderer().render(frame, "screen", size=SIZE, parameters=mirrored).color
    )

    prepared = renderer._last[frame].prepared
    held = weakref.ref(prepared.settings.environment.picture), weakref.ref(prepared.sky.sharp)
    del frame, prepared
    gc.collect()
    assert [one() for one in held] == [None, None]


def test_only_the_last_of_many_frames_is_kept(dam):
    renderer = Renderer()
    prepared = [weakref.ref(renderer.context(frame, SIZE).prepared) for frame in dam[:3]]
    assert [one() is not None for one in prepared] == [False, False, True]


def test_a_watched_picture_is_the_same_and_can_be_given_up(dam, monkeypatch):
    monkeypatch.setattr("volfluid.renderers.integrators.whitted.integrator._WATCHED_RAYS", 1001)
    watcher = mock.Mock(side_effect=[None] * 5 + [TimeoutError])
    with pytest.raises(TimeoutError), watched_by(watcher):
        vf.render(dam[20], size=(96, 54))
    with watched_by(lambda: None):
        watched = vf.render(dam[20], size=(96, 54))
    assert torch.equal(watched.color, vf.render(dam[20], size=(96, 54)).color)


@pytest.mark.parametrize(
    ("error", "raised", "preparations"),
    [(torch.OutOfMemoryError, GpuError, 2), (TimeoutError, TimeoutError, 1)],
)
def test_a_failed_picture_drops_its_frame_but_one_given_up_does_not(
    dam, error, raised, preparations
):
    renderer = Renderer()
    before = renderer.context(dam[10], SIZE).prepared
    failing = BUILT_IN["raymarch"]._replace(draw=mock.Mock(side_effect=error))
    with pytest.raises(raised):
        renderer.draw(dam[10], failing, SIZE)
    assert len({before, renderer.context(dam[10], SIZE).prepared}) == preparations

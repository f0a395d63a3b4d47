"""Spray, foam and bubbles."""

import functools

import pytest
import torch

import volfluid as vf
from tests.solvers.liquid.scenes import each_family
from volfluid.solvers.whitewater.state import BUBBLE, FOAM, SPRAY


@functools.cache
def broken(solver, scale=1.0, fps=30, **keys):
    def box(*size):
        return {"min": [0, 0, 0], "max": [scale * side for side in size]}

    tables = {
        "tank": box(1.2, 1.0, 0.4),
        "liquid": [{"box": box(0.4, 0.6, 0.4)}],
        "fluid": {"solver": solver, "spacing": 0.035 * scale},
    }
    time = {"duration": scale**0.5, "fps": fps / scale**0.5}
    return list(
        vf.simulate(
            vf.load_scene(None, tables | {"time": time, "whitewater": {"enabled": True, **keys}})
        )
    )


def spawned(frames):
    return len(torch.cat([frame.whitewater.ids for frame in frames]).unique())


@each_family
def test_a_breaking_wave_makes_all_three_kinds_within_the_tank(solver):
    frames = broken(solver)
    assert set(frames[24].whitewater.attributes["kind"].tolist()) == {SPRAY, FOAM, BUBBLE}
    x = torch.cat([frame.whitewater.positions for frame in frames])
    assert ((x > 0) & (x < torch.tensor([1.2, 1.0, 0.4]))).all()


@each_family
def test_the_amount_follows_neither_the_size_nor_the_frame_rate(solver):
    frames = broken(solver)
    assert 0.5 < spawned(broken(solver, scale=10)) / spawned(frames) < 2
    assert spawned(broken(solver, fps=90)) == pytest.approx(
        spawned(frames), rel=0.3
    )  # the flow is chaotic


@each_family
def test_the_knob_and_the_limit(solver):
    frames = broken(solver)
    assert spawned(broken(solver, amount=2)) == pytest.approx(2 * spawned(frames), rel=0.1)
    assert max(len(frame.whitewater) for frame in broken(solver, limit=100)) in range(90, 101)


@each_family
def test_still_water_spawns_none(solver):
    keys = {
        "liquid[0].box.max": [1.6, 0.3, 0.6],
        "fluid.solver": solver,
        "fluid.spacing": 0.05,
        "whitewater.enabled": True,
        "time.duration": 1,
    }
    assert spawned(list(vf.simulate(vf.load_scene("dam_break", keys)))) == 0


@each_family
def test_none_passes_a_thin_wall(solver):
    keys = {
        "tank": {"min": [0, 0, 0], "max": [1.6, 3, 0.3]},
        "liquid": [{"box": {"min": [0, 0, 0], "max": [0.4, 0.9, 0.3]}}],
        "solid": [{"box": {"min": [1.0, -1, -1], "max": [1.01, 4, 1]}}],
        "fluid": {"solver": solver, "spacing": 0.035},
        "time": {"duration": 0.8, "fps": 10},
        "whitewater.enabled": True,
    }
    x = torch.cat([frame.whitewater.positions for frame in vf.simulate(vf.load_scene(None, keys))])
    assert (x[:, 0] > 0.95).sum() > 100
    assert x[:, 0].max() < 1

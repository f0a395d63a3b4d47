"""Stored frames are small and exact, and the checkpoint is written only now and then."""

import hashlib

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import SMALL, contents
from volfluid.pipeline.commands.simulating import simulate
from volfluid.pipeline.layout.frames import write_arrays
from volfluid.pipeline.request import Request
from volfluid.pipeline.sources import checkpoint
from volfluid.solvers.simulator import RunningSimulation
from volfluid.solvers.stepping import Stepper


def block_at(x):
    tables = {
        "fluid.spacing": 0.02,
        "time.duration": 0.04,
        "tank": {"min": [x, 0, 0], "max": [x + 0.4, 0.4, 0.2]},
        "liquid": [{"box": {"min": [x, 0, 0], "max": [x + 0.2, 0.2, 0.2]}}],
    }
    return vf.load_scene(None, tables)


@pytest.mark.parametrize(("x", "size"), [(0.0, 32), (5000.0, 44)], ids=["near", "far"])
def test_a_stored_frame_is_small_and_is_the_simulated_one(x, size, tmp_path):
    simulate(Request(block_at(x), tmp_path))
    *_, expected = (frame.particles for frame in vf.simulate(block_at(x)))
    with np.load(tmp_path / "particles/frame_0001.npz") as stored:
        assert sum(one.nbytes for one in stored.values() if one.ndim) == size * len(expected)

    read = vf.Sequence(tmp_path)[1].particles
    for name in ("positions", "velocities", "ids"):
        torch.testing.assert_close(getattr(read, name), getattr(expected, name), rtol=0, atol=0)


def test_imported_numbers_that_need_64_bits_keep_them(tmp_path):
    positions = np.random.default_rng(0).uniform(0, 0.2, (1000, 3))
    ids = np.arange(1000) + 2**31 - 500
    np.savez(tmp_path / "a.npz", positions=positions, ids=ids)
    simulate(Request(tmp_path / "a.npz", tmp_path / "run", overrides={"fluid.spacing": 0.02}))
    with np.load(next(tmp_path.glob("run/particles/*"))) as stored:
        np.testing.assert_array_equal(stored["positions"], positions)
        np.testing.assert_array_equal(stored["ids"], ids)


def test_the_hash_that_is_found_while_writing_is_the_files(tmp_path):
    arrays = {"first": np.arange(1 << 19), "time": 1.0, "second": torch.rand(1 << 19)}
    sha256 = write_arrays(tmp_path / "a.npz", arrays)
    assert sha256 == hashlib.sha256((tmp_path / "a.npz").read_bytes()).hexdigest()


def test_a_run_goes_on_from_a_checkpoint_behind_its_frames(command, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_STEPS_BETWEEN", 1000)
    run = "simulate", "dam_break", *SMALL, "-o"
    command(*run, "whole")
    advance = RunningSimulation.advance

    def interrupted(simulation, on_step):
        if simulation.frame == 5:
            raise KeyboardInterrupt
        advance(simulation, on_step)

    command(*run, "cut", "--frames", 3)
    with monkeypatch.context() as patch:
        patch.setattr(RunningSimulation, "advance", interrupted)
        command(*run, "cut")
    assert (tmp_path / "cut/particles/frame_0005.npz").is_file()
    with np.load(tmp_path / "cut/checkpoint/state.npz") as saved:
        assert saved["frame"] == 2

    assert command(*run, "cut")[0] == 0
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_a_sequence_goes_on_after_an_interrupted_step(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    frames = vf.Sequence(block_at(0.0))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Stepper, "step", interrupted)
        frames[1]
    *_, expected = vf.simulate(block_at(0.0))
    assert torch.equal(frames[1].particles.positions, expected.particles.positions)

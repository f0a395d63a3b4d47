"""Emitters and drains."""

import itertools
import math

import numpy as np
import pytest
import torch

from tests.solvers.liquid.scenes import POOL, TANK, each_family, fine_run, run


@each_family
def test_an_emitter_keeps_its_rate_its_times_and_its_ids(solver):
    jet = {
        "position": [0, 0, 0],
        "direction": [1, 0, 0],
        "rate": 0.01,
        "start": 0.1,
        "stop": 0.5,
        "lifetime": 0.6,
    }
    frames = run(solver, 1.2, fps=30, emitter=[jet], fluid={"gravity": [0, 0, 0]})
    assert [len(frames[k].particles) for k in (2, 36)] == [0, 0]
    assert len(frames[18].particles) * 0.02**3 == pytest.approx(0.01 * 0.4, rel=0.02)
    assert frames[36].health.retired == len(frames[18].particles)
    assert torch.equal(frames[17].particles.ids, frames[18].particles.ids)
    moved = frames[18].particles.positions - frames[17].particles.positions
    assert moved[:, 0].tolist() == pytest.approx(
        [0.01 / (math.pi * 0.05**2) / 30] * len(moved), rel=0.15
    )


@each_family
def test_particles_that_fall_away_are_retired(solver):
    last = run(solver, 1.0, emitter=[{"stop": 0.2}])[-1]
    assert len(last.particles) == 0
    assert last.health.retired > 100


@each_family
def test_a_drain_and_an_emitter_reach_a_steady_count(solver):
    slot = {"position": [0, 0.04, 0.05], "direction": [1, 0, 0], "size": [0.1, 0.08]}
    drain = {"box": {"min": [0.34, 0, 0], "max": [0.4, 0.4, 0.1]}}
    frames = fine_run(solver, 2.0, tank=TANK, emitter=[slot | {"rate": 0.006}], drain=[drain])
    counts = [len(frame.particles) for frame in frames[10:]]
    assert np.ptp(counts) < 0.1 * np.mean(counts)
    gone = frames[20].health.retired - frames[10].health.retired
    assert gone * frames[0].particles.spacing ** 3 == pytest.approx(0.006, rel=0.03)
    assert max(float(frame.particles.positions[:, 0].max()) for frame in frames[1:]) <= 0.34


@each_family
def test_a_nozzle_keeps_its_rate_under_water(solver):
    slot = {"position": [0.02, 0.06, 0.05], "direction": [1, 0, 0], "size": [0.1, 0.06]}
    frames = run(solver, 0.8, tank=TANK, liquid=[POOL], emitter=[slot | {"rate": 0.003}])
    gained = len(frames[-1].particles) - len(frames[0].particles)
    assert gained * 0.02**3 == pytest.approx(0.003 * 0.8, rel=0.02)


@each_family
def test_a_moving_nozzle_gives_the_liquid_its_velocity(solver):
    keys = [{"time": 0}, {"time": 1, "translation": [0.5, 0, 0]}]
    jet = {"radius": 0.03, "speed": 1.0, "keyframes": keys}
    last = run(solver, 0.4, emitter=[jet], fluid={"gravity": [0, 0, 0]})[-1].particles
    assert last.velocities.mean(0).tolist() == pytest.approx([0.5, -1, 0], abs=0.02)
    assert float(last.positions[:, 0].mean()) == pytest.approx(0.2, abs=0.005)


@each_family
def test_a_newborn_particle_is_shown_on_its_way_in_a_moving_tank(solver):
    """A weightless thread flies straight, so a frame's velocities lead to the next frame."""
    keyframes = [{"time": 0, "translation": [0, 0, 0]}, {"time": 1, "translation": [5, 0, 0]}]
    tables = {
        "tank": {"min": [-1, 0, 0], "max": [1, 1, 0.2], "keyframes": keyframes},
        "emitter": [{"position": [0, 0.8, 0.1], "radius": 0.01, "speed": 3, "start": 0.04}],
        "fluid": {"gravity": [0, 0, 0]},
    }
    frames = [frame for frame in run(solver, 0.06, fps=5000, **tables) if len(frame.particles)]
    assert len(frames[-1].particles) >= 3

    for before, after in itertools.pairwise(frames):
        moved = after.particles.positions[: len(before.particles)] - before.particles.positions
        error = moved / (after.time - before.time) - before.particles.velocities
        assert error.abs().max() < 0.01  # m/s, of the tank's 5

"""The leapfrog scheme is exact under constant forces, and its frames show their own instant."""

import numpy as np
import pytest
import torch

import volfluid as vf

SPACING = 0.01
G = 9.81
BLOCK = {"box": {"min": [0, 1, 0], "max": [0.06, 1.06, 0.06]}}
# A frame lies on a step's chord, at most g dt² / 8 from the arc. The waves' limit keeps g dt² under
# a quarter of a spacing. A first-order scheme would be off by v dt / 2, which is spacings.
CHORD = SPACING / 32
ROUNDING = 1e-4  # m/s, after some tens of steps in float32


def scene(fps=30, duration=0.3, **tables):
    keys = {"fluid.solver": "flip", "fluid.spacing": SPACING, "liquid": [BLOCK]}
    return vf.load_scene(None, keys | {"time": {"duration": duration, "fps": fps}} | tables)


@pytest.mark.parametrize("fps", [10, 130])
def test_free_fall(fps):
    frames = list(vf.simulate(scene(fps)))
    top = frames[0].particles.positions[:, 1].mean()
    for frame in frames:
        particles = frame.particles
        assert (particles.velocities[:, 1] + G * frame.time).abs().max() < ROUNDING
        assert abs(top - particles.positions[:, 1].mean() - G * frame.time**2 / 2) < CHORD


def test_a_velocity_probe_does_not_lag():
    probe = {"name": "speed", "kind": "velocity", "position": [0.03, 1.015, 0.03]}
    *_, last = vf.simulate(scene(fps=20, duration=0.05, probe=[probe]))
    assert len(last.probes["time"]) > 3
    np.testing.assert_allclose(last.probes["speed.y"], -G * last.probes["time"], atol=ROUNDING)


def test_each_push_counts_once_and_shows_at_once():
    simulation = vf.Simulation(scene())
    gained = 0.0
    for number in range(30):
        seconds = 0.002 * (1 + number % 4)
        acceleration = [4.0, 0.0, -2.0][number % 3]
        frame = simulation.advance(seconds, [acceleration, 0, 0] if acceleration else None)
        gained += seconds * acceleration
        expected = torch.tensor([gained, -G * frame.time, 0.0])
        assert (frame.particles.velocities - expected).abs().max() < ROUNDING


def test_a_solid_falls_from_its_release():
    ball = {"sphere": {"center": [0.5, 1, 0], "radius": 0.05}, "density": 2000, "release": 0.1}
    for frame in vf.simulate(scene(solid=[ball])):
        if frame.time > 0.12:  # beyond the step in which it is let go
            falling = frame.time - 0.1
            assert frame.twists[0, 1] == pytest.approx(-G * falling, abs=ROUNDING)
            assert 1 - frame.poses[0, 1, 3] == pytest.approx(G * falling**2 / 2, abs=1e-9)

import json
import subprocess
import sys

import pytest
import torch

import volfluid as vf
from tests.solvers.smoke.stirring import SHAPES, stirred
from volfluid.resolving import resolve_smoke
from volfluid.solvers.smoke.confinement import confinement_force
from volfluid.solvers.smoke.simulator import SmokeSimulator
from volfluid.solvers.smoke.staggered import StaggeredGrid
from volfluid.solvers.smoke.step import AirSolver


@pytest.mark.kernels
@pytest.mark.parametrize("shape", SHAPES)
def test_confinement_matches_its_twin(shape):
    _, velocity = stirred(shape)
    ours, twin = (confinement_force(velocity, 0.7, backend) for backend in ("compiled", "torch"))
    torch.testing.assert_close(ours, twin, atol=1e-3, rtol=0)  # N is a small difference, made unit


@pytest.mark.parametrize("maccormack", [False, True])
def test_a_step_of_a_hundred_cells_stays_bounded(maccormack):
    grid, velocity = stirred((24, 20))
    air = AirSolver(grid, maccormack=maccormack)
    smoke = torch.rand(24, 20)
    fastest = float(max(component.abs().max() for component in velocity))
    for _ in range(50):
        velocity, _ = air.step(velocity, 100 / fastest, 0.0)
        smoke = air.transport(velocity, smoke, 100 / fastest, 0.0)
    assert max(component.abs().max() for component in velocity) < fastest
    assert 0 <= smoke.min() <= smoke.max() <= 1


def test_diffusion_spreads_smoke_by_two_d_t():
    grid = StaggeredGrid((65, 65), torch.device("cpu"))
    air = AirSolver(grid)
    smoke = grid.zero_scalar()
    smoke[32, 32] = 1
    for _ in range(10):
        smoke = air.transport(grid.zero_velocity(), smoke, 0.5, 2.0)
    x = torch.arange(65) - 32
    assert (smoke.sum(1) * x**2).sum() == pytest.approx(2 * 2.0 * 5, rel=0.01)


def test_confinement_speeds_a_vortex_up():
    x, y = torch.meshgrid(torch.arange(33.0) - 16, torch.arange(32.0) - 15.5, indexing="ij")
    u = -y * (-(x * x + y * y) / 40).exp()
    push = confinement_force([u, -u.T.contiguous()], 1.0)[0]
    assert (push * (u[1:] + u[:-1])).sum() > 0


def test_smoke_rises_and_none_enters_a_solid():
    *_, last = vf.simulate(vf.load_scene("smoke_plume", {"smoke.cells": 36, "time.duration": 2.0}))
    density, volume = last.volume.dense(), last.volume
    points = volume.origin + volume.cell_size * density.nonzero()
    assert points[:, 1].max() > 0.5
    assert (points - torch.tensor([0.02, 0.45, 0])).norm(dim=1).min() >= 0.09 - 1e-6
    assert last.mesh.is_watertight


def test_a_saved_state_goes_on_to_the_same_bytes_in_a_new_simulator():
    keyframes = [{"time": 0}, {"time": 1, "translation": [0.2, 0, 0]}]
    solid = {"sphere": {"center": [0, 0.3, 0], "radius": 0.09}, "keyframes": keyframes}
    keys = {"smoke.cells": 16, "smoke.buoyancy": 20, "time.fps": 5, "solid": [solid]}
    settings = resolve_smoke(vf.load_scene("smoke_plume", keys))
    first, second = (SmokeSimulator(settings, torch.device("cpu"), "compiled") for _ in range(2))
    state, _ = first.start()
    for frame in range(3):
        state, _ = first.advance(state, frame)
    restored = second.restore({key: field.numpy() for key, field in first.save(state).items()})

    state, stats = first.advance(state, 3)
    restored, restored_stats = second.advance(restored, 3)
    assert stats.steps > 1  # so their number depends on the state too
    assert restored_stats == stats
    torch.testing.assert_close(second.save(restored), first.save(state), atol=0, rtol=0)


def test_the_backends_agree_among_solids():
    keys = {"smoke.cells": 24, "smoke.buoyancy": 20, "smoke.diffusion": 1e-3, "time.duration": 0.3}
    scene = vf.load_scene("smoke_plume", keys)
    ours, twin = (list(vf.simulate(scene, backend=one))[-1] for one in ("compiled", "torch"))
    # The projection before advection is rough, and each backend leaves its own hundredth.
    assert ours.health.energy == pytest.approx(twin.health.energy, rel=0.01)


@pytest.mark.slow
def test_the_number_of_threads_changes_no_byte_among_solids():
    """A process keeps the threads that it starts with, so each count needs one of its own."""
    keyframes = [{"time": 0}, {"time": 1, "translation": [0.2, 0, 0]}]
    solid = {"sphere": {"center": [0, 0.15, 0], "radius": 0.09}, "keyframes": keyframes}
    keys = {"smoke.cells": 72, "smoke.diffusion": 1e-4, "time.duration": 0.1, "solid": [solid]}
    code = """if True:
        import hashlib, json, sys, torch
        torch.set_num_threads(int(sys.argv[1]))
        import volfluid as vf
        *_, last = vf.simulate(vf.load_scene("smoke_plume", json.loads(sys.argv[2])))
        print(hashlib.sha256(last.volume.dense().numpy().tobytes()).hexdigest())
    """

    def digest(threads):
        return subprocess.check_output([sys.executable, "-c", code, str(threads), json.dumps(keys)])

    assert digest(1) == digest(3)

import pytest
import torch

import volfluid as vf
from volfluid.solvers.grid.advection import CENTRES, advect
from volfluid.solvers.grid.flow import Flow, inner
from volfluid.solvers.smoke.forces import confinement

SHAPES = [(24, 20), (12, 16, 10)]


def stirred(shape, **keys):
    flow, random = Flow(shape, torch.device("cpu"), **keys), torch.Generator().manual_seed(0)
    for axis, part in enumerate(flow.velocity):
        inner(part, axis).normal_(generator=random)
    return flow


@pytest.mark.kernels
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("maccormack", [False, True])
def test_advection_matches_its_twin(shape, maccormack):
    velocity = stirred(shape).velocity
    smoke = torch.rand(shape, generator=torch.Generator().manual_seed(1))
    for axis, field in [(CENTRES, smoke), *enumerate(velocity)]:
        ours, twin = (
            advect(velocity, field, axis, 1.3, maccormack, backend)
            for backend in ("compiled", "torch")
        )
        assert (ours - twin).abs().gt(
            1e-4
        ).float().mean() < 0.002  # a limiter may flip at a cell's edge


@pytest.mark.kernels
@pytest.mark.parametrize("shape", SHAPES)
def test_confinement_matches_its_twin(shape):
    velocity = stirred(shape).velocity
    ours, twin = (confinement(velocity, 0.7, backend) for backend in ("compiled", "torch"))
    torch.testing.assert_close(ours, twin, atol=1e-3, rtol=0)  # N is a small difference, made unit


@pytest.mark.kernels
@pytest.mark.parametrize("shape", SHAPES)
def test_a_projection_around_a_solid_matches_its_twin(shape):
    flows = [stirred(shape, backend=backend) for backend in ("compiled", "torch")]
    solid = torch.zeros(shape, dtype=torch.bool)
    solid[4:8, 5:9] = True
    for flow in flows:
        flow.block(solid)
        flow.project()
    assert flows[0].iterations == flows[1].iterations > 2
    torch.testing.assert_close(flows[0].velocity, flows[1].velocity, atol=1e-4, rtol=0)  # float32


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("blocked", [False, True])
def test_projection_cuts_the_divergence_by_ten_thousand(shape, blocked):
    flow, solid = stirred(shape), torch.zeros(shape, dtype=torch.bool)
    solid[4:8, 5:9] = True
    if blocked:
        flow.block(solid)
    before = flow.divergence().norm()
    flow.project()
    assert flow.divergence().norm() < 1e-4 * before
    assert (flow.velocity[0][4:9, 5:9] == 0).all() == blocked


@pytest.mark.parametrize("maccormack", [False, True])
def test_a_step_of_a_hundred_cells_stays_bounded(maccormack):
    flow, smoke = stirred((24, 20), maccormack=maccormack), torch.rand(24, 20)
    fastest = float(max(part.abs().max() for part in flow.velocity))
    for _ in range(50):
        flow.step(100 / fastest, 0.0)
        smoke = flow.carried(smoke, 100 / fastest, 0.0)
    assert max(part.abs().max() for part in flow.velocity) < fastest
    assert 0 <= smoke.min() <= smoke.max() <= 1


def test_diffusion_spreads_smoke_by_two_d_t():
    flow, smoke, x = Flow((65, 65), torch.device("cpu")), torch.zeros(65, 65), torch.arange(65) - 32
    smoke[32, 32] = 1
    for _ in range(10):
        smoke = flow.carried(smoke, 0.5, 2.0)
    assert (smoke.sum(1) * x**2).sum() == pytest.approx(2 * 2.0 * 5, rel=0.01)


def test_confinement_speeds_a_vortex_up():
    x, y = torch.meshgrid(torch.arange(33.0) - 16, torch.arange(32.0) - 15.5, indexing="ij")
    u = -y * (-(x * x + y * y) / 40).exp()
    push = confinement([u, -u.T.contiguous()], 1.0)[0]
    assert (push * (u[1:] + u[:-1])).sum() > 0


def test_smoke_rises_and_none_enters_a_solid():
    *_, last = vf.simulate(vf.load_scene("smoke_plume", {"smoke.cells": 36, "time.duration": 2.0}))
    density, volume = last.volume.dense(), last.volume
    points = volume.origin + volume.cell_size * density.nonzero()
    assert points[:, 1].max() > 0.5
    assert (points - torch.tensor([0.02, 0.45, 0])).norm(dim=1).min() >= 0.09 - 1e-6
    assert last.mesh.is_watertight

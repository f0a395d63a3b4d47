import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import assert_closed, ball, block
from volfluid.core import limits
from volfluid.volume.volume import grid_of


def meshed(points, scene=None):
    return vf.extract_mesh(vf.splat(vf.Particles(points, spacing=1.0), scene))


def tilt(mesh, chosen, expected):
    """Return the RMS angle in degrees between some faces and their `expected` normals, by area."""
    angles = np.arccos((mesh.face_normals * expected).sum(1).clip(-1, 1))[chosen]
    return np.degrees(np.sqrt(np.average(angles**2, weights=mesh.area_faces[chosen])))


def top(mesh, low, high, above):
    x, y, z = mesh.triangles_center.T
    return (np.minimum(x, z) > low) & (np.maximum(x, z) < high) & (y > above)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "points",
    [
        np.zeros((0, 3)),
        np.ones((1, 3)),
        np.ones((9, 3)),
        np.vstack([block(7, 6, 7, jitter=0.2), block(12, 1, 3) + 7]) - 20,
    ],
    ids=["none", "one", "coincident", "pool and sheet"],
)
def test_the_splat_matches_its_twin(points):
    ours, twin = (
        vf.splat(vf.Particles(points, spacing=1.0), backend=b).dense()
        for b in ("compiled", "torch")
    )
    torch.testing.assert_close(
        ours.double(), twin.double(), atol=2e-3, rtol=0
    )  # 18-bit fixed point


@pytest.mark.kernels
@pytest.mark.parametrize("cells", [1.0, 2.7, 3.0, 6.0])
def test_the_twins_agree_at_any_resolution_and_among_solids(cells):
    keys = {
        "surface.cells_per_spacing": cells,
        "tank": {"min": [0, 0, 0], "max": [9, 20, 8]},
        "solid": [{"sphere": {"center": [9, 3, 4], "radius": 2}}],
    }
    particles = vf.Particles(np.vstack([block(7, 6, 8, jitter=0.2), [[4, 9, 4]]]), spacing=1.0)
    ours, twin = (
        vf.splat(particles, vf.load_scene(None, keys), backend=b).dense().double()
        for b in ("compiled", "torch")
    )
    torch.testing.assert_close(ours, twin, atol=2e-3, rtol=0)


@pytest.mark.kernels
def test_every_solid_is_cut_out_where_a_mask_has_several_words():
    centres = 3 + 5 * np.indices((6, 2, 6)).reshape(3, -1).T
    solids = [{"sphere": {"center": centre, "radius": 1.5}} for centre in centres.tolist()]
    particles = vf.Particles(block(31, 11, 31), spacing=1.0)
    grid = grid_of(vf.splat(particles, vf.load_scene(None, {"solid": solids})))
    assert grid.fill_at(torch.tensor(centres).double()).max() < 0.5
    assert grid.fill_at(torch.tensor(centres + 2.5)).min() > 0.5


@pytest.mark.kernels
@pytest.mark.parametrize(("count", "cells"), [(32, 2), (33, 1), (64, 2), (70, 4)])
def test_a_brick_is_cut_by_its_own_solids_alone_in_any_order(count, cells):
    """The twin tests every solid against every brick, and has no masks."""
    centres = np.random.default_rng(0).uniform(0, [24, 8, 16], (count, 3))
    solids = [{"sphere": {"center": centre, "radius": 0.8}} for centre in centres.tolist()]
    particles = vf.Particles(block(24, 6, 16, jitter=0.2), spacing=1.0)

    def fill(listed, backend):
        keys = {"solid": listed, "surface": {"cells_per_spacing": cells, "smoothing": 2.5}}
        return vf.splat(particles, vf.load_scene(None, keys), backend=backend).dense()

    ours = fill(solids, "compiled")
    assert torch.equal(ours, fill(solids[1::2] + solids[::2], "compiled"))
    twin = fill(solids, "torch")
    torch.testing.assert_close(ours.double(), twin.double(), atol=2e-3, rtol=0)  # as above


def test_a_jittered_block_is_flat():
    mesh = meshed(block(40, 10, 40, jitter=0.25))
    assert tilt(mesh, top(mesh, 7, 33, 5), [0, 1, 0]) < 1.5


def test_a_settled_pool_is_flat():
    keys = {
        "tank": {"max": [0.6, 0.4, 0.6]},
        "liquid": [{"box": {"max": [0.6, 0.14, 0.6]}}],
        "fluid.spacing": 0.02,
    }
    *_, last = vf.simulate(vf.load_scene(None, keys))
    assert tilt(last.mesh, top(last.mesh, 0.06, 0.54, 0.07), [0, 1, 0]) < 1.5
    assert last.mesh.bounds.ravel() == pytest.approx(
        [0, 0, 0, 0.6, 0.14, 0.6], abs=0.004
    )  # flush with the walls


def test_a_jittered_ball_is_round():
    mesh = meshed(ball(15, jitter=0.25))
    centres = mesh.triangles_center
    assert tilt(mesh, slice(None), centres / np.linalg.norm(centres, axis=1)[:, None]) < 3


def test_a_ripple_keeps_its_height():
    points = block(60, 14, 20)
    points[:, 1] += np.sin(points[:, 0] * np.pi / 6)
    x, y, z = meshed(points).vertices.T
    chosen = (np.abs(x - 30) < 18) & (np.abs(z - 10) < 3) & (y > 7)
    assert np.polyfit(np.sin(x[chosen] * np.pi / 6), y[chosen], 1)[0] > 0.7


def test_a_sheet_has_no_holes_and_a_lone_particle_its_volume():
    assert meshed(block(30, 1, 30, jitter=0.15)).euler_number == 2
    drops = meshed(7 * block(3, 3, 3, jitter=0.2))
    assert drops.euler_number == 2 * 27
    assert drops.volume == pytest.approx(27, rel=0.1)


def test_a_distant_splash_does_not_move_still_water():
    pool = block(30, 8, 30, jitter=0.1)
    alone, beside = (
        meshed(points).vertices
        for points in (pool, np.vstack([pool, 2.5 * block(9, 9, 9, jitter=0.4) + 60]))
    )
    assert beside[beside[:, 0] < 45].mean(0) == pytest.approx(alone.mean(0), abs=1e-3)


def test_every_frame_of_a_dam_break_is_closed_and_keeps_its_volume(dam):
    for frame in dam:
        assert_closed(frame.mesh)
        assert frame.mesh.volume == pytest.approx(len(frame.particles) * 0.03**3, rel=0.03)


def test_foreign_particles_keep_their_volume(data):
    files = [
        p
        for name in ("*dam_break*", "hilbert*", "*knot*")
        for p in data.glob(f"particles/splashsurf/{name}")
    ]
    assert len(files) == 7
    for particles in map(vf.read_particles, files):
        mesh = vf.Frame(particles).mesh
        assert vf.mesh_metrics(mesh, particles=particles).volume_ratio == pytest.approx(1, abs=0.05)


def test_a_lower_level_is_fatter():
    fat, lean = (
        meshed(ball(6), vf.load_scene(None, {"surface.level": level})).volume
        for level in (0.3, 0.7)
    )
    assert fat > 1.2 * len(ball(6)) > 1.4 * lean


def test_far_from_the_origin_and_with_a_stray():
    points = ball(6, jitter=0.2)
    assert meshed(np.vstack([points + 1e7, [[1e7 + 5e5, 1e7, 1e7]]])).area == pytest.approx(
        meshed(points).area + 5, abs=2
    )


def test_dense_round_trip():
    volume = vf.splat(vf.Particles(ball(9), spacing=1.0))
    again = vf.Volume.from_dense(volume.dense(), volume.cell_size, volume.origin)
    assert vf.extract_mesh(again).bounds == pytest.approx(vf.extract_mesh(volume).bounds)


def test_a_volume_too_large_for_memory_is_refused_first(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 1 << 20)
    with pytest.raises(vf.InputError, match=r"GB of memory.*cells_per_spacing"):
        vf.splat(vf.Particles(40 * block(30, 30, 30), spacing=1.0))


@pytest.mark.parametrize("counts", [(7, 7, 7), (8, 1, 8)], ids=["a block", "a sheet"])
def test_gradients_match_central_differences(counts):
    """The block takes the blur's path, and the sheet that of the anisotropic kernels."""
    random = torch.Generator().manual_seed(0)
    x = torch.tensor(block(*counts, jitter=0.2), requires_grad=True)

    def loss(positions):
        volume = vf.splat(vf.Particles(positions, spacing=1.0), backend="torch")
        fill = volume.dense()
        height = volume.origin[1] + volume.cell_size * torch.arange(fill.shape[1])
        return (fill.square() * (0.7 * height).sin()[:, None]).sum()

    (gradient,) = torch.autograd.grad(loss(x), x)
    for way in torch.randn((3, *x.shape), generator=random, dtype=torch.float64):
        # The error of (f(x + h) - f(x - h)) / 2h is of the order h², or h at a clamp's corner.
        with torch.no_grad():
            slope = (loss(x + 1e-6 * way) - loss(x - 1e-6 * way)) / 2e-6
        assert (slope - (gradient * way).sum()).abs() < 1e-4 * gradient.norm()
    assert gradient.norm() > 1

"""Particles of several sizes, and unused ones that wait at one point."""

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.shapes import block

COARSE, FINE = block(8, 4, 8, spacing=2), block(16, 8, 16) + np.array([0, 8, 0])
X, SIZE = np.vstack([COARSE, FINE]), np.repeat([2.0, 1.0], [len(COARSE), len(FINE)])


def _read(tmp_path, points, **named):
    np.savez(tmp_path / "a.npz", position=points, **named)
    return vf.read_particles(tmp_path / "a.npz")


@pytest.mark.parametrize(
    "named",
    [
        {"radius": SIZE / 2},
        {"pscale": 7 * SIZE[:, None]},
        {"Volume": 1e-9 * SIZE**3},
        {"mass": SIZE**3 * np.where(SIZE > 1, 0.5, 1), "rho": np.where(SIZE > 1, 500.0, 1000)},
    ],
    ids=lambda named: next(iter(named)),
)
def test_two_sizes_make_one_cube_whatever_their_unit(named, tmp_path):
    mesh = vf.Frame(particles := _read(tmp_path, X, **named)).mesh
    assert (mesh.euler_number, mesh.volume) == (2, pytest.approx(16**3, rel=0.02))
    assert vf.mesh_metrics(mesh, particles=particles).volume_ratio == pytest.approx(1, abs=0.02)


@pytest.mark.kernels
def test_each_drop_has_its_own_volume_as_in_the_twin():
    """Flat triangles and the voxels make a lone drop's volume good to about 15 %."""
    sizes = np.array([1, 1.4, 2, 3])
    x = np.vstack([np.outer(np.arange(4), [15.1, 0.3, 0.2]), COARSE + 30])
    named = {"relative_size": np.append(sizes, SIZE[: len(COARSE)])}
    particles = vf.Particles(x.astype(np.float32), spacing=1, attributes=named)
    volume = vf.splat(particles)
    drops = sorted(piece.volume for piece in vf.extract_mesh(volume).split())[:4]
    assert drops == pytest.approx(sizes**3, rel=0.15)
    torch.testing.assert_close(
        volume.dense(), vf.splat(particles, backend="torch").dense(), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("method", ["screen", "particles"])
def test_spheres_are_drawn_at_their_own_size(method):
    scene = vf.load_scene(
        None,
        {"camera": {"position": [0, 0, 20], "look_at": [0, 0, 0]}, "environment.floor": "none"},
    )
    drops = (
        vf.Particles([[0.0, 0, 0]], spacing=1, attributes={"relative_size": [q]})
        for q in (1.0, 2.0)
    )
    small, large = (
        vf.render(vf.Frame(one, scene), method, size=(160, 160)).mask.sum() for one in drops
    )
    assert large / small == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("look", [np.random.default_rng(0).uniform(0.5, 1.5, 2048), FINE[:, 0]])
def test_a_size_that_the_spacing_contradicts_is_not_used(look, tmp_path, caplog):
    particles = _read(tmp_path, FINE, pscale=look)
    assert (list(particles.attributes), particles.spacing) == (["pscale"], pytest.approx(1))
    assert "'pscale' is not used" in caplog.text


def test_the_low_density_at_the_surface_is_no_larger_size(tmp_path):
    density = np.where(FINE[:, 1] > 15, 600.0, 1000)
    assert (
        "relative_size" not in _read(tmp_path, FINE, mass=0 * density + 1, rho=density).attributes
    )


@pytest.mark.parametrize("settings", [(), ("--set", "fluid.spacing=1.5")])
def test_all_frames_share_the_unit_of_size(settings, tmp_path, command):
    np.savez(tmp_path / "a_1.npz", position=block(8, 8, 8, spacing=2), radius=np.full(512, 2.0))
    np.savez(tmp_path / "a_2.npz", position=X, radius=SIZE)
    assert command("mesh", "a_*.npz", "--format", "ply", *settings)[0] == 0
    assert command("mesh", "outputs/a", "--format", "ply")[2].count("moved") == 0
    volumes = [trimesh.load_mesh(path).volume for path in tmp_path.glob("outputs/a/meshes/*")]
    assert volumes == pytest.approx([16**3] * 2, rel=0.03)


@pytest.mark.parametrize("place", [0.0, -1e8])
def test_parked_particles_are_left_out_down_to_the_last(place, tmp_path, caplog):
    frames = np.stack([block(20, 16, 16) + 5] * 3)
    for points, used in zip(frames, (0, 256, 5118), strict=True):
        points[: len(points) - used] = place
    np.save(tmp_path / "a.npy", frames)
    for source in (tmp_path / "a.npy", frames):
        run = vf.Sequence(source)
        assert [len(frame.particles) for frame in run] == [0, 256, 5118]
        assert (run[2].particles.ids[0], run.scene.fluid.spacing) == (2, 1)
    assert caplog.text.count("5120 particles lie at the one point") == 2


def test_the_splat_blames_the_parked_ones():
    particles = vf.Particles(np.vstack([FINE, np.full((3000, 3), 1e8)]))
    assert particles.spacing == pytest.approx(1)
    with pytest.raises(vf.InputError, match=r"3000 particles lie at the one point \(1e\+08"):
        vf.splat(particles)


@pytest.mark.parametrize(("axis", "turned"), [("x", "x"), ("y", "z"), ("z", "y")])
def test_a_slice_is_along_the_files_own_axis(axis, turned):
    """The file's y is the world's -z, so a fifth along it is four fifths along that."""
    keys = {"input.up": "z", "render.slice_axis": axis, "render.slice_at": 0.2}
    render = vf.Frame(vf.Particles([[0, 0, 0]], spacing=1), vf.load_scene(None, keys)).scene.render
    assert (render.slice_axis, render.slice_at) == (turned, 0.8 if axis == "y" else 0.2)

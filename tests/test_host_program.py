"""volfluid inside someone else's program."""

import contextlib
import itertools

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import block

COARSE, SIZE = {"fluid.spacing": 0.06, "time.duration": 0.1}, (32, 18)


def cube(shift=0.0):
    return vf.Particles(block(5, 5, 5, spacing=0.02) + shift, spacing=0.02)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_raises_at_once():
    vf.splat(cube())
    loader = torch.utils.data.DataLoader(
        [0],
        num_workers=1,
        multiprocessing_context="fork",
        collate_fn=lambda _: vf.splat(cube()).dense(),
        timeout=60,
    )
    with pytest.raises(vf.VolfluidError, match="spawn"):
        list(loader)


@contextlib.contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("mode", [doubles, lambda: torch.autocast("cpu")], ids=["f64", "autocast"])
def test_torchs_modes_change_no_result(mode, tmp_path):
    def results():
        *_, frame = vf.simulate(vf.load_scene("dam_break", COARSE | {"whitewater.enabled": True}))
        *_, smoke = vf.simulate(vf.load_scene("ink_2d", {"smoke.cells": 16, "time.duration": 0.1}))
        images = [vf.render(frame, method, size=SIZE) for method in ("raymarch", "screen")]
        images[0].save(tmp_path / "a.png")
        scores = vf.image_metrics(*images).flip, vf.mesh_metrics(frame.mesh, frame.mesh).volume
        dense = vf.Volume.from_dense(np.ones((2, 2, 2)), 1.0).dense()
        return images[0].srgb().tolist(), smoke.texture.tolist(), scores, dense.tolist()

    with mode():
        inside = results()
    assert inside == results()


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("dam_break", COARSE | {"whitewater.enabled": True, "time.duration": 0.6}),
        ("dissolve", {"dissolve.grid": 12, "time.duration": 0.4}),
        ("ink_2d", {"smoke.cells": 16, "time.duration": 0.1}),
    ],
)
def test_frames_share_no_memory_with_the_solver(name, keys):
    def tensors(frame):
        layers = frame.whitewater, frame.cubes, None if frame.scene.smoke else frame.particles
        parts = ((p.positions, p.velocities, p.ids, *p.attributes.values()) for p in layers if p)
        return [*itertools.chain(*parts), *[frame.texture] * (frame.texture is not None)]

    scene = vf.load_scene(name, keys)
    for frame, expected in zip(vf.simulate(scene), list(vf.simulate(scene)), strict=True):
        assert all(map(torch.equal, tensors(frame), tensors(expected)))
        for values in tensors(frame):
            values.zero_()
        frame.poses[:] = 0


def test_initial_particles_stay_the_callers_own():
    start = vf.Particles(block(4, 4, 4, spacing=0.06), spacing=0.06, attributes={"a": np.ones(64)})
    frames = vf.simulate(vf.load_scene("dam_break", COARSE), start)
    start.ids.zero_(), start.attributes["a"].zero_()
    *_, last = frames
    assert (last.particles.ids.tolist(), last.particles.attributes["a"].sum()) == ([*range(64)], 64)


@pytest.mark.parametrize(
    "use",
    [
        lambda p: vf.extract_mesh(vf.splat(p)),
        lambda p: vf.render(vf.Frame(p), "screen", size=SIZE),
        lambda p: vf.Frame(p, backend="torch").mesh,
    ],
    ids=["extract_mesh", "render", "mesh"],
)
def test_a_gradient_that_is_dropped_gets_a_notice(caplog, use):
    particles = vf.Particles(cube().positions.requires_grad_(), spacing=0.02)
    with torch.no_grad():
        use(particles)
    assert "gradients" not in caplog.text
    use(particles)
    assert "gradients do not pass" in caplog.text


def test_overrides_of_a_resolved_scene():
    resolved = next(vf.simulate(vf.load_scene("dam_break", COARSE))).scene
    for overrides in ({"material.preset": "wine"}, {"material": {"preset": "wine"}}):
        assert next(vf.simulate(vf.load_scene(resolved, overrides))).scene.material.ior == 1.345
    box = {"max": np.full(3, 0.1, np.float32)}
    varied = vf.load_scene(
        resolved, {"fluid": {"viscosity": np.float32(1)}, "solid[0]": {"box": box}}
    )
    assert (varied.fluid.spacing, varied.solid[0].sphere) == (0.06, None)
    assert varied.solid[0].color == resolved.solid[0].color


def test_numpy_integers_are_a_size():
    assert vf.render(vf.Frame(cube()), size=np.array([16, 9])).mask.shape == (9, 16)
    with pytest.raises(vf.InputError, match="size"):
        vf.render(vf.Frame(cube()), size=(16.5, 9))


def test_empty_meshes(caplog):
    assert vf.Frame(vf.Particles([], spacing=0.02)).mesh.is_empty
    assert caplog.text == ""
    assert vf.extract_mesh(vf.Volume.from_dense(np.full((4, 4, 4), 0.25), 1.0, level=3)).is_empty
    assert "range from 0.25 to 0.25" in caplog.text

"""A frame, a volume or a camera that is used again gives what a new one would."""

import pickle

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import ball, block, studio
from volfluid.frame import frame as frame_module

SIZE = 32, 18
LOOK = {"material__absorption": [9, 3, 1]}
Z_UP = {"input__up": "z", "input__unit": "cm"}


def drop():
    return torch.tensor(ball(3, 0.02, jitter=0.1))


def frame_of(positions, **keys):
    return vf.Frame(vf.Particles(positions, spacing=0.02), studio([0, 0.1, 0.5], **LOOK, **keys))


def loss_of(frame, **options):
    return vf.render(frame, size=SIZE, **options).color.square().sum()


def gradient(loss, tensor):
    return torch.autograd.grad(loss, tensor)[0]


def shift_in_place(particles):
    particles.positions[:, 0] += 0.05


def shift_the_data(particles):
    particles.positions.data[:, 0] += 0.05


def shift_the_array(particles):
    particles.positions.numpy()[:, 0] += 0.05


def replace_the_positions(particles):
    particles.positions = particles.positions + torch.tensor([0.05, 0, 0])


@pytest.mark.parametrize("keys", [{}, Z_UP], ids=["metres", "other axes"])
@pytest.mark.parametrize(
    "change", [shift_in_place, shift_the_data, shift_the_array, replace_the_positions]
)
def test_a_frame_follows_its_particles(change, keys):
    particles = vf.Particles(drop(), spacing=0.02)
    scene = studio([0, 0.1, 0.5], **LOOK, **keys)
    frame = vf.Frame(particles, scene)
    before = frame.mesh.centroid
    vf.render(frame, size=SIZE)
    change(particles)
    new = vf.Frame(vf.Particles(particles.positions.clone(), spacing=0.02), scene)
    assert torch.equal(vf.render(frame, size=SIZE).color, vf.render(new, size=SIZE).color)
    metres = 0.01 if keys else 1
    assert (frame.mesh.centroid - before) / metres == pytest.approx([0.05, 0, 0], abs=2e-3)


def test_a_frame_follows_particles_that_were_made_in_inference_mode():
    with torch.inference_mode():
        frame = frame_of(drop())
        before = frame.mesh.centroid[0]
        shift_in_place(frame.particles)
        assert frame.mesh.centroid[0] - before == pytest.approx(0.05, abs=2e-3)


def test_a_mesh_follows_the_poses_and_the_scene():
    frame = frame_of(drop(), solid=[{"box": {"min": [1, -1, -1], "max": [2, 1, 1]}}])
    whole = frame.mesh
    frame.poses[0, 0, 3] -= 1
    assert whole.bounds[1, 0] > 0.05 > 0.01 > frame.mesh.bounds[1, 0]
    frame.scene = vf.load_scene(frame.scene, {"surface.cells_per_spacing": 4})
    assert frame.volume.cell_size == 0.005


def test_an_unchanged_frame_is_splatted_once(monkeypatch):
    calls = []
    splat = frame_module.splat_grid
    monkeypatch.setattr(frame_module, "splat_grid", lambda *a: calls.append(1) or splat(*a))
    frame = frame_of(drop(), solid=[{"sphere": {"center": [1, 0, 0], "radius": 0.1}}])
    vf.render(frame, size=SIZE)
    vf.render(frame, "raymarch:bounces=2", size=SIZE, camera=vf.Camera([0, 0, 1], [0, 0, 0]))
    assert frame.mesh is frame.mesh
    assert len(calls) == 1


def test_particles_that_have_blown_up_in_place_are_refused():
    frame = frame_of(drop())
    vf.render(frame, size=SIZE)
    frame.particles.positions[5, 1] = torch.nan
    with pytest.raises(vf.InputError, match="not finite, first at index 5"):
        vf.render(frame, size=SIZE)


def from_particles(**keys):
    return drop().requires_grad_(), lambda x: frame_of(x, **keys)


def from_a_splat():
    def frame(x):
        return vf.Frame(vf.splat(vf.Particles(x, spacing=0.02)), studio([0, 0.1, 0.5], **LOOK))

    return drop().requires_grad_(), frame


def from_an_array():
    def frame(values):
        volume = vf.Volume.from_dense(values, 0.01, [-0.1] * 3)
        return vf.Frame(volume, studio([0, 0.1, 0.5], **LOOK))

    radius = torch.tensor(block(21, 21, 21) - 10.5).norm(dim=1).view(21, 21, 21)
    return (1.25 - radius / 8).clamp(0, 1).requires_grad_(), frame


@pytest.mark.parametrize(
    "make",
    [from_particles, lambda: from_particles(**Z_UP), from_a_splat, from_an_array],
    ids=["particles", "other axes", "splat", "from_dense"],
)
def test_a_frame_serves_many_backward_passes_and_follows_an_optimiser(make):
    tensor, new_frame = make()
    kept = new_frame(tensor)
    first = gradient(loss_of(kept), tensor)
    assert first.any()
    assert torch.equal(gradient(loss_of(kept), tensor), first)
    with torch.no_grad():
        tensor *= 0.9
    stepped = gradient(loss_of(kept), tensor)
    assert not torch.equal(stepped, first)
    assert torch.equal(stepped, gradient(loss_of(new_frame(tensor)), tensor))


def test_a_backward_pass_is_that_of_the_picture_that_was_drawn():
    x = drop().requires_grad_()
    expected = gradient(loss_of(frame_of(x)), x)
    loss = loss_of(frame_of(x))
    with torch.no_grad():
        x *= 0.5
    assert torch.equal(gradient(loss, x), expected)


def test_a_simulated_frame_serves_a_second_backward_pass_with_its_history_retained():
    velocity = torch.tensor([0.3, -0.5, 0.0], requires_grad=True)
    thrown = vf.Particles(drop().float(), velocity.expand_as(drop()), spacing=0.02)
    frame = vf.Simulation(studio([0, 0.1, 0.5], **LOOK), thrown).advance(0.02)
    (first,) = torch.autograd.grad(loss_of(frame), velocity, retain_graph=True)
    assert first.any()
    assert torch.equal(gradient(loss_of(frame), velocity), first)


def test_a_first_look_in_inference_mode_costs_no_gradient():
    x = drop().requires_grad_()
    frame = frame_of(x)
    with torch.inference_mode():
        loss_of(frame)
    assert gradient(loss_of(frame), x).any()


def test_a_volume_keeps_its_second_derivatives():
    values = torch.rand(3, 3, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    volume = vf.Volume.from_dense(values.requires_grad_(), 1.0)
    (slope,) = torch.autograd.grad(volume.dense().pow(3).sum(), values, create_graph=True)
    assert torch.allclose(gradient(slope.sum(), values), 6 * values)


def test_a_volume_of_a_plain_buffer_is_a_copy():
    buffer = torch.full((4, 4, 4), 0.75)
    volume = vf.Volume.from_dense(buffer, 1.0)
    buffer.zero_()
    assert volume.dense().min() == 0.75


def aimed(position):
    return vf.Camera(position, [0, 0, 0])


def posed(matrix):
    return vf.Camera.from_matrix(matrix, [[30, 0, 16], [0, 30, 9], [0, 0, 1]], SIZE)


@pytest.mark.parametrize("make", [aimed, posed])
def test_a_camera_follows_its_tensors(make):
    tensor = torch.eye(4, dtype=torch.float64) if make is posed else torch.zeros(3)
    position = tensor[:3, 3] if make is posed else tensor
    position[2] = 0.5
    frame = frame_of(drop())
    kept = make(tensor.requires_grad_())
    before = loss_of(frame, camera=kept)
    with torch.no_grad():
        position += 0.03
    after = loss_of(frame, camera=kept)
    expected = loss_of(frame, camera=make(tensor))
    assert before != after == expected
    assert torch.equal(gradient(after, tensor), gradient(expected, tensor))


def test_a_tensor_is_never_detached_silently():
    ior = torch.tensor(1.4, requires_grad=True)
    for overrides in ({"material.ior": ior}, {"material": {"absorption": [1, ior, 1]}}):
        with pytest.raises(vf.InputError, match=r"overrides: material\..*no gradient.*parameters"):
            vf.load_scene(None, overrides)
    for call in (
        lambda: vf.Particles(drop(), spacing=ior),
        lambda: vf.Volume.from_dense(np.ones((2, 2, 2)), ior),
        lambda: vf.Frame(vf.Particles(drop()), poses=ior * torch.zeros(0, 4, 4)),
    ):
        with pytest.raises(vf.InputError, match="no gradient; detach"):
            call()
    with pytest.raises(vf.InputError, match=r"camera\.roll: has no gradient"):
        vf.Camera([0, 0, 1], [0, 0, 0], roll=ior)
    with pytest.raises(vf.InputError, match=r"camera\.position.*no gradient"):
        vf.Camera([0, ior, 1], [0, 0, 0])
    assert vf.load_scene(None, {"material.ior": ior.detach()}).material.ior == pytest.approx(1.4)


def lift_the_solid(frame):
    frame.poses[0, 1, 3] += 0.1


def replace_the_poses(frame):
    frame.poses = np.eye(4)[None]


def brake(frame):
    frame.particles.velocities *= 0.5


@pytest.mark.parametrize("write", [lift_the_solid, replace_the_poses, brake])
def test_writing_to_a_simulations_frame_is_refused_and_loses_nothing(write):
    sim = vf.Simulation(vf.load_scene("dam_break", {"fluid.spacing": 0.08}))
    untouched = sim.copy()
    untouched.advance(0.01)
    write(sim.advance(0.01))
    with pytest.raises(vf.InputError, match="only reports the simulation"):
        sim.advance(0.01)
    positions = sim.advance(0.01).particles.positions
    assert torch.equal(positions, untouched.advance(0.01).particles.positions)


@pytest.mark.parametrize("name", ["fluid.gravity", "initial"])
def test_a_simulation_refuses_to_go_on_with_outdated_tensors(name):
    gravity = torch.tensor([0, -9.81, 0], requires_grad=True)
    start = vf.Particles(drop().float().requires_grad_(), spacing=0.02)
    sim = vf.Simulation({"tank.min": [-1, -1, -1]}, start, {"fluid.gravity": gravity})
    with torch.no_grad():
        (start.positions if name == "initial" else gravity).mul_(0.9)
    with pytest.raises(vf.InputError, match=f"{name} has changed.*make a new Simulation"):
        sim.copy().advance(0.01)


def test_a_frame_takes_any_scene_in_the_worlds_axes():
    frame = frame_of(drop())
    frame.scene = {"solid": [{"box": {"min": [0, -1, -1], "max": [1, 1, 1]}}]}
    assert frame.mesh.bounds[1, 0] < 0.01
    with pytest.raises(vf.InputError, match="make a new Frame"):
        frame.scene = {"input.unit": "cm"}


def test_a_camera_follows_its_roll_and_has_no_attributes_that_do_nothing():
    camera = vf.Camera([0, 0.1, 0.5], [0.1, 0, 0], roll=(roll := torch.tensor(0.0)))
    before = vf.render(frame := frame_of(drop()), camera=camera, size=SIZE)
    roll += 180
    after = vf.render(frame, camera=camera, size=SIZE)
    assert torch.allclose(after.mask, before.mask.flip(0, 1), atol=0.5)
    with pytest.raises(AttributeError):
        camera.fov = 80


def test_a_splat_with_no_gradient_has_none():
    with torch.no_grad():
        volume = vf.splat(vf.Particles(drop().requires_grad_(), spacing=0.02))
    assert not volume.dense().requires_grad


def test_a_frame_that_has_been_drawn_can_be_pickled():
    frame = frame_of(drop().requires_grad_(), **Z_UP)
    image = vf.render(frame, size=SIZE)
    assert torch.equal(vf.render(pickle.loads(pickle.dumps(frame)), size=SIZE).color, image.color)

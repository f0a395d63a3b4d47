"""A frame's plain data, and a frame that is made from a simulation's layers."""

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.shapes import ball
from volfluid.core.layers import FrameLayers, SmokeLayer, SolidsLayer

SPHERE = {"sphere": {"center": [1, 0, 0], "radius": 0.1}}


def drop(velocity=(0.0, 0.0, 0.0)):
    points = torch.tensor(ball(3, 0.02))
    return vf.Particles(points, torch.tensor(velocity).expand_as(points), spacing=0.02)


def test_a_frames_data_keeps_the_volume_and_the_poses_that_it_had():
    frame = vf.Frame(drop(), {"solid": [SPHERE]})
    data = frame.data
    volume = data.volume
    frame.particles.positions[:, 0] += 0.5
    frame.poses[0, 1, 3] += 1

    assert data.volume is volume
    assert data.solids.poses[0, :3, 3].tolist() == [1, 0, 0]
    assert frame.data.solids.poses[0, :3, 3].tolist() == [1, 1, 0]
    shift = frame.data.mesh.vertices.mean(0) - data.mesh.vertices.mean(0)
    assert shift.tolist() == pytest.approx([0.5, 0, 0], abs=2e-3)  # a fifth of a voxel


def test_another_look_shares_the_volume_and_another_surface_does_not():
    frame = vf.Frame(drop())
    volume = frame.data.volume
    denser = frame.with_scene(vf.load_scene(frame.scene, {"material.ior": 1.5}))
    finer = frame.with_scene(vf.load_scene(frame.scene, {"surface.cells_per_spacing": 4}))

    assert denser.data.volume is volume
    assert finer.data.volume.cell_size == 0.005
    assert frame.with_scene(frame.scene, afresh=True).data.surface.stage == "particles"


def test_an_extrapolated_frame_has_moved_by_its_velocity():
    data = vf.Frame(drop(velocity=(2.0, 0.0, 0.0)), time=1.0).data
    later = data.extrapolated(0.05, data.solids.poses)

    assert later.time == 1.05
    shift = later.mesh.vertices.mean(0) - data.mesh.vertices.mean(0)
    assert shift.tolist() == pytest.approx([0.1, 0, 0], abs=2e-3)  # a fifth of a voxel


def test_a_frame_has_the_layers_that_it_was_made_from():
    scene = vf.load_scene({"solid": [SPHERE]})
    solids = SolidsLayer(np.eye(4)[None], np.ones((1, 6)))
    layers = FrameLayers(liquid=drop(), whitewater=drop(), solids=solids)
    data = vf.Frame.from_layers(layers, scene, number=3, time=0.1).data

    assert (data.number, data.time, data.texture, data.cubes) == (3, 0.1, None, None)
    assert data.liquid is layers.liquid
    assert data.whitewater is layers.whitewater
    assert np.array_equal(data.solids.poses, solids.poses)
    assert np.array_equal(data.solids.twists, solids.twists)


def test_smoke_is_a_frames_volume_and_solids_without_poses_stand_where_the_scene_puts_them():
    smoke = SmokeLayer(torch.rand(4, 5, 6), np.array([1.0, 2.0, 3.0]), cell_size=0.25)
    scene = vf.load_scene({"solid": [SPHERE]})
    frame = vf.Frame.from_layers(FrameLayers(smoke=smoke), scene, number=0, time=0.0)

    assert frame.data.liquid is None
    assert torch.equal(frame.volume.dense(), smoke.density)
    assert frame.volume.origin.tolist() == [1, 2, 3]
    assert frame.poses[0, :3, 3].tolist() == [1, 0, 0]


def test_a_frame_that_a_program_makes_keeps_its_volume_and_draws_its_texture():
    volume = vf.Volume.from_dense(torch.ones(4, 4, 4), 0.1)
    frame = vf.Frame(volume)
    frame.texture = torch.full((6, 8, 3), 0.5)
    assert frame.volume is volume
    darker, frame.texture = vf.render(frame, "texture", size=(8, 6)), torch.zeros(6, 8, 3)
    assert darker.srgb().max() < vf.render(frame, "texture", size=(8, 6)).srgb().min()

"""The automatic camera of particle files, and the floor of frames that are made one by one."""

import numpy as np
import PIL.Image
import pytest
import torch

import volfluid as vf
from tests.shapes import block
from volfluid.renderers.cameras.placement import camera_matrices
from volfluid.resolving import resolve


def on_film(scene, points):
    """Return where points lie in the picture, from -1 to 1 along each side."""
    camera = camera_matrices(resolve(scene).camera, 0, (160, 90))
    pose = np.array(camera["camera_to_world"])
    x, y, z = ((points - pose[:3, 3]) @ pose[:3, :3]).T
    return camera["intrinsics"][0][0] * np.stack([x / 80, y / 45], 1) / -z[:, None]


@pytest.mark.parametrize("scale", [0.002, 5.0])
@pytest.mark.parametrize("tank", [False, True])
def test_the_camera_closes_in_on_the_bulk(scale, tank):
    pool, random = block(40, 8, 16), np.random.default_rng(0)
    frames = [
        np.vstack([pool, random.uniform([-30, 0, -30], [70, 60, 46], (300, 3))]) for _ in range(5)
    ]
    frames[2] = np.vstack([frames[2], block(2, 40, 2) + np.array([20, 8, 8])])  # a brief jet
    keys = {"fluid.spacing": scale}
    keys |= (
        {"tank": {"min": [-40 * scale, 0, -40 * scale], "max": [80 * scale] * 3}} if tank else {}
    )
    scene = vf.Sequence([scale * one + 0.0 for one in frames], overrides=keys).scene
    assert 0.8 < np.abs(on_film(scene, scale * pool)).max() < 1


def test_liquid_that_travels_stays_in_view():
    frames = [block(8, 8, 8) + np.array([6 * t, 40 - t * t / 3, 1e5]) for t in range(12)]
    scene = vf.Sequence(np.array(frames)).scene
    assert all((np.abs(on_film(scene, one)).max(1) < 1).mean() > 0.95 for one in frames)


@pytest.mark.parametrize(("counts", "across"), [((40, 20, 1), 2), ((1, 20, 40), 0)])
def test_a_2d_simulation_is_seen_face_on(counts, across):
    scene = vf.Sequence(block(*counts, spacing=0.01)[None]).scene
    assert np.exp(-0.01 * scene.material.absorption[0]) < 0.5  # so that it shows
    camera = scene.camera
    back = np.subtract(camera.position, camera.look_at)
    assert back / np.linalg.norm(back) == pytest.approx(np.eye(3)[across], abs=1e-3)


def test_a_picture_takes_the_shape_of_its_plate(tmp_path):
    PIL.Image.new("RGB", (90, 240), "grey").save(tmp_path / "plate.png")
    scene = {"render.background": tmp_path / "plate.png"}
    assert vf.render(vf.Frame(vf.Particles(block(3, 3, 3)), scene), "screen").mask.shape == (
        640,
        240,
    )


def lone_scene(points, look_at, **keys):
    camera = {"position": np.add(look_at, [0.3, 0.5, 1.2]), "look_at": look_at}
    scene = vf.load_scene(None, {"camera": camera, **keys})
    return vf.Frame(vf.Particles(points, spacing=0.02), scene).resolved_scene(16 / 9)


@pytest.mark.parametrize("preset", ["lab", "outdoor"])
@pytest.mark.parametrize("place", [[0, 0.15, 0], [0, -0.05, 0], [700, 300, -900]])
def test_frames_under_a_fixed_camera_share_their_floor_and_their_tint(place, preset):
    """A cube falls past the point that is looked at, and spreads out."""
    cube = block(8, 8, 8)
    shapes = [cube - [0, -9, 0], cube - [-3, 2, 0], block(16, 2, 16) - [0, 7, 0]]
    frames = [0.02 * shape + place for shape in shapes]
    scenes = [lone_scene(one, place, environment={"preset": preset}) for one in frames]
    assert scenes[0] == scenes[1] == scenes[2]
    assert place[1] - 1 < scenes[0].environment.floor.height < frames[2][:, 1].min() + 0.02


KEYFRAMED = {"keyframes": [{"position": [0.3, 0.6, 1.2], "look_at": [0.1, 0.1, 0.1]}]}
FIXED = {"position": [0.3, 0.6, 1.2], "look_at": [0.1, 0.1, 0.1]}


@pytest.mark.parametrize("camera", [FIXED, KEYFRAMED])
@pytest.mark.parametrize("is_spacing_given", [True, False])
def test_the_frames_of_a_pour_share_their_floor_and_their_tint(camera, is_spacing_given):
    """It starts empty. An estimated spacing drifts across the step between two sizes of tile."""
    looks = []
    for side, apart, lift in [(0, 0.0395, 0), (3, 0.0394, 0.2), (6, 0.0396, 0.1), (9, 0.04, 0)]:
        points = block(side, side, side, spacing=apart) + np.array([0, lift, 0])
        particles = vf.Particles(points, spacing=0.0395 if is_spacing_given else None)
        scene = vf.Frame(particles, {"camera": camera}).resolved_scene(16 / 9)
        looks.append((scene.environment, scene.material))
    assert all(look == looks[0] for look in looks)


def test_views_from_near_and_far_share_the_look_that_suits_a_scenes_spacing():
    pool = vf.Particles(block(20, 4, 20, spacing=0.02), spacing=0.02)
    cameras = (FIXED | {"position": [0.3, 0.6, far]} for far in (0.5, 4))
    views = ({"camera": camera, "fluid.spacing": 0.02} for camera in cameras)
    near, far = (vf.Frame(pool, view).resolved_scene(1) for view in views)
    assert (near.environment, near.material) == (far.environment, far.material)


def test_zooming_in_leaves_the_tint_and_the_tiles_as_they_are():
    pool = vf.Particles(block(20, 4, 20, spacing=0.02), spacing=0.02)
    views = ({"camera": FIXED | {"fov": fov}} for fov in (60, 5))
    wide, narrow = (vf.Frame(pool, view).resolved_scene(1) for view in views)
    assert wide.material == narrow.material
    assert wide.environment.floor.tile == narrow.environment.floor.tile


def test_volumes_of_two_resolutions_share_their_floor_and_their_tint():
    volumes = (vf.Volume.from_dense(np.ones((n, n, n)), 0.2 / n, [0, 0.02, 0]) for n in (10, 40))
    coarse, fine = (vf.Frame(one, {"camera": FIXED}).resolved_scene(1) for one in volumes)
    assert (coarse.environment, coarse.material) == (fine.environment, fine.material)


def test_a_pool_on_the_ground_lies_on_its_floor_and_no_floor_buries_liquid():
    pool = block(20, 4, 20, spacing=0.02)
    assert 0 < lone_scene(pool, [0.2, 0.05, 0.2]).environment.floor.height < 0.02
    assert lone_scene(pool - [0, 0.1, 0], [0.2, 0.05, 0.2]).environment.floor.height < -0.1


def test_a_camera_that_is_given_shows_the_same_floor_in_each_frame():
    pose = np.eye(4)
    pose[:3, 3] = 0.1, 0.2, 1
    matrix = vf.Camera.from_matrix(pose, [[40, 0, 32], [0, 40, 18], [0, 0, 1]], (64, 36))
    for camera in (vf.Camera([0.1, 0.2, 1], [0.1, 0.2, 0]), matrix):
        cubes = (block(4, 4, 4, spacing=0.02) + np.array([x, 0.3 - x, 0]) for x in (0, 0.13))
        frames = (vf.Frame(vf.Particles(cube, spacing=0.02)) for cube in cubes)
        first, second = (vf.render(one, camera=camera, size=(64, 36)) for one in frames)
        assert torch.allclose(first.color[-4:, :8], second.color[-4:, :8], atol=0.01)

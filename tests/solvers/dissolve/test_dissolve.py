import pytest
import torch
import trimesh

import volfluid as vf
from tests.shapes import block
from volfluid.resolving import resolve_cubes
from volfluid.solids.dissolving import front_of, rotate_by_quaternions

BALL = {"sphere": {"center": [0, 0.3, 0], "radius": 0.2}}


def dissolved(duration=0.7, solid=(), **keys):
    tables = {
        "dissolve": {"duration": 0.5, "grid": 40} | keys,
        "time.duration": duration,
        "solid": solid,
    }
    return list(vf.simulate(vf.load_scene(None, tables | {"environment.floor.height": 0.0})))


def births(frames):
    counts = [0, *(len(frame.cubes) for frame in frames)]
    return [frame.cubes.positions[count:] for frame, count in zip(frames, counts, strict=False)]


def test_cubes_spawn_on_the_surface_and_in_the_band():
    frames = dissolved(**BALL, color=[0.1, 0.2, 0.3])
    front, born = front_of(resolve_cubes(frames[0].scene).dissolve), births(frames)
    assert len(frames[-1].cubes) > 1000
    assert (
        (torch.cat(born) - torch.tensor([0, 0.3, 0])).norm(dim=1) - 0.2
    ).abs().max() < 0.1 * 0.4 / 40
    for before, frame, points in zip(frames, frames[1:], born[1:], strict=False):
        arrival = front.arrival(points)  # which the stencil interpolates over short edges
        assert (
            (arrival > front.gone(before.time) - 0.005) & (arrival < front.gone(frame.time) + 0.005)
        ).all()
    assert frames[-1].cubes.attributes["color"].mean(0).tolist() == pytest.approx([0.1, 0.2, 0.3])


def test_the_count_does_not_follow_the_triangles(tmp_path):
    counts = []
    for turns in (0, 4):  # 256 times as many
        mesh = trimesh.creation.icosphere(1, 0.2)
        for _ in range(turns):
            mesh = mesh.subdivide()
        mesh.export(path := tmp_path / f"{turns}.ply")
        counts.append(len(dissolved(mesh={"path": str(path), "position": [0, 0.3, 0]})[-1].cubes))
    assert counts[1] == pytest.approx(counts[0], rel=0.05)


def test_a_solid_hides_what_is_behind_it():
    wall = {"box": {"min": [0, 0, 0.3], "max": [1, 1, 0.35]}}
    born = torch.cat(births(dissolved(solid=[wall], **BALL, camera={"position": [0, 0.3, 2]})))
    assert len(born) > 300
    assert born[:, 0].max() < 1e-3


@pytest.mark.parametrize(
    ("camera", "some"),
    [
        ({"position": [0, 0.3, 0.45]}, True),
        ({"position": [0.1, 0.3, 0]}, True),
        ({"position": [0, 0.3, 1], "look_at": [0, 0.3, 2]}, False),
    ],
    ids=["partly off screen", "partly behind", "wholly behind"],
)
def test_any_spawn_camera(camera, some):
    assert (len(dissolved(**BALL, camera=camera)[-1].cubes) > 0) == some


@pytest.mark.parametrize("name", ["hand_lowres.obj", "spot_control_mesh.obj"])
def test_cubes_come_to_rest_above_the_floor(data, name):
    mesh = {"path": str(data / "meshes" / name), "scale": 0.2, "position": [0, 0.2, 0]}
    cubes = dissolved(2.0, mesh=mesh, grid=24)[-1].cubes
    arms = (
        rotate_by_quaternions(cubes.attributes["rotation"], torch.tensor(block(2, 2, 2) - 1)[None])
        * cubes.attributes["size"][0]
    )
    assert -1e-9 <= (cubes.positions[:, None] + arms)[..., 1].min() < 1e-4
    assert cubes.velocities.norm(dim=1).median() < 0.1

"""Solids under their BVH, against testing every one of them, and the record of a hit."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

import volfluid as vf
from tests.shapes import ball, studio
from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Static, Table, Vectors, kernel, qd
from volfluid.renderers.features import Features
from volfluid.renderers.integrators.whitted.adaptive import render_adaptive
from volfluid.renderers.irradiance.layout import empty_lighting
from volfluid.renderers.renderer import Renderer
from volfluid.renderers.shapes.geometry import (
    EVERYTHING,
    SceneGeometry,
    build_geometry,
    intersect_geometry,
)
from volfluid.renderers.shapes.hit import AIR, FIRST_SOLID_MEDIUM, MISS, SOLID_MATERIAL, Ray
from volfluid.renderers.shapes.instances import make_instances
from volfluid.renderers.shapes.meshes import MeshCache
from volfluid.resolving import resolve_boundaries
from volfluid.solids.obstacles import Obstacles

pytestmark = pytest.mark.kernels

CPU = torch.device("cpu")
SCANNED = Features.MESHES | Features.GLASS
WITH_TREE = SCANNED | Features.SOLID_TREE
COLUMNS = {
    "distance": 0,
    "primitive": 1,
    "material": 2,
    "inside": 3,
    "point": slice(4, 7),
    "normal": slice(7, 10),
    "geometric_normal": slice(10, 13),
    "uv": slice(13, 15),
}


@kernel(features=(SCANNED, WITH_TREE))
def _cast(
    geometry: SceneGeometry, features: Static, origins: Vectors, directions: Vectors, out: Table
) -> None:
    for i in range(origins.shape[0]):
        ray = Ray(origins[i], directions[i], AIR)
        hit = intersect_geometry(geometry, features, ray, EVERYTHING, FAR)
        out[i, 0] = hit.distance
        out[i, 1] = float(hit.primitive)
        out[i, 2] = float(hit.material)
        out[i, 3] = float(hit.inside)
        for k in qd.static(range(3)):
            out[i, 4 + k] = hit.point[k]
            out[i, 7 + k] = hit.normal[k]
            out[i, 10 + k] = hit.geometric_normal[k]
        out[i, 13] = hit.uv.x
        out[i, 14] = hit.uv.y


def cast(geometry, origins, directions, features=WITH_TREE):
    out = torch.empty((len(origins), 15))
    rays = (torch.tensor(np.asarray(one), dtype=torch.float32) for one in (origins, directions))
    _cast(geometry, features, *rays, out)
    return {name: out[:, column].numpy() for name, column in COLUMNS.items()}


def instances_of(solids, cache=None):
    """Return them at a spacing of 1 m, so that all lengths keep their numbers."""
    boundaries = resolve_boundaries(vf.load_scene(None, {"solid": solids}))
    obstacles = Obstacles.of(boundaries, 1.0, np.zeros(3))
    return make_instances(obstacles.solids, 1.0, cache or MeshCache(), CPU)


def geometry_of(solids):
    return build_geometry(instances_of(solids), None, None, 1.0, np.zeros(3), CPU)


def random_rays(random, count):
    """Return rays from outside a cube of side 40 about the origin, through it."""
    outward = random.normal(size=(count, 3))
    origins = 50 * outward / np.linalg.norm(outward, axis=1, keepdims=True)
    directions = random.uniform(-20, 20, (count, 3)) - origins
    return origins, directions / np.linalg.norm(directions, axis=1, keepdims=True)


def to_sphere(origins, directions, centre, radius):
    along = ((centre - origins) * directions).sum(1)
    square = along**2 - ((centre - origins) ** 2).sum(1) + radius**2
    return np.where(square > 0, along - np.sqrt(np.abs(square)), np.inf)


def to_box(origins, directions, centre, half, degrees):
    rotation = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    planes = (np.array([[-half], [half]]) - (origins - centre) @ rotation) / (directions @ rotation)
    enter = planes.min(0).max(1)
    return np.where(enter < planes.max(0).min(1), enter, np.inf)


@pytest.fixture
def box_file(tmp_path):
    trimesh.creation.box([2, 3, 4]).export(tmp_path / "box.ply")
    return str(tmp_path / "box.ply")


@pytest.mark.parametrize("count", [3, 9, 33, 600])
def test_a_ray_meets_the_nearest_solid(box_file, count):
    random = np.random.default_rng(count)
    origins, directions = random_rays(random, 4000)
    solids = []
    distances = []
    for index in range(count):
        centre = random.uniform(-20, 20, 3)
        degrees = random.uniform(0, 360, 3)
        half = random.uniform(0.5, 2, 3)
        if index % 3 == 0:
            shape = {"sphere": {"center": centre.tolist(), "radius": half[0]}}
            distances.append(to_sphere(origins, directions, centre, half[0]))
        elif index % 3 == 1:
            shape = {"box": {"min": (centre - half).tolist(), "max": (centre + half).tolist()}}
            distances.append(to_box(origins, directions, centre, half, degrees))
        else:
            shape = {"mesh": {"path": box_file, "position": centre.tolist()}}
            distances.append(to_box(origins, directions, centre, np.array([1, 1.5, 2]), degrees))
        material = "glass" if index % 5 == 0 else "diffuse"
        solids.append(shape | {"rotation": degrees.tolist(), "material": material})

    geometry = geometry_of(solids)
    found = cast(geometry, origins, directions)
    nearest = np.min(distances, 0)
    expected = np.where(nearest < np.inf, np.argmin(distances, 0), MISS)
    agrees = found["primitive"] == expected
    hits = agrees & (expected != MISS)
    assert bool(geometry.solid_tree) == (count > 8)
    assert hits.sum() > 20
    assert (~agrees).sum() <= 2  # a triangle's edges are widened by 0.03 %
    # float32 resolves 4e-6 at these distances, and a grazing ray magnifies that.
    np.testing.assert_allclose(found["distance"][hits], nearest[hits], atol=2e-3)

    scanned = cast(geometry, origins, directions, SCANNED)
    np.testing.assert_array_equal(found["primitive"], scanned["primitive"])
    np.testing.assert_allclose(found["normal"], scanned["normal"], atol=1e-4)


def row_of_spheres(count):
    return [{"sphere": {"center": [3 * k, 0, 0], "radius": 1}} for k in range(count)]


def test_the_first_of_coinciding_solids_shows():
    geometry = geometry_of(row_of_spheres(40) * 2)
    found = cast(geometry, [[3 * k, 5, 0] for k in range(40)], [[0, -1, 0]] * 40)
    assert found["primitive"].tolist() == list(range(40))


def test_a_lower_count_hides_the_last_solids():
    geometry = replace(geometry_of(row_of_spheres(20)), count=18)
    assert cast(geometry, [[100, 0, 0]], [[-1, 0, 0]])["primitive"] == 17


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_ray_finds_the_liquid_among_solids_that_have_a_bvh(is_hidden):
    """On Vulkan, a loop over the solids that is miscompiled makes every ray miss the liquid."""
    # A pile of panes stands before the drop, and the last of nine balls may.
    panes = [
        {"box": {"min": [-1, -1, z], "max": [1, 1, z + 0.02]}, "material": "glass"}
        for z in (0.3, 0.4, 0.5, 0.6)
    ]
    centres = [[0.3 * k, 3, 0] for k in range(8)] + [[0, 0 if is_hidden else 4, 0.2]]
    balls = [{"sphere": {"center": centre, "radius": 0.05}} for centre in centres]
    drop = vf.Particles(ball(5, 0.02), spacing=0.02)
    frame = vf.Frame(drop, studio([0, 0, 2], fov=0.5, solid=panes + balls))

    context = Renderer().context(frame, (3, 3))
    traceable = context.prepared.with_liquid(Features.MARCHED)
    image = render_adaptive(context, traceable, empty_lighting(context.prepared))
    assert traceable.features.has_solid_tree
    assert (image.mask == (not is_hidden)).all()
    if not is_hidden:
        # All is clear under an even sky. The drop's surface is right to half a spacing.
        assert float(image.color.mean()) == pytest.approx(1, abs=0.01)
        assert float(image.depth[1, 1]) == pytest.approx(1.9, abs=0.01)


def test_thousands_of_solids_are_not_taken_for_cubes():
    found = cast(geometry_of(row_of_spheres(4200)), [[3 * 4199, 5, 0]], [[0, -1, 0]])
    assert found["material"] == SOLID_MATERIAL + 4199


def test_a_hit_on_a_sphere_has_its_longitude_and_latitude():
    # A quarter turn about y takes the sphere's own +x to the world's -z.
    sphere = {"sphere": {"center": [1, 2, 3], "radius": 2}, "rotation": [0, 90, 0]}
    normal = np.array([0, 0.5, -math.sqrt(0.75)])
    found = cast(geometry_of([sphere | {"material": "glass"}]), [[1, 2, 3] + 5 * normal], [-normal])
    assert found["point"][0] == pytest.approx([1, 2, 3] + 2 * normal, abs=1e-5)
    assert found["normal"][0] == pytest.approx(normal, abs=1e-5)
    assert found["geometric_normal"][0] == pytest.approx(normal, abs=1e-5)
    assert found["uv"][0] == pytest.approx([1 / 4, 1 / 3], abs=1e-5)
    assert found["inside"] == FIRST_SOLID_MEDIUM


def test_a_hit_on_a_box_has_its_place_on_the_face():
    geometry = geometry_of([{"box": {"min": [0, 0, 0], "max": [2, 4, 8]}}])
    found = cast(geometry, [[9, 1, 6], [0.5, 9, 6], [0.5, 3, 9]], -np.eye(3))
    np.testing.assert_allclose(found["uv"], [[0.25, 0.75], [0.75, 0.25], [0.25, 0.75]], atol=1e-5)
    np.testing.assert_allclose(found["normal"], np.eye(3), atol=1e-5)


def test_a_hit_on_a_mesh_has_its_triangles_normal_and_weights(tmp_path):
    ball = trimesh.creation.icosphere(2, 5.0)
    ball.export(tmp_path / "ball.ply")
    geometry = geometry_of([{"mesh": {"path": str(tmp_path / "ball.ply")}}])
    corners = geometry.corners[:-1].view(-1, 3, 3).double().numpy()
    points = np.einsum("k,fkd->fd", [0.7, 0.1, 0.2], corners)
    radial = points / np.linalg.norm(points, axis=1, keepdims=True)

    found = cast(geometry, 9 * radial, -radial)
    flat, _ = trimesh.triangles.normals(corners)
    np.testing.assert_allclose(found["uv"], np.tile([0.1, 0.2], (len(points), 1)), atol=1e-4)
    np.testing.assert_allclose(found["geometric_normal"], flat, atol=1e-4)
    assert np.abs(found["normal"] - radial).max() < np.abs(flat - radial).max() / 2


def test_instances_share_a_mesh_and_a_cache_keeps_it(box_file):
    solids = [{"mesh": {"path": box_file, "position": [9 * k, 0, 0]}} for k in range(3)]
    assert len(geometry_of(solids).corners) == len(geometry_of(solids[:1]).corners)
    cache = MeshCache()
    assert instances_of(solids, cache).meshes[2] is instances_of(solids, cache).meshes[0]

"""Meshes that the solids' tests share."""

import numpy as np
import trimesh

import volfluid as vf
from volfluid.resolving.boundaries import solid_settings
from volfluid.solids.shapes import geometry_of


def geometry(solid):
    """Return the geometry of a world scene's `[[solid]]`."""
    return geometry_of(solid_settings(solid))


def box(low, high, inward=False):
    mesh = trimesh.creation.box(bounds=[low, high])
    return trimesh.Trimesh(mesh.vertices, mesh.faces[:, ::-1] if inward else mesh.faces)


def without_top(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces[mesh.face_normals[:, 1] < 0.5])


def sheet(*corners):
    return trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]])


def saved(path, *parts):
    trimesh.util.concatenate(parts).export(path)
    return str(path)


def count_in(points, low, high):
    points = np.asarray(points)
    return int(((points > low) & (points < high)).all(1).sum())


def pool(size, spacing, **keys):
    """Return a tank of this `size` that is full, with as much room again above the liquid."""
    x, y, z = size
    tank = {"tank.max": [x, 2 * y, z], "fluid.spacing": spacing}
    return vf.load_scene(None, tank | {"liquid": [{"box": {"max": size}}]} | keys)


def seeded(scene):
    return vf.Simulation(scene).frame.particles.positions.numpy()

"""Read a mesh file of any known format, and check its triangles."""

import contextlib
import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from volfluid.core.errors import InputError
from volfluid.formats.checks import errors_naming
from volfluid.formats.files import cached_by_file, name_within
from volfluid.formats.input_file import open_file
from volfluid.formats.mesh_readers import gltf, usd
from volfluid.formats.mesh_readers.reader import load
from volfluid.formats.particles.readers.usd import LAYER_SUFFIXES

if TYPE_CHECKING:
    import trimesh

# For each upward axis that a file may have, the rotation that takes it to y.
_UPRIGHT = {
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
}


def read_mesh(
    path: Path, *, allow_empty: bool = False, rewind: bool = True, in_world: bool = False
) -> "trimesh.Trimesh":
    """Return the file's triangles with equal vertices merged. `rewind` winds them outward.

    `in_world` applies the unit and the upward axis that the file states, to give metres with y up.
    """
    mesh, metres, up = load(path)
    if len(mesh.faces) == 0:
        if allow_empty:
            return mesh
        raise InputError(f"{path}: holds no triangles, or is cut short; export it with its faces")
    if not np.isfinite(mesh.vertices).all():
        raise InputError(f"{path}: some vertices are not finite; repair the mesh")
    if mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.vertices):
        raise InputError(f"{path}: some faces name vertices that it lacks; export it again")
    mesh.merge_vertices(merge_tex=True, merge_norm=True)
    if not mesh.area > 0:
        raise InputError(
            f"{path}: its triangles have collapsed to points or lines; export it again, without "
            "compression, a scale of zero or a distant origin"
        )
    if in_world and (metres, up) != (1.0, "y"):
        if up not in _UPRIGHT or not 0 < metres < math.inf:
            raise InputError(f"{path}: states a unit of {metres:g} m with {up} up; correct that")
        mesh.vertices = metres * mesh.vertices @ np.transpose(_UPRIGHT[up])
    return wound_outward(mesh) if rewind else mesh


def wound_outward(mesh: "trimesh.Trimesh") -> "trimesh.Trimesh":
    """Return a closed mesh with its faces turned outward, and an open one as it is."""
    with np.errstate(all="ignore"):  # the volumes of mirrored parts may add up to zero
        if mesh.is_watertight and not (mesh.is_winding_consistent and mesh.volume > 0):
            mesh = mesh.copy()
            mesh.fix_normals(multibody=False)
    return mesh


@cached_by_file(64)
def _linked_layers(path: Path) -> list[Path]:
    with contextlib.suppress(InputError), errors_naming(path):  # which reading it will report
        return usd.layer_files(open_file(path))[1:]
    return []


def companion_files(path: Path) -> list[str]:
    """Return the files that a mesh cannot be read without, relative to its folder."""
    suffix = path.suffix.lower()
    if suffix in LAYER_SUFFIXES:
        layers = (name_within(layer, path.parent) for layer in _linked_layers(path))
        return [name for name in layers if name]
    if suffix == ".gltf":
        buffers = gltf.buffer_files(path)
        return [name for name in buffers if ".." not in name and (path.parent / name).is_file()]
    return []

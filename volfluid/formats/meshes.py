"""Read a mesh and check it, and write OBJ, PLY, VTP, STL and GLB."""

import contextlib
import io
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from volfluid.core.display import srgb_bytes
from volfluid.core.errors import InputError
from volfluid.core.mesh import Mesh, face_normals, per_corner
from volfluid.formats.files import cached_by_file, name_within, write_bytes
from volfluid.formats.mesh_readers import gltf, usd
from volfluid.formats.mesh_readers.reader import load
from volfluid.formats.obj import write_obj
from volfluid.formats.particles.cloud import Arrays
from volfluid.formats.particles.reader import blaming, open_file
from volfluid.formats.ply import write_ply
from volfluid.formats.vtk import write_vtp

if TYPE_CHECKING:
    import trimesh

CARRY_ATTRIBUTES = ".ply", ".vtp"
# By a file's upward axis, the turn that makes it y.
_UPRIGHT = {
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
}
_STL_FACET = (
    "facet normal %.7g %.7g %.7g\nouter loop\n"
    + "vertex %.15g %.15g %.15g\n" * 3
    + "endloop\nendfacet"
)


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
    with contextlib.suppress(InputError), blaming(path):  # which reading it will report
        return usd.layer_files(open_file(path))[1:]
    return []


def companion_files(path: Path) -> list[str]:
    """Return the files that a mesh cannot be read without, relative to its folder."""
    suffix = path.suffix.lower()
    if suffix in usd.LAYERS:
        return [name for one in _linked_layers(path) if (name := name_within(one, path.parent))]
    names = gltf.buffer_files(path) if suffix == ".gltf" else []
    return [name for name in names if ".." not in name and (path.parent / name).is_file()]


def _write_text_stl(path: Path, mesh: Mesh) -> None:
    corners = per_corner(mesh.vertices, mesh.faces).cpu()
    text = io.BytesIO()
    np.savetxt(text, np.hstack([face_normals(corners), corners.flatten(1)]), _STL_FACET)
    write_bytes(path, b"solid volfluid\n", text.getbuffer(), b"endsolid volfluid\n")


def _write_stl(path: Path, mesh: Mesh) -> None:
    corners = per_corner(mesh.vertices, mesh.faces)
    rows = np.zeros(
        len(corners), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")]
    )
    rows["normal"], rows["corners"] = face_normals(corners).cpu(), corners.cpu()
    write_bytes(path, b"volfluid".ljust(80), struct.pack("<I", len(rows)), rows.data)


def _write_glb(path: Path, mesh: Mesh, far: bool) -> None:
    import trimesh

    scene = trimesh.Scene()
    if len(mesh.faces):  # glTF holds float32, so a far mesh is stored about its middle
        middle, place = mesh.vertices.median(0).values * far, np.eye(4)
        place[:3, 3] = middle.cpu()
        centred: Any = replace(mesh, vertices=mesh.vertices - middle).to_trimesh()
        if mesh.colors is not None:  # which glTF holds as linear values
            centred.visual.vertex_colors = (mesh.colors * 255).round().byte().numpy()
        scene.add_geometry(centred, geom_name="liquid", transform=place)
    exchange: Any = trimesh.exchange.gltf
    write_bytes(path, exchange.export_glb(scene, include_normals=True))


def write_mesh(path: Path, mesh: Mesh, resolution: float, attributes: Arrays) -> None:
    """Write the format that the suffix names, true to `resolution` where the format allows.

    The per-vertex `attributes` are for the formats that `CARRY_ATTRIBUTES`.
    """
    far = len(mesh.faces) > 0 and float(mesh.vertices.abs().max()) * 2**-24 > resolution
    if path.suffix == ".obj":
        write_obj(path, mesh, min(max(math.ceil(-math.log10(resolution)), 1), 9))
    elif path.suffix in CARRY_ATTRIBUTES:
        vertices = (mesh.vertices if far else mesh.vertices.float()).cpu().numpy()
        faces, normals = mesh.faces.cpu().numpy(), mesh.normals.cpu().numpy()
        rgb = None if mesh.colors is None else srgb_bytes(mesh.colors)
        if path.suffix == ".vtp":
            colors = {} if rgb is None else {"color": rgb}
            write_vtp(path, vertices, faces, normals, colors | attributes)
        else:
            colors = {} if rgb is None else dict(zip(("red", "green", "blue"), rgb.T, strict=True))
            short = {"v" if name == "velocity" else name: rows for name, rows in attributes.items()}
            write_ply(path, {"": vertices, "n": normals, **colors, **short}, faces)
    elif path.suffix == ".stl" and far:  # binary STL holds only float32
        _write_text_stl(path, mesh)
    elif path.suffix == ".stl":
        _write_stl(path, mesh)
    else:
        _write_glb(path, mesh, far)

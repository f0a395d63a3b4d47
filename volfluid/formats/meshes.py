"""Load a mesh in VTK or any format that trimesh reads, and write OBJ, PLY, VTP, STL and GLB."""

import json
import math
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from volfluid.core.display import srgb_bytes
from volfluid.core.errors import InputError, log
from volfluid.core.mesh import Mesh, face_normals, per_corner
from volfluid.formats.files import write_bytes
from volfluid.formats.obj import write_obj
from volfluid.formats.particles.cloud import Arrays
from volfluid.formats.particles.reader import blaming, open_file
from volfluid.formats.particles.readers.vtk import LEGACY, XML, vtk_triangles
from volfluid.formats.particles.readers.wavefront import obj_triangles
from volfluid.formats.ply import write_ply
from volfluid.formats.vtk import write_vtp

if TYPE_CHECKING:
    import trimesh

CARRY_ATTRIBUTES = ".ply", ".vtp"
_COUNTS_BACK = re.compile(r"^[ \t]*f[ \t][^#\n]*-", re.M)


def _is_cut_short(path: Path) -> bool:
    """Tell whether a file is shorter than its own header or framing says."""
    data, suffix = path.read_bytes(), path.suffix.lower()
    if suffix == ".glb":
        return data.startswith(b"glTF") and len(data) < int.from_bytes(data[8:12], "little")
    if suffix == ".stl" and data.lstrip()[:5].lower() == b"solid" and data[:1024].isascii():
        return b"\0" not in data[:1024] and b"endsolid" not in data[-1024:].lower()
    if suffix == ".stl":
        return len(data) < 84 + 50 * int.from_bytes(data[80:84], "little")
    header, _, body = data.partition(b"end_header")
    if suffix == ".ply" and b"format ascii" in header:
        rows = sum(map(int, re.findall(rb"^element \w+ +(\d+)", header, re.M)))
        return len(body.strip().splitlines()) < rows
    return False


def companion_files(path: Path) -> list[str]:
    """Return the files that a mesh cannot be read without, relative to its folder."""
    if path.suffix.lower() != ".gltf":
        return []
    try:
        named = [buffer.get("uri", "") for buffer in json.loads(path.read_bytes())["buffers"]]
    except (ValueError, LookupError, TypeError, AttributeError):  # which `read_mesh` reports
        return []
    names = (unquote(uri) for uri in named if not uri.startswith("data:"))
    return [name for name in names if ".." not in name and (path.parent / name).is_file()]


def _loaded(path: Path) -> "trimesh.Trimesh":
    import trimesh

    file = open_file(path)
    with blaming(path):
        if file.head.startswith((LEGACY, XML)):
            return trimesh.Trimesh(*vtk_triangles(file), process=False)
        # trimesh counts a negative index from the end of the whole file.
        if path.suffix.lower() == ".obj" and _COUNTS_BACK.search(file.text or ""):
            return trimesh.Trimesh(*obj_triangles(file.text or ""), process=False)
    try:
        return trimesh.load_mesh(path, process=False)
    except Exception as error:  # its readers fail on a damaged file with errors of every type
        raise InputError(
            f"{path}: is cut short, or not a mesh ({error}); save it again as OBJ, PLY or STL"
        ) from error


def read_mesh(path: Path, *, allow_empty: bool = False, rewind: bool = True) -> "trimesh.Trimesh":
    """Return the file's triangles with equal vertices merged. `rewind` winds them outward."""
    if path.is_file() and _is_cut_short(path):
        raise InputError(f"{path}: is cut short; export or copy it again")
    mesh = _loaded(path)
    if len(mesh.faces) == 0:
        if allow_empty:
            return mesh
        raise InputError(f"{path}: holds no triangles, or is cut short; export it with its faces")
    if not np.isfinite(mesh.vertices).all():
        raise InputError(f"{path}: some vertices are not finite; repair the mesh")
    mesh.merge_vertices(merge_tex=True, merge_norm=True)
    if rewind and mesh.is_watertight and not (mesh.is_winding_consistent and mesh.volume > 0):
        mesh.fix_normals(multibody=False)
    return mesh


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
    gltf: Any = trimesh.exchange.gltf
    write_bytes(path, gltf.export_glb(scene, include_normals=True))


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
    elif path.suffix == ".stl":
        if far:
            log.warning("STL's float32 is too coarse this far from the origin; prefer OBJ or PLY")
        _write_stl(path, mesh)
    else:
        _write_glb(path, mesh, far)

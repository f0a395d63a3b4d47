"""Write a mesh as OBJ, PLY, VTP, STL or GLB."""

import io
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from volfluid.core.color.tone_mapping import srgb_bytes
from volfluid.core.mesh import Mesh, face_normals, per_corner
from volfluid.formats.files import write_bytes
from volfluid.formats.particles.point_cloud import Arrays
from volfluid.formats.writers.obj import write_obj
from volfluid.formats.writers.ply import write_ply
from volfluid.formats.writers.vtk import write_vtp

CARRY_ATTRIBUTES = ".ply", ".vtp"
_FLOAT32_PRECISION = 2**-24
_STL_TEXT_FACET = (
    "facet normal %.7g %.7g %.7g\nouter loop\n"
    + "vertex %.15g %.15g %.15g\n" * 3
    + "endloop\nendfacet"
)
_STL_BINARY_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def _write_text_stl(path: Path, mesh: Mesh) -> None:
    corners = per_corner(mesh.vertices, mesh.faces).cpu()
    text = io.BytesIO()
    np.savetxt(text, np.hstack([face_normals(corners), corners.flatten(1)]), _STL_TEXT_FACET)
    write_bytes(path, b"solid volfluid\n", text.getbuffer(), b"endsolid volfluid\n")


def _write_binary_stl(path: Path, mesh: Mesh) -> None:
    corners = per_corner(mesh.vertices, mesh.faces)
    facets = np.zeros(len(corners), _STL_BINARY_FACET)
    facets["normal"] = face_normals(corners).cpu()
    facets["corners"] = corners.cpu()
    write_bytes(path, b"volfluid".ljust(80), struct.pack("<I", len(facets)), facets.data)


def _write_glb(path: Path, mesh: Mesh, *, is_far: bool) -> None:
    """glTF holds float32, so a mesh that is far from the origin is stored about its middle."""
    import trimesh

    scene = trimesh.Scene()
    if len(mesh.faces):
        transform = np.eye(4)
        if is_far:
            middle = mesh.vertices.median(0).values
            transform[:3, 3] = middle.cpu()
            mesh = replace(mesh, vertices=mesh.vertices - middle)
        geometry: Any = mesh.to_trimesh()
        if mesh.colors is not None:  # which glTF holds as linear values
            geometry.visual.vertex_colors = (mesh.colors * 255).round().byte().numpy()
        scene.add_geometry(geometry, geom_name="liquid", transform=transform)
    exchange: Any = trimesh.exchange.gltf
    write_bytes(path, exchange.export_glb(scene, include_normals=True))


def _write_with_attributes(path: Path, mesh: Mesh, attributes: Arrays, *, is_far: bool) -> None:
    """Write PLY or VTP, with double precision only where it is needed."""
    vertices = (mesh.vertices if is_far else mesh.vertices.float()).cpu().numpy()
    faces = mesh.faces.cpu().numpy()
    normals = mesh.normals.cpu().numpy()
    rgb = None if mesh.colors is None else srgb_bytes(mesh.colors)

    if path.suffix == ".vtp":
        colors = {} if rgb is None else {"color": rgb}
        write_vtp(path, vertices, faces, normals, colors | attributes)
        return

    columns = {"": vertices, "n": normals}  # which become x, y, z and nx, ny, nz
    if rgb is not None:
        columns.update(zip(("red", "green", "blue"), rgb.T, strict=True))
    for name, values in attributes.items():
        columns["v" if name == "velocity" else name] = values
    write_ply(path, columns, faces)


def write_mesh(path: Path, mesh: Mesh, resolution: float, attributes: Arrays) -> None:
    """Write the format that the suffix names, true to `resolution` where the format allows.

    The per-vertex `attributes` are for the formats that `CARRY_ATTRIBUTES`.
    """
    reach = float(mesh.vertices.abs().max()) if len(mesh.faces) else 0.0
    is_far = reach * _FLOAT32_PRECISION > resolution
    if path.suffix == ".obj":
        decimals = math.ceil(-math.log10(resolution))
        write_obj(path, mesh, min(max(decimals, 1), 9))
    elif path.suffix in CARRY_ATTRIBUTES:
        _write_with_attributes(path, mesh, attributes, is_far=is_far)
    elif path.suffix == ".stl" and is_far:  # binary STL holds only float32
        _write_text_stl(path, mesh)
    elif path.suffix == ".stl":
        _write_binary_stl(path, mesh)
    else:
        _write_glb(path, mesh, is_far=is_far)

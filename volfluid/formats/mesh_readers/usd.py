"""USD: the visible meshes of a stage, as they stand at its start."""

import zipfile
from pathlib import Path

import numpy as np

from volfluid.formats.checks import MalformedFile
from volfluid.formats.files import file_identity
from volfluid.formats.helper import call_helper
from volfluid.formats.input_file import InputFile, with_linked_files
from volfluid.formats.mesh_readers.pieces import MeshFile, joined, notice_rounding, placed
from volfluid.formats.particles.readers.usd import (
    LAYER_MAGIC,
    LAYER_SUFFIXES,
    NO_USD,
    has_usd,
    layer_links,
    layer_path,
)
from volfluid.formats.polygons import triangulated

PACKAGE = ".usdz"


def layer_files(file: InputFile) -> list[Path]:
    """Return a layer and all that it names. They must lie in its folder."""
    if not has_usd():
        raise MalformedFile(f"is USD, which {NO_USD}")
    if not file.head.startswith(LAYER_MAGIC):
        raise MalformedFile("is cut short, or is no USD file; copy it again")
    return with_linked_files(file, layer_links)


def _root_layer(package: InputFile) -> InputFile:
    """Unpack the layers of a .usdz file, of which the first is the stage's own."""
    with zipfile.ZipFile(package.path) as archive:
        members = archive.infolist()
        layers = [one for one in members if one.filename.lower().endswith(LAYER_SUFFIXES)]
        if not layers or any(one.compress_type != zipfile.ZIP_STORED for one in layers):
            raise MalformedFile("is a zip file but no USD package; unzip it, and name its layer")
        paths = [archive.extract(one, package.scratch) for one in layers]
    return InputFile(Path(paths[0]), folder=package.scratch.resolve())


def read_usd(file: InputFile) -> MeshFile:
    """Return a stage's visible meshes as one, with the stage's unit and upward axis."""
    root = _root_layer(file) if file.path.suffix.lower() == PACKAGE else file
    identity = tuple(map(file_identity, layer_files(root)))
    stage = call_helper("usd_meshes.meshes", layer_path(root), identity)
    if stage["others"]:
        name, kind = stage["others"][0]
        raise MalformedFile(
            f"has the {kind} {name}, and only Mesh prims are read; convert it to a mesh, or hide it"
        )
    meshes = []
    for prim in stage["meshes"]:
        points = prim["points"].astype(np.float64)
        faces = triangulated(points, prim["counts"], prim["indices"])
        meshes.append(placed(points, faces[:, ::-1] if prim["is_left"] else faces, prim["matrix"]))
    notice_rounding(file.path, [prim["points"] for prim in stage["meshes"]])
    return MeshFile(joined(meshes), stage["metres"], stage["up"])

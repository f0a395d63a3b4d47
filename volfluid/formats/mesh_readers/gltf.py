"""What a glTF file needs in order to be read. trimesh reads it."""

import contextlib
import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from volfluid.formats.checks import MalformedFile

SUFFIXES = ".gltf", ".glb"
DRACO = "KHR_draco_mesh_compression"
# What trimesh passes over, so that the triangles would be wrong or missing.
_MESHOPT = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
_INSTANCING = {"EXT_mesh_gpu_instancing"}
_ENCODINGS = "normalized", "sparse"


def _header(path: Path) -> dict[str, Any]:
    """Return the file's JSON, or nothing if it is damaged, which reading it will report."""
    data = path.read_bytes()
    if data.startswith(b"glTF"):
        data = data[20 : 20 + int.from_bytes(data[12:16], "little")]
    with contextlib.suppress(ValueError, TypeError):
        return dict(json.loads(data))
    return {}


def buffer_files(path: Path) -> list[str]:
    """Return the files that hold its vertices, relative to its folder."""
    try:
        named = [buffer.get("uri", "") for buffer in _header(path)["buffers"]]
    except (LookupError, TypeError, AttributeError):  # which reading it will report
        return []
    return [unquote(uri) for uri in named if uri and not uri.startswith("data:")]


def _position_accessors(header: dict[str, Any]) -> list[dict[str, Any]]:
    primitives = (one for mesh in header.get("meshes", ()) for one in mesh["primitives"])
    indices = (one["attributes"].get("POSITION") for one in primitives)
    return [header["accessors"][index] for index in indices if index is not None]


def checked_extensions(path: Path) -> set[str]:
    """Return the extensions that a file uses, and refuse it if it cannot be read rightly."""
    header = _header(path)
    used = set(header.get("extensionsUsed", ()))
    required = set(header.get("extensionsRequired", ()))  # otherwise it has plain data as well
    if unread := (required & _MESHOPT) | (used & _INSTANCING):
        raise MalformedFile(
            f"uses the extension {min(unread)}, which is not read; export it without"
        )
    for encoding in _ENCODINGS:
        if any(accessor.get(encoding) for accessor in _position_accessors(header)):
            raise MalformedFile(
                f"has {encoding} positions, which are not read; export plain floats"
            )
    for name in buffer_files(path):
        if not (path.parent / name).is_file():
            raise MalformedFile(f"names {name!r}, which is missing; copy that file too")
    return used

"""What a glTF file needs in order to be read. trimesh reads it."""

import contextlib
import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from volfluid.formats.particles.cloud import Malformed

SUFFIXES = ".gltf", ".glb"
DRACO = "KHR_draco_mesh_compression"
# Extensions without which the triangles would be wrong or missing, and which trimesh lacks.
_UNREAD = "EXT_meshopt_compression", "KHR_meshopt_compression", "EXT_mesh_gpu_instancing"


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


def checked_extensions(path: Path) -> list[str]:
    """Return the extensions that a file uses, and refuse it if one of them cannot be read."""
    used = list(_header(path).get("extensionsUsed", ()))
    for name in _UNREAD:
        if name in used:
            raise Malformed(f"uses the extension {name}, which is not read; export it without")
    for name in buffer_files(path):
        if not (path.parent / name).is_file():
            raise Malformed(f"names {name!r}, which is missing; copy that file too")
    return used

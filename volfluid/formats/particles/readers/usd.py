"""USD: the Points of a stage, or else its instancers' positions or its meshes' vertices."""

import importlib.util
import math
from pathlib import Path

from volfluid.core.limits import require_memory
from volfluid.formats.files import copy_file, file_identity
from volfluid.formats.helper import ask
from volfluid.formats.particles.cloud import Cloud, Malformed
from volfluid.formats.particles.format import (
    Format,
    ParticleFile,
    Stack,
    reachable,
    require_frames,
)
from volfluid.formats.particles.groups import choose_groups
from volfluid.formats.particles.statement import Statement, rounded_length

NO_USD = "needs usd-core; install it with: pip install 'volfluid[usd]'"
_SUFFIXES = ".usd", ".usda", ".usdc"


def has_usd() -> bool:
    return importlib.util.find_spec("pxr") is not None


def layer_path(file: ParticleFile) -> Path:
    """Return the file under a suffix that USD knows."""
    if file.path.suffix.lower() in _SUFFIXES and not file.is_zipped:
        return file.path
    if not (copy := file.scratch / "layer.usd").exists():
        copy_file(file.seekable, copy)
    return copy


def layer_links(file: ParticleFile) -> list[str]:
    if file.head.startswith(b"#usda"):  # which is parsed as a whole
        require_memory(2 * file.seekable.stat().st_size, "reading it", "convert it to .usdc")
    is_layer = file.head.startswith(FORMATS[0].magic)
    names: list[str] = ask("usd_files.links", layer_path(file)) if is_layer else []
    if not is_layer or (names and layer_path(file) != file.path):
        raise Malformed(
            f"has the layer {file.path.name!r}; merge the stage with 'usdcat --flatten'"
        )
    return names


def _statement(length: float | None, up: str | None) -> Statement:
    if length is not None and not 0 < length < math.inf:
        raise Malformed(f"its metersPerUnit is {length:g}; correct it to a length above 0")
    if up not in (None, "y", "z"):
        raise Malformed(f"its upAxis is {up!r}; correct it to Y or Z")
    return Statement(length and rounded_length(length), up)


def _stack(file: ParticleFile) -> Stack:
    if not has_usd():
        raise Malformed(f"is USD, which {NO_USD}")
    files, path = reachable(file, layer_links), layer_path(file)
    identity = tuple(map(file_identity, files))
    stage = ask("usd_files.prims", path, identity)
    if not stage["codes"]:
        raise Malformed("has no Points prim; export the particles as points")
    chosen, notice = choose_groups(stage["codes"], file.selection.groups, "bodies")
    codes = sorted({code for name in chosen for code in stage["codes"][name]})
    require_frames(len(codes) or 1)
    stated = _statement(stage["metres"], stage["up"])

    def read(index: int) -> Cloud:
        code = codes[index] if codes else None
        parts = (ask("usd_files.points", path, identity, name, code) for name in chosen)
        cloud = Cloud.merged([Cloud.from_named(named, x) for x, named in parts], notice)
        cloud.stated = stated
        return cloud

    times = [code / stage["rate"] for code in codes] if codes and stage["rate"] > 0 else None
    numbers = (
        [int(code) for code in codes] if times and all(c.is_integer() for c in codes) else None
    )
    return Stack(len(codes) or 1, read, times, numbers, lambda _: files)


FORMATS = (Format(_SUFFIXES, magic=(b"#usda", b"PXR-USDC"), stack=_stack),)

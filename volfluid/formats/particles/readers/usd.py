"""USD: the Points of a stage, or else its instancers' positions or its meshes' vertices."""

import importlib.util
import math
from pathlib import Path

from volfluid.core.limits import require_memory
from volfluid.formats.checks import MalformedFile, require_frames
from volfluid.formats.files import copy_file, file_identity
from volfluid.formats.helper import call_helper
from volfluid.formats.input_file import InputFile, with_linked_files
from volfluid.formats.particles.format import Format, FrameStack
from volfluid.formats.particles.groups import choose_groups
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.stated_units import StatedUnits, rounded_length

NO_USD = "needs usd-core; install it with: pip install 'volfluid[usd]'"
LAYER_SUFFIXES = ".usd", ".usda", ".usdc"
LAYER_MAGIC = b"#usda", b"PXR-USDC"


def has_usd() -> bool:
    return importlib.util.find_spec("pxr") is not None


def layer_path(file: InputFile) -> Path:
    """Return the file under a suffix that USD knows."""
    if file.path.suffix.lower() in LAYER_SUFFIXES and not file.is_zipped:
        return file.path
    if not (copy := file.scratch / "layer.usd").exists():
        copy_file(file.seekable, copy)
    return copy


def layer_links(file: InputFile) -> list[str]:
    """Return the layers that a layer names. One that must be copied to be read may name none."""
    if file.head.startswith(b"#usda"):  # which is parsed as a whole
        require_memory(2 * file.seekable.stat().st_size, "reading it", "convert it to .usdc")
    is_layer = file.head.startswith(LAYER_MAGIC)
    names: list[str] = call_helper("usd_files.links", layer_path(file)) if is_layer else []
    if not is_layer or (names and layer_path(file) != file.path):
        raise MalformedFile(
            f"has the layer {file.path.name!r}; merge the stage with 'usdcat --flatten'"
        )
    return names


def _statement(length: float | None, up: str | None) -> StatedUnits:
    if length is not None and not 0 < length < math.inf:
        raise MalformedFile(f"its metersPerUnit is {length:g}; correct it to a length above 0")
    if up not in (None, "y", "z"):
        raise MalformedFile(f"its upAxis is {up!r}; correct it to Y or Z")
    return StatedUnits(length and rounded_length(length), up)


def _stack(file: InputFile) -> FrameStack:
    """Return a frame for each time code at which the liquid's points have a sample."""
    if not has_usd():
        raise MalformedFile(f"is USD, which {NO_USD}")
    files = with_linked_files(file, layer_links)
    path = layer_path(file)
    identity = tuple(map(file_identity, files))
    stage = call_helper("usd_files.prims", path, identity)
    if not stage["codes"]:
        raise MalformedFile("has no Points prim; export the particles as points")

    chosen, notice = choose_groups(stage["codes"], file.options.groups, "bodies")
    codes = sorted({code for name in chosen for code in stage["codes"][name]})
    require_frames(len(codes) or 1)
    stated = _statement(stage["metres"], stage["up"])

    def read(index: int) -> PointCloud:
        code = codes[index] if codes else None
        parts = []
        for name in chosen:
            positions, named = call_helper("usd_files.points", path, identity, name, code)
            parts.append(PointCloud.from_named(named, positions))
        cloud = PointCloud.merged(parts, notice)
        cloud.stated = stated
        return cloud

    times = None
    numbers = None
    if codes and stage["rate"] > 0:
        times = [code / stage["rate"] for code in codes]
        if all(code.is_integer() for code in codes):
            numbers = [int(code) for code in codes]
    return FrameStack(len(codes) or 1, read, times, numbers, lambda _: files)


FORMATS = (Format(LAYER_SUFFIXES, magic=LAYER_MAGIC, stack=_stack),)

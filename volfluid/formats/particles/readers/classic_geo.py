"""Houdini's classic geometry, version 5, as partio and SPlisHSPlasH write it."""

import io
import re
import shlex
import struct
from typing import IO, Any

import numpy as np

from volfluid.core.text import decode
from volfluid.formats.checks import MalformedFile, require_count
from volfluid.formats.particles.format import Format, one_frame
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.vectors import squeeze_column

# The types of attribute.
_FLOAT = 0
_INT = 1
_INDEX = 4  # into a table of strings
_VECTOR = 5


def _unpack(file: IO[bytes], layout: str) -> tuple[Any, ...]:
    """Read big-endian values, in a `layout` of the `struct` module."""
    return struct.unpack(f">{layout}", file.read(struct.calcsize(f">{layout}")))


def _string(file: IO[bytes]) -> bytes:
    (length,) = _unpack(file, "H")
    return file.read(length)


def _attribute(file: IO[bytes]) -> tuple[str, str, int]:
    """Read the definition of an attribute. Return its name, its NumPy type and its width."""
    name = decode(_string(file))
    width, kind = _unpack(file, "Hi")
    kind &= 0xFFFF  # the upper half says what the numbers mean
    if kind == _INDEX:
        (strings,) = _unpack(file, "i")
        for _ in range(strings):
            _string(file)
    elif kind in (_FLOAT, _INT, _VECTOR):
        file.read(4 * width)  # its default
    else:
        raise MalformedFile(f"its attribute {name!r} has the unknown type {kind}; delete that")
    return name, ">f4" if kind in (_FLOAT, _VECTOR) else ">i4", width


def read_classic_binary(data: bytes) -> PointCloud:
    """Read a .bgeo file. Each point is x, y, z and w, and then its attributes."""
    file = io.BytesIO(data)
    _, version, count, _, _, _, attribute_count, _, _, _ = _unpack(file, "5s9i")
    if version != 5:
        raise MalformedFile(f"is classic bgeo of version {version}; save it as version 5")
    attributes = [_attribute(file) for _ in range(attribute_count)]

    # The fields are numbered, since names may repeat.
    fields = [(str(index), code, (width,)) for index, (_, code, width) in enumerate(attributes)]
    point = np.dtype([("xyzw", ">f4", (4,)), *fields])
    require_count(count, len(data) - file.tell(), point.itemsize)
    points = np.frombuffer(data, point, count, file.tell())

    named = {name: squeeze_column(points[str(i)]) for i, (name, _, _) in enumerate(attributes)}
    return PointCloud.from_named(named, points["xyzw"][:, :3])


def read_classic_text(text: str) -> PointCloud:
    """Read a .geo file. A line for each attribute is followed by a line for each point."""
    header = re.search(r"NPoints\s+(\d+).*?NPointAttrib\s+(\d+)[^\n]*\n", text[:1000], re.S)
    if header is None:
        raise MalformedFile("its PGEOMETRY header is cut short; export it again")
    count, attribute_count = map(int, header.groups())
    lines = [line for line in text[header.end() :].split("\n") if line.strip()]
    if attribute_count:
        lines = lines[1:]  # past the word "PointAttrib"
    attributes = [shlex.split(line)[:3] for line in lines[:attribute_count]]

    rows = lines[attribute_count:][:count]
    numbers = re.sub(r"[()]", " ", " ".join(rows)).split()
    row_width = 4 + sum(int(width) for _, width, _ in attributes)
    require_count(count, len(numbers), row_width)
    table = np.array(numbers, np.float64).reshape(count, row_width)

    named = {}
    start = 4  # past x, y, z and w
    for name, width, kind in attributes:
        values = squeeze_column(table[:, start : start + int(width)])
        named[name] = values.astype(np.int64) if kind in ("int", "index") else values
        start += int(width)
    return PointCloud.from_named(named, table[:, :3])


FORMATS = (
    Format((".bgeo",), one_frame(read_classic_binary), (b"BgeoV",)),
    Format(
        (".geo",),
        lambda file: read_classic_text(file.text or ""),
        recognises=lambda file: (file.text or "").lstrip().startswith("PGEOMETRY"),
    ),
)

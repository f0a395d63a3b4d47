"""PLY: the vertices of a file as particles."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np

from volfluid.core.text import decode
from volfluid.formats.checks import MalformedFile, require_count
from volfluid.formats.particles.format import Format, one_frame
from volfluid.formats.particles.point_cloud import Arrays, PointCloud
from volfluid.formats.titles import units_in

TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "float": "f4", "double": "f8",
}  # fmt: skip
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    """A column of an element. Lists are skipped."""

    name: str
    kind: np.dtype[Any]
    length: np.dtype[Any] | None  # the type of a list's length


class _Element(NamedTuple):
    """A table that the header announces, such as that of the vertices or of the faces."""

    name: str
    length: int
    properties: list[_Property]


def _text_rows(body: bytes, count: int, properties: list[_Property]) -> tuple[Arrays, bytes]:
    """Return an element's columns, and what follows it."""
    plain = [one for one in properties if one.length is None]
    words = count * len(plain)
    if len(plain) == len(properties):
        numbers = body.split(maxsplit=words)
    else:
        rest = iter(body.split())
        numbers = []
        for one in properties * count:
            if one.length is None:
                numbers.append(next(rest))
            else:
                list_length = int(next(rest))
                list(itertools.islice(rest, list_length))  # which skips its items
        numbers.append(b" ".join(rest))
    require_count(count, len(numbers), len(plain))
    table = np.array(numbers[:words], dtype=np.float64).reshape(count, len(plain))
    named = {one.name: table[:, i].astype(one.kind) for i, one in enumerate(plain)}
    return named, b"".join(numbers[words:])


def _binary_rows(
    body: memoryview, count: int, properties: list[_Property], order: Any
) -> tuple[Arrays, memoryview]:
    """As `_text_rows`, in the byte `order` "<" or ">"."""
    plain = [(one.name, one.kind.newbyteorder(order)) for one in properties if one.length is None]
    dtype = np.dtype(plain)
    packed = body
    end = count * dtype.itemsize
    if len(plain) < len(properties):  # rows differ in length, so copy out all but the lists
        parts = bytearray()
        end = 0
        for one in properties * count:
            size = (one.kind if one.length is None else one.length).itemsize
            cell = body[end : end + size]
            end += size
            if one.length is None:
                parts += cell
            else:
                end += one.kind.itemsize * int.from_bytes(cell, "big" if order == ">" else "little")
        packed = memoryview(parts)
    require_count(count, len(packed), dtype.itemsize)
    rows: Any = np.frombuffer(packed, dtype, count) if plain else np.zeros(0)
    return {name: rows[name] for name, _ in plain}, body[end:]


def _elements(header: list[list[str]]) -> list[_Element]:
    """Return the elements that the words of a header's lines declare."""
    elements = []
    for words in header:
        if words[:1] == ["element"]:
            elements.append(_Element(words[1], int(words[2]), []))
        elif words[:1] == ["property"]:  # "property float x" or "property list uchar int corners"
            types = [np.dtype(TYPES.get(word, word)) for word in words[1:-1] if word != "list"]
            length_type = types[0] if len(types) > 1 else None
            elements[-1].properties.append(_Property(words[-1], types[-1], length_type))
    return elements


def read_ply(data: bytes) -> PointCloud:
    """Read the elements of a file up to its vertices, and return those."""
    end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", data)
    if end is None:
        raise MalformedFile(
            "its PLY header has no end; it was probably cut short, so export it again"
        )
    header = [line.split() for line in decode(data[: end.start()]).splitlines()]
    encoding = next(words[1] for words in header if words[:1] == ["format"])
    comments = [" ".join(words[1:]) for words in header if words[:1] == ["comment"]]

    body: Any = data[end.end() :]
    for name, count, properties in _elements(header):
        require_count(count, len(body), len(properties))
        if encoding == "ascii":
            named, body = _text_rows(body, count, properties)
        else:
            named, body = _binary_rows(memoryview(body), count, properties, _ORDERS[encoding])
        if name == "vertex":
            return PointCloud.from_named(named, units=units_in(comments))
    raise MalformedFile("has no vertex element; export the particles as vertices")


FORMATS = (Format((".ply",), one_frame(read_ply), (b"ply\n", b"ply\r")),)

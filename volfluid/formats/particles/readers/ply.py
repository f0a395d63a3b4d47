"""PLY: the vertices of a file as particles."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np

from volfluid.core.text import decode
from volfluid.formats.particles.cloud import Arrays, Cloud, Malformed, require_count
from volfluid.formats.particles.format import Format, one_frame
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


def _text_rows(body: bytes, count: int, properties: list[_Property]) -> tuple[Arrays, bytes]:
    """Return an element's columns, and what follows it."""
    plain = [one for one in properties if one.length is None]
    words = count * len(plain)
    if len(plain) == len(properties):
        numbers = body.split(maxsplit=words)
    else:
        rest, numbers = iter(body.split()), []
        for one in properties * count:
            if one.length is None:
                numbers.append(next(rest))
            else:
                list(itertools.islice(rest, int(next(rest))))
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
    dtype, packed = np.dtype(plain), body
    end = count * dtype.itemsize
    if len(plain) < len(properties):
        parts, end = bytearray(), 0
        for one in properties * count:
            size = (one.kind if one.length is None else one.length).itemsize
            cell, end = body[end : end + size], end + size
            if one.length is None:
                parts += cell
            else:
                end += one.kind.itemsize * int.from_bytes(cell, "big" if order == ">" else "little")
        packed = memoryview(parts)
    require_count(count, len(packed), dtype.itemsize)
    rows: Any = np.frombuffer(packed, dtype, count) if plain else np.zeros(0)
    return {name: rows[name] for name, _ in plain}, body[end:]


def read_ply(data: bytes) -> Cloud:
    end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", data)
    if end is None:
        raise Malformed("its PLY header has no end; it was probably cut short, so export it again")
    lines = [line.split() for line in decode(data[: end.start()]).splitlines()]
    encoding = next(words[1] for words in lines if words[:1] == ["format"])
    elements: list[tuple[str, int, list[_Property]]] = []
    for words in lines:
        if words[:1] == ["element"]:
            elements.append((words[1], int(words[2]), []))
        elif words[:1] == ["property"]:
            *length, kind = (
                np.dtype(TYPES.get(word, word)) for word in words[1:-1] if word != "list"
            )
            elements[-1][2].append(_Property(words[-1], kind, length[0] if length else None))
    body: Any = data[end.end() :]
    for name, count, properties in elements:
        require_count(count, len(body), len(properties))
        if encoding == "ascii":
            named, body = _text_rows(body, count, properties)
        else:
            named, body = _binary_rows(memoryview(body), count, properties, _ORDERS[encoding])
        if name == "vertex":
            comments = (" ".join(words[1:]) for words in lines if words[:1] == ["comment"])
            return Cloud.from_named(named, units=units_in(comments))
    raise Malformed("has no vertex element; export the particles as vertices")


FORMATS = (Format((".ply",), one_frame(read_ply), (b"ply\n", b"ply\r")),)

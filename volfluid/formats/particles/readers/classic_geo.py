"""Houdini's classic geometry, version 5, as partio and SPlisHSPlasH write it."""

import io
import re
import shlex
import struct
from typing import Any

import numpy as np

from volfluid.core.text import decode
from volfluid.formats.particles.cloud import Cloud, Malformed, require_count
from volfluid.formats.particles.format import Format, one_frame

_FLOAT, _INT, _INDEX, _VECTOR = 0, 1, 4, 5


def read_classic_binary(data: bytes) -> Cloud:
    file = io.BytesIO(data)

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f">{layout}", file.read(struct.calcsize(f">{layout}")))

    _, version, count, _, _, _, attributes, _, _, _ = take("5s9i")
    if version != 5:
        raise Malformed(f"is classic bgeo of version {version}; save it as version 5")
    fields = [("", ">f4", 4)]
    for _ in range(attributes):
        name = decode(file.read(*take("H")))
        size, kind = take("Hi")
        kind &= 0xFFFF  # the upper half says what the numbers mean
        if kind == _INDEX:
            for _ in range(*take("i")):
                file.read(*take("H"))
        elif kind in (_FLOAT, _INT, _VECTOR):
            file.read(4 * size)  # its default
        else:
            raise Malformed(f"its attribute {name!r} has the unknown type {kind}; delete that")
        fields.append((name, ">f4" if kind in (_FLOAT, _VECTOR) else ">i4", size))
    dtype = np.dtype([(f"f{i}", code, (size,)) for i, (_, code, size) in enumerate(fields)])
    require_count(count, len(data) - file.tell(), dtype.itemsize)
    rows = np.frombuffer(data, dtype, count, file.tell())
    columns = [
        rows[f"f{i}"][:, 0] if size == 1 else rows[f"f{i}"] for i, (_, _, size) in enumerate(fields)
    ]
    named = {name: column for (name, _, _), column in zip(fields[1:], columns[1:], strict=True)}
    return Cloud.from_named(named, columns[0][:, :3])


def read_classic_text(text: str) -> Cloud:
    header = re.search(r"NPoints\s+(\d+).*?NPointAttrib\s+(\d+)[^\n]*\n", text[:1000], re.S)
    if header is None:
        raise Malformed("its PGEOMETRY header is cut short; export it again")
    count, attributes = int(header[1]), int(header[2])
    lines = [line for line in text[header.end() :].split("\n") if line.strip()]
    fields = [shlex.split(line)[:3] for line in lines[1 : 1 + attributes]]
    rows = lines[attributes + bool(attributes) :][:count]
    width = 4 + sum(int(size) for _, size, _ in fields)
    numbers = re.sub(r"[()]", " ", " ".join(rows)).split()
    require_count(count, len(numbers), width)
    table, named, at = np.array(numbers, np.float64).reshape(count, width), {}, 4
    for name, size, kind in fields:
        column = table[:, at] if int(size) == 1 else table[:, at : at + int(size)]
        named[name] = column.astype(np.int64) if kind in ("int", "index") else column
        at += int(size)
    return Cloud.from_named(named, table[:, :3])


FORMATS = (
    Format((".bgeo",), one_frame(read_classic_binary), (b"BgeoV",)),
    Format(
        (".geo",),
        lambda file: read_classic_text(file.text or ""),
        recognises=lambda file: (file.text or "").lstrip().startswith("PGEOMETRY"),
    ),
)

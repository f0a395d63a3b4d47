"""The text dumps of LAMMPS and LIGGGHTS, with any number of frames."""

import re
from array import array
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import suggest
from volfluid.core.limits import require_memory
from volfluid.core.text import decode
from volfluid.core.units import Speed
from volfluid.formats.particles.cloud import Cloud, Malformed, require_count
from volfluid.formats.particles.format import Format, ParticleFile, Stack, require_frames
from volfluid.formats.particles.statement import Statement
from volfluid.formats.particles.vectors import vector_columns
from volfluid.formats.tables.columns import number_columns

_BLOCK = 1 << 18
_ITEM = re.compile(r"^ITEM: ([A-Z]+(?: [A-Z]+)*)(.*)\n", re.M)
_ENDINGS = "", "u", "s", "su"  # of the positions' names: plain, unwrapped, and scaled by the box
_BOHR = 5.29177210903e-11
# LAMMPS's styles of units. The style "lj" has no dimensions.
_STYLES = {
    "lj": Statement(),
    "si": Statement(1.0, speed=Speed(1.0, 1.0), time=1.0),
    "cgs": Statement(0.01, speed=Speed(0.01, 1.0), time=1.0),
    "micro": Statement(1e-6, speed=Speed(1e-6, 1e-6), time=1e-6),
    "nano": Statement(1e-9, speed=Speed(1e-9, 1e-9), time=1e-9),
    "metal": Statement(1e-10, speed=Speed(1e-10, 1e-12), time=1e-12),
    "real": Statement(1e-10, speed=Speed(1e-10, 1e-15), time=1e-15),
    "electron": Statement(_BOHR, speed=Speed(_BOHR, 1.03275e-15), time=1e-15),
}


def _starts(path: Path, mark: bytes) -> "array[int]":
    """Return where each `mark` lies in a file, and its end."""
    found, rest, at = array("q"), b"", 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            text = rest + block
            new = (one for one in re.finditer(mark, text) if one.end() > len(rest))
            found.extend(at - len(rest) + one.start() for one in new)
            rest, at = text[-len(mark) :], at + len(block)
    return found + array("q", [at])


def _box(words: str, body: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the box's corner, and its three edges as rows."""
    rows = np.array([line.split() for line in body.strip().split("\n")], float)
    if "abc" in words.split():
        return rows[:, 3], rows[:, :3]
    xy, xz, yz = rows[:, 2] if rows.shape[1] > 2 else (0, 0, 0)
    # The bounds of a tilted box are those of the upright one around it.
    leans = np.array([[0, xy, xz, xy + xz], [0, yz, 0, 0], [0, 0, 0, 0]])
    low, high = rows[:, 0] - leans.min(1), rows[:, 1] - leans.max(1)
    return low, np.diag(high - low) + np.array([[0, 0, 0], [xy, 0, 0], [xz, yz, 0]])


def _statement(head: bytes) -> Statement:
    """Return the units of a dump, which only its first frame names."""
    found = re.search(rb"^ITEM: UNITS\s+(\w+)", head, re.M)
    style = decode(found[1]) if found else "lj"
    if style not in _STYLES:
        raise Malformed(f"has the unknown units {style!r}; {suggest(style, _STYLES)}")
    return _STYLES[style]


def _frame(text: str, stated: Statement) -> Cloud:
    _, *parts = _ITEM.split(text)
    items = dict(zip(parts[::3], zip(parts[1::3], parts[2::3], strict=True), strict=True))
    if "ENTRIES" in items:
        raise Malformed("is a dump of bonds or contacts; name the dump of the atoms")
    if "ATOMS" not in items:
        raise Malformed("is cut short before its atoms; copy it again")
    names, body = items["ATOMS"][0].split(), items["ATOMS"][1]
    first = text.count("\n", 0, len(text) - len(body)) + 1
    lines = [(n, line) for n, line in enumerate(body.split("\n"), first) if line.strip()]
    count = int(items["NUMBER OF ATOMS"][1]) if "NUMBER OF ATOMS" in items else len(lines)
    require_count(count, len(lines), 1)
    if count < len(lines):
        raise Malformed(f"its header claims {count:,} atoms, and {len(lines):,} follow; correct it")
    named = number_columns(lines, None, names, vector_columns(names))
    ending = next((e for e in _ENDINGS if {f"x{e}", f"y{e}"} <= named.keys()), None)
    positions = None
    if ending is not None:
        columns = [named.pop(axis + ending, np.zeros(count)) for axis in "xyz"]
        positions = np.stack(columns, 1)
        if ending.startswith("s"):
            corner, edges = _box(*items["BOX BOUNDS"])
            positions = corner + positions @ edges
    cloud = Cloud.from_named(named, positions)
    cloud.time = float(items["TIME"][1]) if "TIME" in items else None
    cloud.stated = stated
    return cloud


def _stack(file: ParticleFile) -> Stack:
    has_time = re.search(rb"^ITEM: TIME\s", file.head.split(b"ITEM: TIMESTEP")[0], re.M)
    starts = _starts(file.seekable, rb"ITEM: TIME\s" if has_time else b"ITEM: TIMESTEP")
    starts = array("q", [0, *(starts[1:] or starts)])
    require_frames(len(starts) - 1)
    stated = _statement(file.head)

    def read(index: int) -> Cloud:
        size = starts[index + 1] - starts[index]
        require_memory(12 * size, "reading it", "split the file")
        with file.seekable.open("rb") as stream:
            stream.seek(starts[index])
            return _frame(decode(stream.read(size)), stated)

    return Stack(len(starts) - 1, read)


FORMATS = (Format((".dump", ".lammpstrj", ".liggghts"), magic=(b"ITEM: ",), stack=_stack),)

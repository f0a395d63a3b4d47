"""The text dumps of LAMMPS and LIGGGHTS, with any number of frames."""

import re
from array import array
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import suggest
from volfluid.core.limits import require_memory
from volfluid.core.text import decode
from volfluid.core.units import Speed
from volfluid.formats.checks import MalformedFile, require_count, require_frames
from volfluid.formats.input_file import InputFile
from volfluid.formats.particles.format import Format, FrameStack
from volfluid.formats.particles.point_cloud import Arrays, PointCloud
from volfluid.formats.particles.stated_units import StatedUnits
from volfluid.formats.particles.vectors import vector_columns
from volfluid.formats.tables.columns import number_columns

_BLOCK = 1 << 18
_ITEM = re.compile(r"^ITEM: ([A-Z]+(?: [A-Z]+)*)(.*)\n", re.M)
_ENDINGS = "", "u", "s", "su"  # of the positions' names: plain, unwrapped, and scaled by the box
_BOHR = 5.29177210903e-11
# LAMMPS's styles of units. The style "lj" has no dimensions.
_STYLES = {
    "lj": StatedUnits(),
    "si": StatedUnits(1.0, speed=Speed(1.0, 1.0), time=1.0),
    "cgs": StatedUnits(0.01, speed=Speed(0.01, 1.0), time=1.0),
    "micro": StatedUnits(1e-6, speed=Speed(1e-6, 1e-6), time=1e-6),
    "nano": StatedUnits(1e-9, speed=Speed(1e-9, 1e-9), time=1e-9),
    "metal": StatedUnits(1e-10, speed=Speed(1e-10, 1e-12), time=1e-12),
    "real": StatedUnits(1e-10, speed=Speed(1e-10, 1e-15), time=1e-15),
    "electron": StatedUnits(_BOHR, speed=Speed(_BOHR, 1.03275e-15), time=1e-15),
}


def _offsets(path: Path, mark: bytes) -> "array[int]":
    """Return each offset in a file at which the pattern `mark` starts, and then the file's size."""
    found = array("q")
    tail = b""  # of the block before, in which a mark may start
    offset = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            text = tail + block
            for match in re.finditer(mark, text):
                if match.end() > len(tail):
                    found.append(offset - len(tail) + match.start())
            tail = text[-len(mark) :]
            offset += len(block)
    found.append(offset)
    return found


def _box(words: str, body: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the box's corner, and its three edges as rows."""
    rows = np.array([line.split() for line in body.strip().split("\n")], float)
    if "abc" in words.split():
        return rows[:, 3], rows[:, :3]
    xy, xz, yz = rows[:, 2] if rows.shape[1] > 2 else (0, 0, 0)
    # The bounds of a tilted box are those of the upright one around it.
    leans = np.array([[0, xy, xz, xy + xz], [0, yz, 0, 0], [0, 0, 0, 0]])
    low = rows[:, 0] - leans.min(1)
    high = rows[:, 1] - leans.max(1)
    return low, np.diag(high - low) + np.array([[0, 0, 0], [xy, 0, 0], [xz, yz, 0]])


def _statement(head: bytes) -> StatedUnits:
    """Return the units of a dump, which only its first frame names."""
    found = re.search(rb"^ITEM: UNITS\s+(\w+)", head, re.M)
    style = decode(found[1]) if found else "lj"
    if style not in _STYLES:
        raise MalformedFile(f"has the unknown units {style!r}; {suggest(style, _STYLES)}")
    return _STYLES[style]


class _Item(NamedTuple):
    """A section of a frame, which starts with "ITEM:" and its title."""

    words: str  # the rest of that line
    body: str


def _items(text: str) -> dict[str, _Item]:
    _, *parts = _ITEM.split(text)
    sections = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return {title: _Item(words, body) for title, words, body in sections}


def _atom_columns(text: str, items: dict[str, _Item]) -> tuple[Arrays, int]:
    """Return the columns of a frame's atoms, and their number."""
    if "ENTRIES" in items:
        raise MalformedFile("is a dump of bonds or contacts; name the dump of the atoms")
    if "ATOMS" not in items:
        raise MalformedFile("is cut short before its atoms; copy it again")
    atoms = items["ATOMS"]
    first_line = text.count("\n", 0, len(text) - len(atoms.body)) + 1
    numbered = enumerate(atoms.body.split("\n"), first_line)
    lines = [(number, line) for number, line in numbered if line.strip()]

    count = int(items["NUMBER OF ATOMS"].body) if "NUMBER OF ATOMS" in items else len(lines)
    require_count(count, len(lines), 1)
    if count < len(lines):
        raise MalformedFile(
            f"its header claims {count:,} atoms, and {len(lines):,} follow; correct it"
        )
    names = atoms.words.split()
    return number_columns(lines, None, names, vector_columns(names)), count


def _frame(text: str, stated: StatedUnits) -> PointCloud:
    """Parse the text of one frame."""
    items = _items(text)
    named, count = _atom_columns(text, items)

    positions = None
    ending = next((one for one in _ENDINGS if f"x{one}" in named and f"y{one}" in named), None)
    if ending is not None:
        positions = np.stack([named.pop(axis + ending, np.zeros(count)) for axis in "xyz"], 1)
        if ending.startswith("s"):
            corner, edges = _box(*items["BOX BOUNDS"])
            positions = corner + positions @ edges

    cloud = PointCloud.from_named(named, positions)
    cloud.time = float(items["TIME"].body) if "TIME" in items else None
    cloud.stated = stated
    return cloud


def _stack(file: InputFile) -> FrameStack:
    """Find where each frame starts: at its time if the dump has one, and else at its step."""
    has_time = re.search(rb"^ITEM: TIME\s", file.head.split(b"ITEM: TIMESTEP")[0], re.M)
    starts = _offsets(file.seekable, rb"ITEM: TIME\s" if has_time else b"ITEM: TIMESTEP")
    starts = array("q", [0, *(starts[1:] or starts)])  # the first frame has all that precedes it
    require_frames(len(starts) - 1)
    stated = _statement(file.head)

    def read(index: int) -> PointCloud:
        size = starts[index + 1] - starts[index]
        require_memory(12 * size, "reading it", "split the file")
        with file.seekable.open("rb") as stream:
            stream.seek(starts[index])
            return _frame(decode(stream.read(size)), stated)

    return FrameStack(len(starts) - 1, read)


FORMATS = (Format((".dump", ".lammpstrj", ".liggghts"), magic=(b"ITEM: ",), stack=_stack),)

"""Write OpenVDB files, of version 224. A leaf of 8³ voxels is one of our bricks.

Above the leaves are nodes of 16³ and of 32³ children. Only the values that are not 0 are active,
and only those are stored.
"""

import struct
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.files import write_bytes

_MAGIC, _VERSION, _LIBRARY = 0x56444220, 224, (10, 0)
_ZIP, _ACTIVE_ONLY = 1, 2
_LOWER, _UPPER = 4, 5  # log2 of each node's children along an axis


class Grid(NamedTuple):
    """A sparse grid of floats, or of vectors."""

    name: str
    bricks: NDArray[Any]  # (n, 3) whole coordinates
    values: NDArray[Any]  # (n, 8, 8, 8), or (n, 8, 8, 8, 3)
    active: NDArray[np.bool_]  # (n, 8, 8, 8)
    full: NDArray[Any]  # (m, 3) the bricks that are 1 throughout


def _text(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return struct.pack("<I", len(data)) + data


def _mask(bits: NDArray[np.bool_]) -> bytes:
    return np.packbits(bits.ravel(), bitorder="little").tobytes()


def _active_values(values: NDArray[Any]) -> bytes:
    """Encode a node's active values. The first byte says that the others are the background."""
    raw = values.astype("<f4").tobytes()
    packed = zlib.compress(raw, 1)
    is_smaller = len(packed) < len(raw)
    size = struct.pack("<bq", 0, len(packed) if is_smaller else -len(raw))
    return size + (packed if is_smaller else raw)


def _slots(coords: NDArray[Any], log2: int) -> NDArray[Any]:
    x, y, z = (coords & (1 << log2) - 1).T
    return np.asarray((x << log2 | y) << log2 | z)


def _node(children: NDArray[Any], tiles: NDArray[Any], log2: int) -> bytes:
    """Encode an inner node, from the slots of its children and of its tiles of 1."""
    has_child, has_tile = np.zeros((2, 8**log2), bool)
    has_child[children], has_tile[tiles] = True, True
    return _mask(has_child) + _mask(has_tile) + _active_values(np.ones(len(tiles)))


def _runs(keys: NDArray[Any], members: NDArray[Any]) -> list[NDArray[Any]]:
    """Split `members` where their sorted (n, k) `keys` change."""
    changes = np.flatnonzero(np.diff(keys[members], axis=0).any(1)) + 1
    return np.split(members, changes) if len(members) else []


def _tree(grid: Grid) -> tuple[bytes, bytes]:
    """Return a grid's topology, and its leaves' values."""
    coords = np.concatenate([grid.bricks, grid.full]).astype(np.int64)
    is_tile = np.arange(len(coords)) >= len(grid.bricks)
    top, middle = coords >> _LOWER + _UPPER, _slots(coords >> _LOWER, _UPPER)
    own = _slots(coords, _LOWER)
    uppers = _runs(top, np.lexsort((own, middle, *top.T[::-1])))
    background = bytes(12 if grid.values.ndim == 5 else 4)
    topology, leaves = [struct.pack("<I", 1), background, struct.pack("<II", 0, len(uppers))], []
    for upper in uppers:
        topology.append((top[upper[0]] << 3 + _LOWER + _UPPER).astype("<i4").tobytes())
        topology.append(_node(middle[upper], middle[:0], _UPPER))
        for lower in _runs(middle[:, None], upper):
            children = lower[~is_tile[lower]]
            topology.append(_node(own[children], own[lower[is_tile[lower]]], _LOWER))
            for leaf in children.tolist():
                topology.append(mask := _mask(grid.active[leaf]))
                leaves += [mask, _active_values(grid.values[leaf][grid.active[leaf]])]
    return b"".join(topology), b"".join(leaves)


def _metadata(grid: Grid) -> bytes:
    entries = {"name": ("string", grid.name.encode()), "class": ("string", b"fog volume")}
    if grid.values.ndim == 5:
        entries["class"] = "string", b"unknown"
        entries["vector_type"] = "string", b"contravariant relative"
    if len(coords := np.concatenate([grid.bricks, grid.full])):
        for end, corner in (("min", 8 * coords.min(0)), ("max", 8 * coords.max(0) + 7)):
            entries[f"file_bbox_{end}"] = "vec3i", corner.astype("<i4").tobytes()
    rows = (_text(key) + _text(kind) + _text(value) for key, (kind, value) in entries.items())
    return struct.pack("<I", len(entries)) + b"".join(rows)


def write_vdb(path: Path, grids: Sequence[Grid], origin: NDArray[Any], cell: float) -> None:
    """Write grids whose voxel (0, 0, 0) has its centre at `origin`."""
    scales = np.repeat([cell, cell, 1 / cell, cell**-2, 0.5 / cell], 3)
    transform = (
        _text("UniformScaleTranslateMap") + np.hstack([origin, scales]).astype("<f8").tobytes()
    )
    header = struct.pack("<qIIIb", _MAGIC, _VERSION, *_LIBRARY, 1)
    counts = struct.pack("<II", 0, len(grids))  # of the file's own metadata, and of its grids
    parts, at, checksum = [], len(header) + 36 + len(counts), 0
    for grid in grids:
        used = grid.active.any((1, 2, 3))
        grid = grid._replace(
            bricks=grid.bricks[used], values=grid.values[used], active=grid.active[used]
        )
        kind = "vec3s" if grid.values.ndim == 5 else "float"
        names = _text(grid.name) + _text(f"Tree_{kind}_5_4_3") + _text("")
        topology, leaves = _tree(grid)
        head = struct.pack("<I", _ZIP | _ACTIVE_ONLY) + _metadata(grid) + transform + topology
        start = at + len(names) + 24
        at, checksum = start + len(head) + len(leaves), zlib.crc32(head + leaves, checksum)
        parts += [names, struct.pack("<3q", start, start + len(head), at), head, leaves]
    # From the content, so that the same volume gives the same bytes.
    identifier = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{checksum} {at}")).encode()
    write_bytes(path, header, identifier, counts, *parts)

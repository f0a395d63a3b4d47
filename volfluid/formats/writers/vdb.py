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

_MAGIC = 0x56444220
_FILE_VERSION = 224
_LIBRARY_VERSION = 10, 0
_UUID_BYTES = 36
# The flags of compression.
_ZIP = 1
_ACTIVE_ONLY = 2
# log2 of the number of children along an axis, for each level of the tree.
_LEAF = 3
_LOWER = 4
_UPPER = 5


class VdbGrid(NamedTuple):
    """A sparse grid of floats, or of vectors."""

    name: str
    bricks: NDArray[Any]  # (n, 3) whole coordinates
    values: NDArray[Any]  # (n, 8, 8, 8), or (n, 8, 8, 8, 3)
    active: NDArray[np.bool_]  # (n, 8, 8, 8)
    full: NDArray[Any]  # (m, 3) the bricks that are 1 throughout, which become tiles

    @property
    def is_vector(self) -> bool:
        return self.values.ndim == 5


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
    """Return the index of each child within its node, which has 2^log2 along each axis."""
    x, y, z = (coords % 2**log2).T
    return np.asarray((x << 2 * log2) | (y << log2) | z)


def _node(children: NDArray[Any], tiles: NDArray[Any], log2: int) -> bytes:
    """Encode an inner node, from the slots of its children and of its tiles of 1."""
    has_child, has_tile = np.zeros((2, 8**log2), bool)
    has_child[children] = True
    has_tile[tiles] = True
    return _mask(has_child) + _mask(has_tile) + _active_values(np.ones(len(tiles)))


def _runs(keys: NDArray[Any], members: NDArray[Any]) -> list[NDArray[Any]]:
    """Split `members` where their sorted (n, k) `keys` change."""
    changes = np.flatnonzero(np.diff(keys[members], axis=0).any(1)) + 1
    return np.split(members, changes) if len(members) else []


def _tree(grid: VdbGrid) -> tuple[bytes, bytes]:
    """Encode a grid's tree, depth first. Return its topology, and its leaves' values."""
    coords = np.concatenate([grid.bricks, grid.full]).astype(np.int64)
    is_tile = np.arange(len(coords)) >= len(grid.bricks)

    # The way from the root to each brick.
    upper_coords = coords >> (_LOWER + _UPPER)
    slot_in_upper = _slots(coords >> _LOWER, _UPPER)
    slot_in_lower = _slots(coords, _LOWER)
    depth_first = np.lexsort((slot_in_lower, slot_in_upper, *upper_coords.T[::-1]))
    upper_nodes = _runs(upper_coords, depth_first)  # each as the indices of its bricks

    buffer_count = struct.pack("<I", 1)
    background = bytes(12 if grid.is_vector else 4)
    root_tiles_and_children = struct.pack("<II", 0, len(upper_nodes))
    topology = [buffer_count, background, root_tiles_and_children]
    leaves = []
    for upper in upper_nodes:
        first_voxel = upper_coords[upper[0]] << (_LEAF + _LOWER + _UPPER)
        topology.append(first_voxel.astype("<i4").tobytes())
        topology.append(_node(slot_in_upper[upper], np.zeros(0, int), _UPPER))
        for lower in _runs(slot_in_upper[:, None], upper):
            children = lower[~is_tile[lower]]
            tiles = lower[is_tile[lower]]
            topology.append(_node(slot_in_lower[children], slot_in_lower[tiles], _LOWER))
            for leaf in children.tolist():
                mask = _mask(grid.active[leaf])
                topology.append(mask)
                leaves += [mask, _active_values(grid.values[leaf][grid.active[leaf]])]
    return b"".join(topology), b"".join(leaves)


def _metadata(grid: VdbGrid) -> bytes:
    """Encode a grid's name, its class and its bounding box."""
    entries = {"name": ("string", grid.name.encode()), "class": ("string", b"fog volume")}
    if grid.is_vector:
        entries["class"] = ("string", b"unknown")
        entries["vector_type"] = ("string", b"contravariant relative")
    coords = np.concatenate([grid.bricks, grid.full])
    if len(coords):
        entries["file_bbox_min"] = ("vec3i", (8 * coords.min(0)).astype("<i4").tobytes())
        entries["file_bbox_max"] = ("vec3i", (8 * coords.max(0) + 7).astype("<i4").tobytes())
    rows = (_text(key) + _text(kind) + _text(value) for key, (kind, value) in entries.items())
    return struct.pack("<I", len(entries)) + b"".join(rows)


def _transform(origin: NDArray[Any], cell: float) -> bytes:
    """Encode the map from voxels to the world, with the inverses that OpenVDB stores beside it."""
    scales = np.repeat([cell, cell, 1 / cell, cell**-2, 0.5 / cell], 3)
    return _text("UniformScaleTranslateMap") + np.hstack([origin, scales]).astype("<f8").tobytes()


def _without_empty_leaves(grid: VdbGrid) -> VdbGrid:
    used = grid.active.any((1, 2, 3))
    return grid._replace(
        bricks=grid.bricks[used], values=grid.values[used], active=grid.active[used]
    )


def write_vdb(path: Path, grids: Sequence[VdbGrid], origin: NDArray[Any], cell: float) -> None:
    """Write grids whose voxel (0, 0, 0) has its centre at `origin`."""
    header = struct.pack("<qIIIb", _MAGIC, _FILE_VERSION, *_LIBRARY_VERSION, 1)
    counts = struct.pack("<II", 0, len(grids))  # of the file's own metadata, and of its grids
    compression = struct.pack("<I", _ZIP | _ACTIVE_ONLY)
    offsets = struct.Struct("<3q")  # of a grid's start, of its leaves and of its end

    parts = []
    end = len(header) + _UUID_BYTES + len(counts)
    checksum = 0
    for grid in map(_without_empty_leaves, grids):
        value_type = "vec3s" if grid.is_vector else "float"
        descriptor = _text(grid.name) + _text(f"Tree_{value_type}_5_4_3") + _text("")
        topology, leaves = _tree(grid)
        head = compression + _metadata(grid) + _transform(origin, cell) + topology

        start = end + len(descriptor) + offsets.size
        end = start + len(head) + len(leaves)
        parts += [descriptor, offsets.pack(start, start + len(head), end), head, leaves]
        checksum = zlib.crc32(head + leaves, checksum)

    # From the content, so that the same volume gives the same bytes.
    identifier = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{checksum} {end}")).encode()
    write_bytes(path, header, identifier, counts, *parts)

"""Houdini's JSON geometry (Houdini 12 and later), as text, binary, or compressed by Blosc."""

import json
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.core.limits import require_memory
from volfluid.formats.checks import MalformedFile, require_count, require_unpackable
from volfluid.formats.particles.format import Format, one_frame
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.vectors import squeeze_column

_BINARY_MAGIC = (b"\x7fNSJb", b"\x7fbJSN")  # little-endian and big-endian
# The bytes that announce a value: a number with its `struct` code, a constant, or one of the rest.
_NUMBERS = {
    0x10: "?", 0x11: "b", 0x12: "h", 0x13: "i", 0x14: "q", 0x18: "e", 0x19: "f", 0x1A: "d",
    0x21: "B", 0x22: "H",
}  # fmt: skip
_CONSTANTS = {0x00: None, 0x30: False, 0x31: True}
_PACKED_BOOLS = 0x10
_REFERENCE = ord("&")  # to a string that was defined as a token
_STRING = ord("'")
_DEFINE = ord("+")
_FORGET = ord("-")
_UNIFORM = ord("@")  # an array of one type

_LONG_LENGTHS = {0xF2: "H", 0xF4: "I", 0xF8: "Q"}  # a length that does not fit its first byte
_STORAGE = {"fpreal16": "f4", "fpreal32": "f4", "fpreal64": "f8"}
_BLOSC_HEADER_BYTES = 16
_END = object()


class _Binary:
    """Decodes binary JSON. A uniform array of numbers becomes a NumPy array."""

    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)
        self._at = len(_BINARY_MAGIC[0])
        self._order = "<" if data.startswith(_BINARY_MAGIC[0]) else ">"
        self._tokens: dict[int, str] = {}

    def _bytes(self, count: int) -> memoryview:
        if self._at + count > len(self._data):
            raise MalformedFile("is cut short; export or copy it again")
        self._at += count
        return self._data[self._at - count : self._at]

    def _number(self, code: str) -> Any:
        return struct.unpack(self._order + code, self._bytes(struct.calcsize(code)))[0]

    def _length(self) -> int:
        first = self._number("B")
        return int(first if first < 0xF1 else self._number(_LONG_LENGTHS[first]))

    def _string(self) -> str:
        return str(self._bytes(self._length()), "utf-8", "replace")

    def _token(self) -> str:
        return self._tokens[self._length()]

    def _uniform(self) -> Any:
        """Read an array whose items have one type."""
        kind = self._number("B")
        count = self._length()
        if kind == _PACKED_BOOLS:
            words = np.frombuffer(self._bytes(4 * ((count + 31) // 32)), self._order + "u4")
            return np.unpackbits(words.astype("<u4").view("u1"), bitorder="little")[:count] > 0
        if kind in _NUMBERS:
            dtype = np.dtype(self._order + _NUMBERS[kind])
            return np.frombuffer(self._bytes(count * dtype.itemsize), dtype)
        read = {_STRING: self._string, _REFERENCE: self._token}[kind]
        return [read() for _ in range(count)]

    def _next_kind(self) -> int:
        """Return the byte that announces the next value, past separators and changes of tokens."""
        while True:
            kind: int = self._number("B")
            if kind in (_DEFINE, _FORGET):
                token = self._length()
                self._tokens[token] = self._string() if kind == _DEFINE else ""
            elif kind not in b",:":
                return kind

    def value(self) -> Any:
        """Read the next value, or return `_END` at the end of a list or a map."""
        kind = self._next_kind()
        if kind in b"[{":
            items = []
            while (item := self.value()) is not _END:
                items.append(item)
            return items if kind == ord("[") else _keyed(items)
        if kind in b"]}":
            return _END
        if kind in _NUMBERS:
            return self._number(_NUMBERS[kind])
        if kind == _REFERENCE:
            return self._token()
        if kind == _STRING:
            return self._string()
        return self._uniform() if kind == _UNIFORM else _CONSTANTS[kind]


def _keyed(items: Any) -> dict[str, Any]:
    """Houdini writes a table as a list of keys and values in turn."""
    return items if isinstance(items, dict) else dict(zip(items[::2], items[1::2], strict=True))


def _unpaged(values: dict[str, Any], count: int) -> NDArray[Any]:
    """Decode an attribute that is stored in pages of points, as (N, width).

    A page holds the components in groups, one group after another. A group that is constant over
    the page has one row.
    """
    raw = np.asarray(values["rawpagedata"])
    widths = values.get("packing", [values["size"]])
    constant_flags = values.get("constantpageflags", [[]] * len(widths))
    page_size = int(values["pagesize"])
    require_count(count, len(raw) * min(page_size, 1 << 16), sum(widths))

    groups = [np.empty((count, width), raw.dtype) for width in widths]
    at = 0
    for page, first in enumerate(range(0, count, page_size)):
        for group, flags in zip(groups, constant_flags, strict=True):
            is_constant = len(flags) > 0 and flags[page]
            rows = 1 if is_constant else min(page_size, count - first)
            end = at + rows * group.shape[1]
            group[first : first + page_size] = raw[at:end].reshape(rows, -1)
            at = end
    return np.hstack(groups)


def _attribute_rows(values: dict[str, Any], count: int) -> NDArray[Any]:
    """Decode a numeric attribute, which is stored in pages, by point or by component."""
    if "rawpagedata" in values:
        rows = _unpaged(values, count)
    elif "tuples" in values:
        rows = np.array(values["tuples"])
    else:
        rows = np.array(values["arrays"]).T
    require_count(count, len(rows), 1)
    rows = rows.astype(_STORAGE.get(values["storage"], "i8"))
    return squeeze_column(rows.reshape(count, -1))


def is_houdini(document: Any) -> bool:
    return isinstance(document, list) and bool(document) and document[0] == "fileversion"


def read_houdini(document: list[Any]) -> PointCloud:
    """Return the points of decoded geometry, with their numeric attributes."""
    geometry = _keyed(document)
    count = int(geometry["pointcount"])
    if count == 0:
        return PointCloud(np.zeros((0, 3)))

    named = {}
    for definition, content in _keyed(geometry["attributes"])["pointattributes"]:
        attribute = _keyed(definition)
        if attribute["type"] == "numeric":
            values = _keyed(_keyed(content)["values"])
            named[attribute["name"]] = _attribute_rows(values, count)
    positions = named.pop("P")[:, :3]
    return PointCloud.from_named(named, positions)


def read_binary_houdini(data: bytes) -> PointCloud:
    return read_houdini(_Binary(data).value())


def _unblosced(data: bytes) -> bytes:
    """Unpack a .sc file.

    It has its magic, a length and that much metadata, and then the chunks. It ends in their index,
    the index's length and the magic backwards.
    """
    import blosc

    (metadata_length,) = struct.unpack_from(">Q", data, 4)
    if not data.endswith(b"1fcs"):
        raise MalformedFile("is cut short; export or copy it again")
    (index_length,) = struct.unpack_from(">Q", data, len(data) - 12)
    at = 12 + metadata_length
    end = len(data) - 12 - index_length

    chunks = []
    size = 0
    while at < end:
        unpacked_length, _, packed_length = struct.unpack_from("<3I", data, at + 4)
        size += unpacked_length
        require_unpackable(size)
        require_memory(2 * size, "unpacking it", "split the file")

        chunk = data[at : at + packed_length]
        damaged = MalformedFile(f"is damaged at byte {at:,}; copy it again")
        if packed_length < _BLOSC_HEADER_BYTES or not blosc.cbuffer_validate(chunk):
            raise damaged
        try:
            chunks.append(blosc.decompress(chunk))
        except blosc.blosc_extension.error:
            raise damaged from None
        at += packed_length
    return b"".join(chunks)


def read_compressed_houdini(data: bytes) -> PointCloud:
    content = _unblosced(data)
    if content.startswith(_BINARY_MAGIC):
        return read_binary_houdini(content)
    return read_houdini(json.loads(content))


FORMATS = (
    Format((".bgeo",), one_frame(read_binary_houdini), _BINARY_MAGIC),
    Format((".bgeo.sc", ".geo.sc"), one_frame(read_compressed_houdini), (b"scf1",)),
)

"""Houdini's JSON geometry (Houdini 12 and later), as text, binary, or compressed by Blosc."""

import json
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.core.limits import MOST_UNPACKED, require_memory
from volfluid.formats.particles.cloud import Cloud, Malformed, require_count
from volfluid.formats.particles.format import Format, one_frame

_BINARY_MAGIC = (b"\x7fNSJb", b"\x7fbJSN")  # little-endian and big-endian
_NUMBERS = {
    0x10: "?", 0x11: "b", 0x12: "h", 0x13: "i", 0x14: "q", 0x18: "e", 0x19: "f", 0x1A: "d",
    0x21: "B", 0x22: "H",
}  # fmt: skip
_CONSTANTS = {0x00: None, 0x30: False, 0x31: True}
_LONG_LENGTHS = {0xF2: "H", 0xF4: "I", 0xF8: "Q"}
_PACKED_BOOLS, _REFERENCE, _STRING, _DEFINE, _FORGET, _UNIFORM = 0x10, *b"&'+-@"
_STORAGE = {"fpreal16": "f4", "fpreal32": "f4", "fpreal64": "f8"}
_END = object()


class _Binary:
    """Decodes binary JSON. A uniform array of numbers becomes a NumPy array."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = memoryview(data), len(_BINARY_MAGIC[0])
        self._order = "<" if data.startswith(_BINARY_MAGIC[0]) else ">"
        self._tokens: dict[int, str] = {}

    def _bytes(self, count: int) -> memoryview:
        if self._at + count > len(self._data):
            raise Malformed("is cut short; export or copy it again")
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
        kind, count = self._number("B"), self._length()
        if kind == _PACKED_BOOLS:
            words = np.frombuffer(self._bytes(-(-count // 32) * 4), self._order + "u4")
            return np.unpackbits(words.astype("<u4").view("u1"), bitorder="little")[:count] > 0
        if kind in _NUMBERS:
            dtype = np.dtype(self._order + _NUMBERS[kind])
            return np.frombuffer(self._bytes(count * dtype.itemsize), dtype)
        read = {_STRING: self._string, _REFERENCE: self._token}[kind]
        return [read() for _ in range(count)]

    def value(self) -> Any:
        while (kind := self._number("B")) in (_DEFINE, _FORGET, *b",:"):
            if kind in (_DEFINE, _FORGET):
                token = self._length()
                self._tokens[token] = self._string() if kind == _DEFINE else ""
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
    """Decode pages of points. Each holds its components in groups, and a group may be constant."""
    raw, packing = np.asarray(values["rawpagedata"]), values.get("packing", [values["size"]])
    flags = values.get("constantpageflags", [[]] * len(packing))
    page, at = int(values["pagesize"]), 0
    require_count(count, len(raw) * min(page, 1 << 16), sum(packing))
    groups = [np.empty((count, width), raw.dtype) for width in packing]
    for index, first in enumerate(range(0, count, page)):
        for group, constant in zip(groups, flags, strict=True):
            rows = 1 if len(constant) and constant[index] else min(page, count - first)
            group[first : first + page] = raw[at : at + rows * group.shape[1]].reshape(rows, -1)
            at += rows * group.shape[1]
    return np.hstack(groups)


def is_houdini(document: Any) -> bool:
    return isinstance(document, list) and bool(document) and document[0] == "fileversion"


def read_houdini(document: list[Any]) -> Cloud:
    geometry, named = _keyed(document), {}
    count = int(geometry["pointcount"])
    if count == 0:
        return Cloud(np.zeros((0, 3)))
    for about, content in _keyed(geometry["attributes"])["pointattributes"]:
        if _keyed(about)["type"] == "numeric":
            values = _keyed(_keyed(content)["values"])
            if "rawpagedata" in values:
                rows = _unpaged(values, count)
            else:
                rows = (
                    np.array(values["tuples"])
                    if "tuples" in values
                    else np.array(values["arrays"]).T
                )
            require_count(count, len(rows), 1)
            rows = rows.astype(_STORAGE.get(values["storage"], "i8")).reshape(count, -1)
            named[_keyed(about)["name"]] = rows[:, 0] if rows.shape[1] == 1 else rows
    positions = named.pop("P")[:, :3]
    return Cloud.from_named(named, positions)


def read_binary_houdini(data: bytes) -> Cloud:
    return read_houdini(_Binary(data).value())


def _unblosced(data: bytes) -> bytes:
    """Unpack a .sc file: its magic, a length and that much metadata, chunks, and their index."""
    import blosc

    at, chunks = 12 + struct.unpack_from(">Q", data, 4)[0], []
    if not data.endswith(b"1fcs"):
        raise Malformed("is cut short; export or copy it again")
    end = len(data) - 12 - struct.unpack_from(">Q", data, len(data) - 12)[0]
    size = 0
    while at < end:
        unpacked, _, packed = struct.unpack_from("<3I", data, at + 4)
        if (size := size + unpacked) > MOST_UNPACKED:
            raise Malformed(f"unpacks to over {MOST_UNPACKED >> 30} GiB; split it")
        require_memory(2 * size, "unpacking it", "split the file")
        if packed < 16 or not blosc.cbuffer_validate(chunk := data[at : at + packed]):
            raise Malformed(f"is damaged at byte {at:,}; copy it again")
        try:
            chunks.append(blosc.decompress(chunk))
        except blosc.blosc_extension.error:
            raise Malformed(f"is damaged at byte {at:,}; copy it again") from None
        at += packed
    return b"".join(chunks)


def read_compressed_houdini(data: bytes) -> Cloud:
    content = _unblosced(data)
    if content.startswith(_BINARY_MAGIC):
        return read_binary_houdini(content)
    return read_houdini(json.loads(content))


FORMATS = (
    Format((".bgeo",), one_frame(read_binary_houdini), _BINARY_MAGIC),
    Format((".bgeo.sc", ".geo.sc"), one_frame(read_compressed_houdini), (b"scf1",)),
)

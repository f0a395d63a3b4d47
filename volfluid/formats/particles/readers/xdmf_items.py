"""The DataItem elements of an XDMF file, whose numbers lie in HDF5, in raw files or in the XML."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.checks import MalformedFile, require_room
from volfluid.formats.helper import call_helper
from volfluid.formats.input_file import InputFile
from volfluid.formats.particles.readers.hdf5 import hdf5_files

CURE = "open it in ParaView and save it as .vtp"
# Each type of number, with NumPy's letter for it and its bytes where no Precision is given.
_NUMBER_TYPES = {
    "float": ("f", 4),
    "double": ("f", 8),
    "int": ("i", 4),
    "uint": ("u", 4),
    "short": ("i", 2),
    "ushort": ("u", 2),
    "char": ("i", 1),
    "uchar": ("u", 1),
}
_JOIN = re.compile(r"\s*join\s*\([\s$\d,]*\)\s*")  # as in "JOIN($0, $1, $2)"

_Slices = tuple[slice, ...]


def keyword(element: Element, *spellings: str) -> str:
    """Return an attribute's value in lower case, under any of its names, or else ""."""
    return next(filter(None, map(element.get, spellings)), "").lower()


def _text(item: Element) -> str:
    return (item.text or "").strip()


def _shape(item: Element) -> tuple[int, ...]:
    return tuple(map(int, item.get("Dimensions", "-1").split()))


def _number_type(item: Element) -> str:
    return keyword(item, "NumberType", "DataType") or "float"


def _binary_type(item: Element) -> np.dtype[Any]:
    """Return the type of the numbers in a raw file."""
    number = _number_type(item)
    if number not in _NUMBER_TYPES:
        raise MalformedFile(f"has binary numbers of the unknown type {number!r}; {CURE}")
    if keyword(item, "Compression") not in ("", "raw"):
        raise MalformedFile(f"has binary numbers that are compressed; {CURE}")
    code, size = _NUMBER_TYPES[number]
    if size >= 4:  # a Char and a Short have one size, whatever the Precision says
        size = int(item.get("Precision", size))
    order = ">" if keyword(item, "Endian") == "big" else "<"
    return np.dtype(f"{order}{code}{size}")


def _text_values(item: Element) -> NDArray[Any]:
    code, _ = _NUMBER_TYPES.get(_number_type(item), _NUMBER_TYPES["float"])
    return np.array(_text(item).split(), float).astype(f"{code}8").reshape(_shape(item))


class DataItems:
    """Reads the DataItem elements below the `root` of one file."""

    def __init__(self, file: InputFile, root: Element) -> None:
        self._file = file
        self.root = root
        self._hdf5 = functools.lru_cache(64)(self._checked_hdf5)

    def _checked_hdf5(self, name: str) -> tuple[InputFile, list[Path]]:
        """Open an HDF5 file that an item names. Return it, with all that it links to."""
        file = self._file.linked(name)
        return file, hdf5_files(file)

    def resolved(self, element: Element) -> Element:
        """Return the element that this one refers to, or else itself."""
        reference = element.get("Reference")
        if reference is None:
            return element
        place = _text(element) if reference.upper() == "XML" else reference
        found = self.root.find(re.sub(r"^(/Xdmf)?/", "./", place))
        if found is None:
            raise MalformedFile(f"refers to {place!r}, which volfluid cannot find; {CURE}")
        return self.resolved(found)

    def files(self, grid: Element) -> Iterator[Path]:
        """Yield the files that hold a grid's numbers."""
        for item in map(self.resolved, grid.iter("DataItem")):
            if keyword(item, "Format") == "hdf" and item.find("DataItem") is None:
                name, _, _ = _text(item).rpartition(":")
                _, linked = self._hdf5(name)
                yield from linked
            elif keyword(item, "Format") == "binary":
                yield self._file.linked(_text(item)).path

    def values(self, item: Element, index: _Slices = ()) -> NDArray[Any]:
        """Return an item's numbers, or the part of them at an `index`."""
        item = self.resolved(item)
        kind = keyword(item, "ItemType", "Type")
        inner = item.findall("DataItem")
        if kind == "hyperslab":
            return self._hyperslab(inner[0], inner[1])
        if kind == "function" and _JOIN.fullmatch(keyword(item, "Function")):
            order = map(int, re.findall(r"\$(\d+)", item.attrib["Function"]))
            return np.stack([self.values(inner[place]).ravel() for place in order], 1)
        if inner:
            raise MalformedFile(f"has a DataItem of the type {kind!r}, which is not read; {CURE}")

        if keyword(item, "Format") == "hdf":
            return self._hdf5_values(item, index)
        if keyword(item, "Format") == "binary":
            return self._binary_values(item, index)
        return _text_values(item)[index]

    def _hyperslab(self, selection: Element, source: Element) -> NDArray[Any]:
        starts, strides, counts = self.values(selection).astype(int).reshape(3, -1).tolist()
        index = tuple(
            slice(start, start + stride * count, stride)
            for start, stride, count in zip(starts, strides, counts, strict=True)
        )
        return self.values(source, index)

    def _hdf5_values(self, item: Element, index: _Slices) -> NDArray[Any]:
        name, _, dataset = _text(item).rpartition(":")
        file, _ = self._hdf5(name)
        shape = call_helper("hdf5_files.shape", file.seekable, dataset)
        sliced = [len(range(size)[part]) for size, part in zip(shape, index, strict=False)]
        require_room({dataset: (*sliced, *shape[len(sliced) :])})
        (values,) = call_helper("hdf5_files.arrays", file.seekable, [(dataset, index)])
        return np.asarray(values)

    def _binary_values(self, item: Element, index: _Slices) -> NDArray[Any]:
        dtype = _binary_type(item)
        path = self._file.linked(_text(item)).path
        mapped = np.memmap(path, dtype, "r", int(item.get("Seek", 0)), _shape(item))[index]
        require_room({path.name: mapped.shape})
        return np.array(mapped)

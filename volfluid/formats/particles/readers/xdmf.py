"""XDMF: an XML description of each frame, whose numbers lie in HDF5, in raw files or in itself."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.helper import ask
from volfluid.formats.particles.cloud import Cloud, Malformed
from volfluid.formats.particles.format import Format, ParticleFile, Stack, require_frames
from volfluid.formats.particles.groups import choose_groups, is_liquid
from volfluid.formats.particles.readers.hdf5 import hdf5_files
from volfluid.formats.particles.trajectories import require_room

_CURE = "open it in ParaView and save it as .vtp"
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
_INCLUDE = "{*}include"  # writers spell its namespace in several ways
_Span = tuple[int, int]  # of a step in the temporary file


def _says(element: Element, *keys: str) -> str:
    return next(filter(None, map(element.get, keys)), "").lower()


def _binary_type(item: Element, number: str) -> np.dtype[Any]:
    """Return the type of the numbers in a raw file."""
    if number not in _NUMBER_TYPES:
        raise Malformed(f"has binary numbers of the unknown type {number!r}; {_CURE}")
    if _says(item, "Compression") not in ("", "raw"):
        raise Malformed(f"has binary numbers that are compressed; {_CURE}")
    code, size = _NUMBER_TYPES[number]
    if size >= 4:  # a Char and a Short have one size, whatever the Precision says
        size = int(item.get("Precision", size))
    order = ">" if _says(item, "Endian") == "big" else "<"
    return np.dtype(f"{order}{code}{size}")


def _split(file: ParticleFile, spill: Path) -> tuple[Element, dict[Element, list[_Span]]]:
    """Move the steps of each temporal collection to `spill`. Return the rest, and where they lie.

    A collection keeps its first step too, since the others may refer to it.
    """
    above, steps = list[Element](), defaultdict(list)
    with spill.open("wb") as out, file.seekable.open("rb") as source:
        for event, element in ElementTree.iterparse(source, ("start", "end")):
            if event == "start":
                above.append(element)
                continue
            root = above.pop()
            if element.tag.endswith("}include") and element.get("href"):
                raise Malformed(f"includes {element.get('href')!r}; {_CURE}")
            if element.tag == "Grid" and above and _says(above[-1], "CollectionType") == "temporal":
                steps[above[-1]].append((out.tell(), out.write(ElementTree.tostring(element))))
                if len(steps[above[-1]]) > 1:
                    above[-1].remove(element)
    return root, steps


class _Items:
    """Reads the DataItem elements of one file."""

    def __init__(self, file: ParticleFile, root: Element) -> None:
        self._file, self.root = file, root
        self._heavy = functools.lru_cache(64)(self._checked)

    def _checked(self, name: str) -> tuple[ParticleFile, list[Path]]:
        heavy = self._file.linked(name)
        return heavy, hdf5_files(heavy)

    def _resolved(self, item: Element) -> Element:
        if (reference := item.get("Reference")) is None:
            return item
        place = (item.text or "").strip() if reference.upper() == "XML" else reference
        if (found := self.root.find(re.sub(r"^(/Xdmf)?/", "./", place))) is None:
            raise Malformed(f"refers to {place!r}, which volfluid cannot find; {_CURE}")
        return self._resolved(found)

    def files(self, grid: Element) -> Iterator[Path]:
        for item in map(self._resolved, grid.iter("DataItem")):
            if _says(item, "Format") == "hdf" and item.find("DataItem") is None:
                yield from self._heavy((item.text or "").strip().rpartition(":")[0])[1]
            elif _says(item, "Format") == "binary":
                yield self._file.linked((item.text or "").strip()).path

    def values(self, item: Element, index: tuple[slice, ...] = ()) -> NDArray[Any]:
        item = self._resolved(item)
        kind, form, text = _says(item, "ItemType", "Type"), _says(item, "Format"), item.text or ""
        inner = item.findall("DataItem")
        if kind == "hyperslab":
            start, stride, count = self.values(inner[0]).astype(int).reshape(3, -1).tolist()
            ranges = zip(start, stride, count, strict=True)
            return self.values(inner[1], tuple(slice(a, a + b * n, b) for a, b, n in ranges))
        if kind == "function" and _says(item, "Function").lstrip().startswith("join"):
            order = map(int, re.findall(r"\$(\d+)", item.attrib["Function"]))
            is_plain = re.fullmatch(r"\s*join\s*\([\s$\d,]*\)\s*", _says(item, "Function"))
            if is_plain:
                return np.stack([self.values(inner[k]).ravel() for k in order], 1)
        if inner:
            raise Malformed(f"has a DataItem of the type {kind!r}, which is not read; {_CURE}")
        if form == "hdf":
            name, _, dataset = text.strip().rpartition(":")
            path = self._heavy(name)[0].seekable
            shape = ask("hdf5_files.shape", path, dataset)
            cut = [len(range(size)[part]) for size, part in zip(shape, index, strict=False)]
            require_room({"": (*cut, *shape[len(cut) :])})
            values: NDArray[Any] = ask("hdf5_files.arrays", path, [(dataset, index)])[0]
            return values
        shape = tuple(map(int, item.get("Dimensions", "-1").split()))
        number = _says(item, "NumberType", "DataType") or "float"
        if form != "binary":
            code, _ = _NUMBER_TYPES.get(number, _NUMBER_TYPES["float"])
            return np.array(text.split(), float).astype(f"{code}8").reshape(shape)[index]
        dtype = _binary_type(item, number)
        path = self._file.linked(text.strip()).path
        mapped = np.memmap(path, dtype, "r", int(item.get("Seek", 0)), shape)[index]
        require_room({"": mapped.shape})
        return np.array(mapped)

    def geometry(self, grid: Element) -> Element:
        """Return a grid's geometry, or that of the grid which it includes."""
        found = grid.find("Geometry")
        for include in grid.findall(_INCLUDE) if found is None else ():
            named = re.search(r"@Name=[\"']([^\"']*)", include.get("xpointer", ""))
            grids = (g for g in self.root.iter("Grid") if not named or g.get("Name") == named[1])
            found = next((one for other in grids for one in other.iter("Geometry")), found)
        if found is None:
            raise Malformed(f"its grid {grid.get('Name', '')!r} has no Geometry; {_CURE}")
        return self._resolved(found)

    def cloud(self, grid: Element) -> Cloud:
        geometry = self.geometry(grid)
        kind = _says(geometry, "GeometryType", "Type") or "xyz"
        if kind not in ("xyz", "xy", "x_y_z", "x_y"):
            raise Malformed(f"holds a grid of the type {kind.upper()}, and no particles")
        columns = [self.values(item).ravel() for item in geometry.findall("DataItem")]
        rows = np.stack(columns, 1).reshape(-1, len(kind.replace("_", "")))
        positions, named = np.pad(rows, ((0, 0), (0, 3 - rows.shape[1]))), {}
        for attribute in grid.findall("Attribute"):
            values = self.values(attribute.findall("DataItem")[0])
            if len(rows) and values.size and values.size % len(rows) == 0:
                values = values.reshape(len(rows), -1)
                named[attribute.get("Name", "")] = values[:, 0] if values.shape[1] == 1 else values
        return Cloud.from_named(named, positions)


def _leaves(grid: Element, name: str = "") -> Iterator[tuple[str, Element]]:
    children = grid.findall("Grid")
    if not children and _says(grid, "GridType") != "collection":
        yield name or grid.get("Name", ""), grid
    for child in children:
        yield from _leaves(child, f"{name}/{child.get('Name', '')}".strip("/"))


def _listed_times(items: _Items, collection: Element, count: int) -> list[float] | None:
    if (clock := collection.find("Time")) is None or (item := clock.find("DataItem")) is None:
        return None
    times = items.values(item).ravel()
    if _says(clock, "TimeType", "Type") == "hyperslab":
        times = times[0] + times[1] * np.arange(count)
    return times[:count].tolist() if len(times) >= count else None


def _stack(file: ParticleFile) -> Stack:
    root, steps = _split(file, file.scratch / "steps")
    items, wanted, notice = _Items(file, root), file.selection.groups, None
    series = list(steps)
    if len(series) > 1:
        names = [one.get("Name", str(index)) for index, one in enumerate(series)]
        (chosen, notice), wanted = choose_groups(names, wanted, "pieces"), ()
        series = [one for one, name in zip(series, names, strict=True) if name in chosen]
    length = min((len(steps[one]) for one in series), default=1)
    require_frames(length)
    times = _listed_times(items, series[0], length) if series else None

    def grids(index: int) -> list[Element]:
        found = []
        with (file.scratch / "steps").open("rb") as spill:
            for start, size in (steps[one][index] for one in series):
                spill.seek(start)
                found.append(ElementTree.fromstring(spill.read(size)))
        return found or root.findall("Domain")[:1]

    # An emitter's liquid may be missing from the first steps.
    last = list(filter(is_liquid, (name for top in grids(-1) for name, _ in _leaves(top))))

    def read(index: int) -> Cloud:
        tops = grids(index)
        leaves = [leaf for top in tops for leaf in _leaves(top)]
        chosen, said = [name for name, _ in leaves], notice
        if len(series) < 2:
            chosen, said = choose_groups([*chosen, *last], wanted, "pieces")
        cloud = Cloud.merged([items.cloud(grid) for name, grid in leaves if name in chosen], said)
        stated = (one.get("Value") for top in tops for one in top.iter("Time"))
        own = float(next(filter(None, stated), "nan"))
        cloud.time = times[index] if times else own
        return cloud

    def files(index: int) -> list[Path]:
        return list(dict.fromkeys([file.path, *(p for g in grids(index) for p in items.files(g))]))

    return Stack(length, read, times, files=files)


FORMATS = (Format((".xdmf", ".xmf"), magic=(b"<Xdmf",), stack=_stack, version=2),)

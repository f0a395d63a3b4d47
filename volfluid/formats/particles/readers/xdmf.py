"""XDMF: an XML description of each frame's grids. `xdmf_items` reads their numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from volfluid.formats.checks import MalformedFile, require_frames
from volfluid.formats.input_file import InputFile
from volfluid.formats.particles.format import Format, FrameStack
from volfluid.formats.particles.groups import choose_groups, is_liquid
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.readers.xdmf_items import CURE, DataItems, keyword
from volfluid.formats.particles.vectors import squeeze_column

_INCLUDE = "{*}include"  # writers spell its namespace in several ways
_Span = tuple[int, int]  # the offset and the size of a step in the temporary file


def _spill_steps(file: InputFile, spill: Path) -> tuple[Element, dict[Element, list[_Span]]]:
    """Move the steps of each temporal collection to the file `spill`, so that they take no memory.

    Return the root of what is left, and where each collection's steps lie. A collection keeps its
    first step too, since the others may refer to it.
    """
    ancestors: list[Element] = []
    steps = defaultdict(list)
    with spill.open("wb") as out, file.seekable.open("rb") as source:
        for event, element in ElementTree.iterparse(source, ("start", "end")):
            if event == "start":
                ancestors.append(element)
                continue
            root = ancestors.pop()  # the last element to end is the root
            if element.tag.endswith("}include") and element.get("href"):
                raise MalformedFile(f"includes {element.get('href')!r}; {CURE}")
            if element.tag != "Grid" or not ancestors:
                continue
            parent = ancestors[-1]
            if keyword(parent, "CollectionType") == "temporal":
                offset = out.tell()
                size = out.write(ElementTree.tostring(element))
                steps[parent].append((offset, size))
                if len(steps[parent]) > 1:
                    parent.remove(element)
    return root, steps


def _included_geometry(root: Element, include: Element) -> Element | None:
    """Return the first geometry of the grid that an include names, or else of any grid."""
    named = re.search(r"@Name=[\"']([^\"']*)", include.get("xpointer", ""))
    grids = (grid for grid in root.iter("Grid") if not named or grid.get("Name") == named[1])
    return next((geometry for grid in grids for geometry in grid.iter("Geometry")), None)


def _geometry(items: DataItems, grid: Element) -> Element:
    """Return a grid's geometry, or that of the grid which it includes."""
    found = grid.find("Geometry")
    if found is None:
        for include in grid.findall(_INCLUDE):
            included = _included_geometry(items.root, include)
            if included is not None:
                found = included
    if found is None:
        raise MalformedFile(f"its grid {grid.get('Name', '')!r} has no Geometry; {CURE}")
    return items.resolved(found)


def _grid_cloud(items: DataItems, grid: Element) -> PointCloud:
    """Return a grid's points, with the attributes that have a row for each."""
    geometry = _geometry(items, grid)
    kind = keyword(geometry, "GeometryType", "Type") or "xyz"
    if kind not in ("xyz", "xy", "x_y_z", "x_y"):
        raise MalformedFile(f"holds a grid of the type {kind.upper()}, and no particles")
    dimensions = len(kind.replace("_", ""))
    columns = [items.values(item).ravel() for item in geometry.findall("DataItem")]
    rows = np.stack(columns, 1).reshape(-1, dimensions)
    positions = np.pad(rows, ((0, 0), (0, 3 - dimensions)))

    named = {}
    for attribute in grid.findall("Attribute"):
        values = items.values(attribute.findall("DataItem")[0])
        if len(rows) and values.size and values.size % len(rows) == 0:
            named[attribute.get("Name", "")] = squeeze_column(values.reshape(len(rows), -1))
    return PointCloud.from_named(named, positions)


def _leaves(grid: Element, name: str = "") -> Iterator[tuple[str, Element]]:
    """Yield the grids at or below this one that hold no others, each with its path."""
    children = grid.findall("Grid")
    if not children and keyword(grid, "GridType") != "collection":
        yield name or grid.get("Name", ""), grid
    for child in children:
        yield from _leaves(child, f"{name}/{child.get('Name', '')}".strip("/"))


def _listed_times(items: DataItems, collection: Element, count: int) -> list[float] | None:
    """Return the times of a collection's steps, if it lists them all in one place."""
    clock = collection.find("Time")
    item = None if clock is None else clock.find("DataItem")
    if clock is None or item is None:
        return None
    times = items.values(item).ravel()
    if keyword(clock, "TimeType", "Type") == "hyperslab":  # a start and a stride
        times = times[0] + times[1] * np.arange(count)
    return times[:count].tolist() if len(times) >= count else None


def _own_time(grids: list[Element]) -> float:
    """Return the time that a step states for itself, or NaN."""
    stated = (clock.get("Value") for grid in grids for clock in grid.iter("Time"))
    return float(next(filter(None, stated), "nan"))


class _Frames:
    """The frames of a file: the steps of the liquid's temporal collections, or else its domain."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._spill = file.scratch / "steps"
        root, self._steps = _spill_steps(file, self._spill)
        self._items = DataItems(file, root)

        # The liquid is chosen among the collections if there are several, and else in each step.
        self._collections = list(self._steps)
        self._wanted = file.options.groups
        self._notice: str | None = None
        if len(self._collections) > 1:
            self._choose_collections()

        self.length = min((len(self._steps[one]) for one in self._collections), default=1)
        require_frames(self.length)
        self.times = None
        if self._collections:
            self.times = _listed_times(self._items, self._collections[0], self.length)

        # An emitter's liquid may be missing from the first steps.
        last_names = (name for grid in self._grids(-1) for name, _ in _leaves(grid))
        self._last_liquids = [name for name in last_names if is_liquid(name)]

    def _choose_collections(self) -> None:
        names = {one: one.get("Name", str(index)) for index, one in enumerate(self._collections)}
        chosen, self._notice = choose_groups(names.values(), self._wanted, "pieces")
        self._collections = [one for one, name in names.items() if name in chosen]
        self._wanted = ()

    def _grids(self, index: int) -> list[Element]:
        """Return one step of each collection."""
        if not self._collections:
            return self._items.root.findall("Domain")[:1]
        grids = []
        with self._spill.open("rb") as spill:
            for collection in self._collections:
                offset, size = self._steps[collection][index]
                spill.seek(offset)
                grids.append(ElementTree.fromstring(spill.read(size)))
        return grids

    def read(self, index: int) -> PointCloud:
        """Return the liquid of one frame."""
        grids = self._grids(index)
        leaves = [leaf for grid in grids for leaf in _leaves(grid)]
        chosen = [name for name, _ in leaves]
        notice = self._notice
        if len(self._collections) < 2:
            chosen, notice = choose_groups(chosen + self._last_liquids, self._wanted, "pieces")

        parts = [_grid_cloud(self._items, grid) for name, grid in leaves if name in chosen]
        cloud = PointCloud.merged(parts, notice)
        cloud.time = self.times[index] if self.times else _own_time(grids)
        return cloud

    def files(self, index: int) -> list[Path]:
        data_files = (path for grid in self._grids(index) for path in self._items.files(grid))
        return list(dict.fromkeys([self._file.path, *data_files]))


def _stack(file: InputFile) -> FrameStack:
    frames = _Frames(file)
    return FrameStack(frames.length, frames.read, frames.times, files=frames.files)


FORMATS = (Format((".xdmf", ".xmf"), magic=(b"<Xdmf",), stack=_stack, version=2),)

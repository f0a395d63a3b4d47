"""VTK's XML files, whose frames may be spread over others: .pvtu, .pvtp, .vtm and .pvd."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from volfluid.core.errors import InputError
from volfluid.formats.checks import MalformedFile, require_frames
from volfluid.formats.input_file import InputFile, from_root_element
from volfluid.formats.particles.format import Format, FrameStack, time_of
from volfluid.formats.particles.groups import choose_groups
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.readers.vtk import XML, read_vtk, xml_kind

_INDEXES = re.compile(r"P(PolyData|UnstructuredGrid)|vtk\w+DataSet\w*")
_LISTS = re.compile(r"\.(vtm|vtpd|vtpc)$", re.I)


class _Part(NamedTuple):
    """A file of points, and the group that it belongs to."""

    group: str
    file: InputFile


def xml_root(file: InputFile) -> Element:
    data = file.data
    return ElementTree.fromstring(data if data.startswith(b"<?xml") else from_root_element(data))


def _named(element: Element, group: str) -> Iterator[tuple[str, str | None]]:
    """Yield the group and the name of each file that an element lists. An empty block has none."""
    own = element.get("name") or element.get("group") or ""
    group = f"{group}/{own}".strip("/")
    name = element.get("file") or element.get("Source")
    is_empty_block = own and len(element) == 0
    if name or is_empty_block:
        yield group, name
    for child in element:
        yield from _named(child, group)


def _label(group: str, name: str | None) -> str:
    """Return the name of a file's group, or else the file's own name without its numbers."""
    return group or re.sub(r"[\W_]*\d+", "", PureWindowsPath(name or "").stem) or "part"


def _parts(file: InputFile, top: Element, group: str, seen: dict[Path, None]) -> Iterator[_Part]:
    """Yield the files of points that an element leads to, and add every file met to `seen`."""
    for own_group, name in _named(top, group):
        if not name:
            continue
        other = file.linked(name)
        if other.path.resolve() in seen:
            continue
        seen[other.path.resolve()] = None
        if _INDEXES.fullmatch(xml_kind(other) or ""):
            yield from _parts(other, xml_root(other), own_group, seen)
        else:
            yield _Part(_label(own_group, name), other)


def _read(file: InputFile, top: Element, all_groups: list[str]) -> PointCloud:
    """Read the liquid's parts of one frame, which may lack some of the groups of the others."""
    parts = list(_parts(file, top, "", {}))
    groups = [part.group for part in parts] + all_groups
    chosen, notice = choose_groups(groups, file.options.groups, "parts")

    clouds = []
    while parts:
        part = parts.pop(0)  # so that its bytes are freed once it has been read
        if part.group in chosen:
            try:
                clouds.append(read_vtk(part.file))
            except InputError as error:
                raise MalformedFile(f"its part {part.file.path.name} " + error.message) from None
    return PointCloud.merged(clouds, notice)


def _files(file: InputFile, top: Element) -> list[Path]:
    seen: dict[Path, None] = {}
    for _ in _parts(file, top, "", seen):
        pass
    return list(seen)


def collection_steps(file: InputFile) -> dict[float, Element]:
    """Return, for each time of a .pvd in order, an element that lists its files."""
    steps: dict[float, Element] = defaultdict(lambda: Element("Step"))
    for one in xml_root(file).iter("DataSet"):
        steps[time_of(one.get("timestep") or 0)].append(one)
    require_frames(len(steps))
    return dict(sorted(steps.items()))


def _stack(file: InputFile) -> FrameStack | None:
    """Return the frames of a file that lists others, or None if it holds points itself."""
    kind = xml_kind(file) or ""
    if kind == "Collection":
        steps = collection_steps(file)
        times = list(steps)
        frames = list(steps.values())
    elif _INDEXES.fullmatch(kind):
        times = None
        frames = [xml_root(file)]
    else:
        return None

    listed = (pair for frame in frames for pair in _named(frame, ""))
    # A file that lists further files stands for their groups.
    labels = (_label(group, name) for group, name in listed if not _LISTS.search(name or ""))
    all_groups = list(dict.fromkeys(labels))
    # A .pvd grows with its run, so it is no part of a frame's content.
    own = [] if times else [file.path]
    return FrameStack(
        len(frames),
        lambda index: _read(file, frames[index], all_groups),
        times,
        files=lambda index: own + _files(file, frames[index]),
    )


FORMATS = (Format((".vtu", ".vtp", ".pvtu", ".pvtp", ".vtm"), read_vtk, (XML,), stack=_stack),)

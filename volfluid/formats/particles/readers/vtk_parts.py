"""VTK's XML files, whose frames may be spread over others: .pvtu, .pvtp, .vtm and .pvd."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from volfluid.core.errors import InputError
from volfluid.formats.particles.cloud import Cloud, Malformed
from volfluid.formats.particles.format import (
    Format,
    ParticleFile,
    Stack,
    from_root_element,
    require_frames,
    time_of,
)
from volfluid.formats.particles.groups import choose_groups
from volfluid.formats.particles.readers.vtk import XML, read_vtk, xml_kind

_INDEXES = re.compile(r"P(PolyData|UnstructuredGrid)|vtk\w+DataSet\w*")
_LISTS = re.compile(r"\.(vtm|vtpd|vtpc)$", re.I)


class _Part(NamedTuple):
    """A file of points, and the group that it belongs to."""

    group: str
    file: ParticleFile


def xml_root(file: ParticleFile) -> Element:
    data = file.data
    return ElementTree.fromstring(data if data.startswith(b"<?xml") else from_root_element(data))


def _named(element: Element, group: str) -> Iterator[tuple[str, str | None]]:
    """Yield the group and the name of each file that an element lists. An empty block has none."""
    own = element.get("name") or element.get("group") or ""
    group = f"{group}/{own}".strip("/")
    if (name := element.get("file") or element.get("Source")) or (own and not len(element)):
        yield group, name
    for child in element:
        yield from _named(child, group)


def _label(group: str, name: str | None) -> str:
    return group or re.sub(r"[\W_]*\d+", "", PureWindowsPath(name or "").stem) or "part"


def _parts(file: ParticleFile, top: Element, group: str, seen: dict[Path, None]) -> Iterator[_Part]:
    for own, name in _named(top, group):
        if name and (other := file.linked(name)).path.resolve() not in seen:
            seen[other.path.resolve()] = None
            label = _label(own, name)
            if _INDEXES.fullmatch(xml_kind(other) or ""):
                yield from _parts(other, xml_root(other), own, seen)
            else:
                yield _Part(label, other)


def _read(file: ParticleFile, top: Element, others: list[str]) -> Cloud:
    """The `others` are the groups of all frames, of which this one may lack some."""
    parts, clouds = list(_parts(file, top, "", {})), []
    chosen, notice = choose_groups(
        [*(p.group for p in parts), *others], file.selection.groups, "parts"
    )
    while parts:
        if (part := parts.pop(0)).group in chosen:
            try:
                clouds.append(read_vtk(part.file))
            except (Malformed, InputError) as error:
                raise Malformed(f"its part {part.file.path.name} {error}") from None
    return Cloud.merged(clouds, notice)


def _files(file: ParticleFile, top: Element) -> list[Path]:
    seen: dict[Path, None] = {}
    for _ in _parts(file, top, "", seen):
        pass
    return list(seen)


def collection_steps(file: ParticleFile) -> dict[float, Element]:
    """Return, for each time of a .pvd in order, an element that lists its files."""
    steps: dict[float, Element] = defaultdict(lambda: Element("Step"))
    for one in xml_root(file).iter("DataSet"):
        steps[time_of(one.get("timestep") or 0)].append(one)
    require_frames(len(steps))
    return dict(sorted(steps.items()))


def _stack(file: ParticleFile) -> Stack | None:
    times, kind = None, xml_kind(file) or ""
    if kind == "Collection":
        steps = collection_steps(file)
        times, tops = list(steps), list(steps.values())
    elif _INDEXES.fullmatch(kind):
        tops = [xml_root(file)]
    else:
        return None
    listed = (pair for top in tops for pair in _named(top, ""))
    # A file that lists further files stands for their groups.
    others = list(dict.fromkeys(_label(g, n) for g, n in listed if not _LISTS.search(n or "")))
    # A .pvd grows with its run, so it is no part of a frame's content.
    own = [] if times else [file.path]
    return Stack(
        len(tops),
        lambda index: _read(file, tops[index], others),
        times,
        files=lambda index: own + _files(file, tops[index]),
    )


FORMATS = (Format((".vtu", ".vtp", ".pvtu", ".pvtp", ".vtm"), read_vtk, (XML,), stack=_stack),)

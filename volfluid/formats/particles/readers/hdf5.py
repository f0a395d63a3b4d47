"""HDF5: VTKHDF, a group for each step as in H5Part, and plain arrays in any group."""

import re
from pathlib import Path
from typing import NamedTuple

from volfluid.core.units import measure
from volfluid.formats.files import file_identity
from volfluid.formats.helper import ask
from volfluid.formats.labels import first_named, plain
from volfluid.formats.particles.cloud import Cloud, Malformed, column, seconds_in
from volfluid.formats.particles.format import (
    Format,
    ParticleFile,
    Stack,
    reachable,
    require_frames,
)
from volfluid.formats.particles.groups import choose_groups, listed
from volfluid.formats.particles.readers.vtk import cloud_of
from volfluid.formats.particles.trajectories import (
    ReadArrays,
    Shapes,
    require_room,
    trajectory,
    trajectory_shape,
)
from volfluid.formats.particles.vectors import (
    POSITIONS,
    position_axes,
    vector_columns,
    vector_quantity,
)
from volfluid.formats.titles import Units, units_in

_MAGIC = b"\x89HDF"
_DEPTH = 4
_STEP = re.compile(
    r"(?:(?:time)?[\W_]?step|frame|time|t|snap(?:shot)?|iter(?:ation)?)?[#_ ]*(\d+)", re.I
)
_TIMES = "timevalue", "time", "t"
_SI = {"length": "m", "speed": "m/s", "time": "s"}


class _Group(NamedTuple):
    """What a group holds."""

    numbers: dict[str, float]  # its attributes
    shapes: Shapes
    units: dict[str, str | float]  # of the arrays that state one: its name, or its size in SI units


def _links(file: ParticleFile) -> list[str]:
    named, raw = ask("hdf5_files.links", file.seekable)
    if raw or (named and file.is_zipped) or any("%" in name or "\\" in name for name in named):
        raise Malformed(f"keeps its data in {(raw or named)[0]!r}; make it one file with h5repack")
    return list(named)


def hdf5_files(file: ParticleFile) -> list[Path]:
    """Return an HDF5 file and those that it links to. HDF5 itself would follow any link."""
    return reachable(file, _links)


def _tree(path: Path, top: str) -> dict[str, _Group]:
    found = ask("hdf5_files.tree", path, top, _DEPTH)
    return {name: _Group(*content) for name, content in found.items()}


def _has_positions(shapes: Shapes) -> bool:
    columns = [name for name, shape in shapes.items() if shape[1:] in ((), (1,)) and shape]
    vectors = [name for name, shape in shapes.items() if len(shape) == 2 and {2, 3} & set(shape)]
    is_alone = len(vectors) == len(shapes) == 1
    named = first_named(vectors, POSITIONS) or position_axes(columns)
    return bool(named or is_alone or trajectory_shape(shapes))


def _reader(path: Path, group: str) -> ReadArrays:
    return lambda wanted: ask("hdf5_files.arrays", path, [(f"{group}/{n}", i) for n, i in wanted])


def _quantities(group: _Group) -> dict[str, str]:
    """Return the arrays that hold positions, velocities or times, with their quantities."""
    quantities = vector_columns(list(group.shapes))
    for name, shape in group.shapes.items():
        has_components = len(shape) > 1 and shape[-1] in (2, 3)
        if has_components and (quantity := vector_quantity(name)):
            quantities[name] = quantity
        elif plain(name) in ("time", "times"):
            quantities[name] = "time"
    return quantities


def _labels(group: _Group) -> dict[str, str]:
    """Return the arrays' names, with the unit added to those of positions, velocities and times."""
    labels = {name: name for name in group.shapes}
    for name in _quantities(group):
        if isinstance(unit := group.units.get(name), str) and measure(unit):
            labels[name] = f"{name} [{unit}]"
    return labels


def _units(path: Path, name: str, group: _Group) -> Units:
    """Return what the attributes of a group and of the root state, and its arrays' `unitSI`."""
    titles = [f"{key}: {text}" for key, text in ask("hdf5_files.texts", path, ["/", f"/{name}"])]
    for key, quantity in _quantities(group).items():
        if isinstance(size := group.units.get(key), float):
            titles.append(f"{quantity} unit: {size!r} {_SI[quantity]}")
    return units_in(titles)


def _trajectory(path: Path, name: str, group: _Group) -> Stack | None:
    labels = _labels(group)
    keys = {label: key for key, label in labels.items()}
    read = _reader(path, name)
    shapes = {labels[key]: shape for key, shape in group.shapes.items()}
    units = _units(path, name, group)
    stack = trajectory(
        shapes, lambda wanted: read([(keys[label], at) for label, at in wanted]), units.time
    )
    if stack is None:
        return None
    return stack._replace(read=lambda index: stack.read(index).with_units(units))


def _chosen(file: ParticleFile, tree: dict[str, _Group]) -> tuple[list[str], str | None]:
    # PySPH has "particles/NAME/arrays".
    found = {
        name.removeprefix("particles/").removesuffix("/arrays"): name
        for name, group in tree.items()
        if _has_positions(group.shapes)
    }
    if not found:
        arrays = [f"{name}/{key}".strip("/") for name in tree for key in tree[name].shapes]
        raise Malformed(
            f"has no positions among {listed(arrays) or 'its contents'}; name them x, y and z, or "
            "position, or open an XDMF file that describes them"
        )
    are_runs = any(trajectory_shape(tree[name].shapes) for name in found.values())
    labels, notice = choose_groups(found, file.selection.groups, "runs" if are_runs else "bodies")
    return [found[label] for label in labels], notice


def _instant(
    file: ParticleFile, top: str, tree: dict[str, _Group], others: dict[str, _Group]
) -> Cloud:
    """Read the group `top`, which may lack some of the `others` that other steps have."""
    chosen, notice = _chosen(file, others | {n: g for n, g in tree.items() if g.shapes})
    clouds = []
    units = Units()
    for name in (name for name in chosen if name in tree and tree[name].shapes):
        shapes = dict(tree[name].shapes)
        if shapes.get("x") != (0,):  # PySPH leaves the arrays that it does not save empty
            shapes = {key: shape for key, shape in shapes.items() if shape != (0,)}
        require_room(shapes)
        arrays = _reader(file.seekable, f"{top}/{name}")([(key, ()) for key in shapes])
        labels = _labels(tree[name])
        units = _units(file.seekable, f"{top}/{name}", tree[name])
        named = {labels[key]: column(rows) for key, rows in zip(shapes, arrays, strict=True)}
        cloud = Cloud.from_named(named, units=units)
        has_ghosts = name.endswith("/arrays") and "tag" in cloud.attributes
        clouds.append(cloud.only(cloud.attributes["tag"] == 0) if has_ghosts else cloud)
    cloud = Cloud.merged(clouds, notice)
    for name in (*chosen, "", "solver_data"):
        if name in tree and (key := first_named(tree[name].numbers, _TIMES)):
            cloud.time = tree[name].numbers[key] * seconds_in(key, units.time)
    return cloud


def _plain(file: ParticleFile) -> Stack:
    tree = _tree(file.seekable, "/")
    chosen, notice = _chosen(file, tree)
    runs = [_trajectory(file.seekable, name, tree[name]) for name in chosen]
    if not (moving := list(filter(None, runs))):
        return Stack(1, lambda _: _instant(file, "", tree, {}))
    if len(moving) < len(runs) or len({run.length for run in moving}) > 1:
        raise Malformed(f"{listed(chosen)} differ in their frames; set input.group to one of them")
    return moving[0]._replace(read=lambda i: Cloud.merged([run.read(i) for run in moving], notice))


def _steps(file: ParticleFile, names: list[str]) -> Stack | None:
    """Return the frames of a file with a group for each, or else None."""
    steps = sorted((int(found[1]), name) for name in names if (found := _STEP.fullmatch(name)))
    first = _tree(file.seekable, steps[0][1]) if steps else {}
    if not first or any(trajectory_shape(group.shapes) for group in first.values()):
        return None
    require_frames(len(steps))
    known = first | {n: g for n, g in _tree(file.seekable, steps[-1][1]).items() if g.shapes}

    def read(index: int) -> Cloud:
        return _instant(file, steps[index][1], _tree(file.seekable, steps[index][1]), known)

    numbers = [number for number, _ in steps]
    return Stack(len(steps), read, numbers=numbers if len(set(numbers)) == len(steps) else None)


def _vtkhdf(file: ParticleFile) -> Stack:
    path, identity = file.seekable, file_identity(file.seekable)
    for name, group in _tree(path, "VTKHDF").items():
        steps = group.numbers.get("NSteps", 1)
        require_frames(int(steps))
        if shape := group.shapes.get("NumberOfPoints"):
            require_room({"": shape})
            counts = _reader(path, f"VTKHDF/{name}")([("NumberOfPoints", ())])[0]
            require_room(
                {"": (int(counts.max(initial=0)), 3), "parts": (int(counts.sum() // len(counts)),)}
            )
    times = ask("vtk_files.hdf_times", path, identity)

    def read(index: int) -> Cloud:
        blocks = ask("vtk_files.hdf_blocks", path, identity, index)
        if not blocks:
            raise Malformed("holds no points; save them as PolyData or UnstructuredGrid")
        chosen, notice = choose_groups((n for n, _ in blocks), file.selection.groups, "parts")
        return Cloud.merged([cloud_of(*one) for name, one in blocks if name in chosen], notice)

    return Stack(len(times) or 1, read, times or None)


def _stack(file: ParticleFile) -> Stack:
    files, names = hdf5_files(file), ask("hdf5_files.names", file.seekable, "/")
    stack = _vtkhdf(file) if "VTKHDF" in names else _steps(file, names) or _plain(file)
    return stack._replace(files=lambda _: files)


_SUFFIXES = ".h5", ".hdf5", ".hdf", ".h5part", ".vtkhdf"
FORMATS = (Format(_SUFFIXES, magic=(_MAGIC,), stack=_stack),)

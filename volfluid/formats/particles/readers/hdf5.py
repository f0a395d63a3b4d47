"""HDF5: VTKHDF, a group for each step as in H5Part, and plain arrays in any group."""

import re
from pathlib import Path
from typing import NamedTuple

from volfluid.core.units import measure
from volfluid.formats.checks import MalformedFile, require_frames, require_room
from volfluid.formats.files import file_identity
from volfluid.formats.helper import call_helper
from volfluid.formats.input_file import InputFile, with_linked_files
from volfluid.formats.labels import first_named, plain_name
from volfluid.formats.particles.format import Format, FrameStack
from volfluid.formats.particles.groups import choose_groups, listed
from volfluid.formats.particles.point_cloud import PointCloud, seconds_in
from volfluid.formats.particles.readers.vtk import cloud_of
from volfluid.formats.particles.trajectories import ReadArrays, Shapes, trajectory, trajectory_shape
from volfluid.formats.particles.vectors import (
    POSITIONS,
    position_axes,
    squeeze_column,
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


def _links(file: InputFile) -> list[str]:
    """Return the HDF5 files that a file names, and refuse any link that cannot be checked."""
    named, raw = call_helper("hdf5_files.links", file.seekable)
    if raw or (named and file.is_zipped) or any("%" in name or "\\" in name for name in named):
        raise MalformedFile(
            f"keeps its data in {(raw or named)[0]!r}; make it one file with h5repack"
        )
    return list(named)


def hdf5_files(file: InputFile) -> list[Path]:
    """Return an HDF5 file and those that it links to. HDF5 itself would follow any link."""
    return with_linked_files(file, _links)


def _tree(path: Path, top: str) -> dict[str, _Group]:
    found = call_helper("hdf5_files.tree", path, top, _DEPTH)
    return {name: _Group(*content) for name, content in found.items()}


def _has_positions(shapes: Shapes) -> bool:
    columns = [name for name, shape in shapes.items() if shape[1:] in ((), (1,)) and shape]
    vectors = [name for name, shape in shapes.items() if len(shape) == 2 and {2, 3} & set(shape)]
    is_alone = len(vectors) == len(shapes) == 1
    named = first_named(vectors, POSITIONS) or position_axes(columns)
    return bool(named or is_alone or trajectory_shape(shapes))


def _reader(path: Path, group: str) -> ReadArrays:
    return lambda wanted: call_helper(
        "hdf5_files.arrays", path, [(f"{group}/{n}", i) for n, i in wanted]
    )


def _quantities(group: _Group) -> dict[str, str]:
    """Return the arrays that hold positions, velocities or times, with their quantities."""
    quantities = vector_columns(list(group.shapes))
    for name, shape in group.shapes.items():
        has_components = len(shape) > 1 and shape[-1] in (2, 3)
        if has_components and (quantity := vector_quantity(name)):
            quantities[name] = quantity
        elif plain_name(name) in ("time", "times"):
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
    titles = [
        f"{key}: {text}" for key, text in call_helper("hdf5_files.texts", path, ["/", f"/{name}"])
    ]
    for key, quantity in _quantities(group).items():
        if isinstance(size := group.units.get(key), float):
            titles.append(f"{quantity} unit: {size!r} {_SI[quantity]}")
    return units_in(titles)


def _trajectory(path: Path, name: str, group: _Group) -> FrameStack | None:
    """Return the frames of a group whose arrays have time as their first axis, or else None."""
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


def _chosen(file: InputFile, tree: dict[str, _Group]) -> tuple[list[str], str | None]:
    """Return the groups that hold the liquid's positions, and any notice to give of that."""
    # PySPH has "particles/NAME/arrays".
    found = {
        name.removeprefix("particles/").removesuffix("/arrays"): name
        for name, group in tree.items()
        if _has_positions(group.shapes)
    }
    if not found:
        arrays = [f"{name}/{key}".strip("/") for name in tree for key in tree[name].shapes]
        raise MalformedFile(
            f"has no positions among {listed(arrays) or 'its contents'}; name them x, y and z, or "
            "position, or open an XDMF file that describes them"
        )
    are_runs = any(trajectory_shape(tree[name].shapes) for name in found.values())
    labels, notice = choose_groups(found, file.options.groups, "runs" if are_runs else "bodies")
    return [found[label] for label in labels], notice


def _group_cloud(path: Path, name: str, group: _Group, units: Units) -> PointCloud:
    """Read the arrays of the group at this path in a file."""
    shapes = dict(group.shapes)
    if shapes.get("x") != (0,):  # PySPH leaves the arrays that it does not save empty
        shapes = {key: shape for key, shape in shapes.items() if shape != (0,)}
    require_room(shapes)

    arrays = _reader(path, name)([(key, ()) for key in shapes])
    labels = _labels(group)
    named = {labels[key]: squeeze_column(rows) for key, rows in zip(shapes, arrays, strict=True)}
    return PointCloud.from_named(named, units=units)


def _instant(
    file: InputFile, top: str, tree: dict[str, _Group], others: dict[str, _Group]
) -> PointCloud:
    """Read one frame from the groups below `top`.

    The liquid is chosen among these and the `others`, which other steps have and this one may lack.
    """
    filled = {name: group for name, group in tree.items() if group.shapes}
    chosen, notice = _chosen(file, others | filled)

    clouds = []
    units = Units()
    for name in chosen:
        if name not in filled:
            continue
        units = _units(file.seekable, f"{top}/{name}", tree[name])
        cloud = _group_cloud(file.seekable, f"{top}/{name}", tree[name], units)
        if name.endswith("/arrays") and "tag" in cloud.attributes:  # PySPH tags its ghosts
            cloud = cloud.only(cloud.attributes["tag"] == 0)
        clouds.append(cloud)
    cloud = PointCloud.merged(clouds, notice)

    for name in (*chosen, "", "solver_data"):
        if name in tree and (key := first_named(tree[name].numbers, _TIMES)):
            cloud.time = tree[name].numbers[key] * seconds_in(key, units.time)
    return cloud


def _plain(file: InputFile) -> FrameStack:
    """Return the frames of a file with no group for each step: one, or its arrays' first axis."""
    tree = _tree(file.seekable, "/")
    chosen, notice = _chosen(file, tree)
    candidates = [_trajectory(file.seekable, name, tree[name]) for name in chosen]
    trajectories = [one for one in candidates if one is not None]
    if not trajectories:
        return FrameStack(1, lambda _: _instant(file, "", tree, {}))
    if len(trajectories) < len(chosen) or len({one.length for one in trajectories}) > 1:
        raise MalformedFile(
            f"{listed(chosen)} differ in their frames; set input.group to one of them"
        )

    def read(index: int) -> PointCloud:
        return PointCloud.merged([one.read(index) for one in trajectories], notice)

    return trajectories[0]._replace(read=read)


def _steps(file: InputFile, names: list[str]) -> FrameStack | None:
    """Return the frames of a file with a group for each, or else None."""
    steps = sorted((int(found[1]), name) for name in names if (found := _STEP.fullmatch(name)))
    first = _tree(file.seekable, steps[0][1]) if steps else {}
    if not first or any(trajectory_shape(group.shapes) for group in first.values()):
        return None
    require_frames(len(steps))
    known = first | {n: g for n, g in _tree(file.seekable, steps[-1][1]).items() if g.shapes}

    def read(index: int) -> PointCloud:
        return _instant(file, steps[index][1], _tree(file.seekable, steps[index][1]), known)

    numbers = [number for number, _ in steps]
    return FrameStack(
        len(steps), read, numbers=numbers if len(set(numbers)) == len(steps) else None
    )


def _check_vtkhdf(path: Path) -> None:
    """Refuse the counts that VTK would allocate memory for without a check."""
    for name, group in _tree(path, "VTKHDF").items():
        require_frames(int(group.numbers.get("NSteps", 1)))
        shape = group.shapes.get("NumberOfPoints")
        if shape:
            require_room({"counts": shape})
            (counts,) = _reader(path, f"VTKHDF/{name}")([("NumberOfPoints", ())])
            largest = int(counts.max(initial=0))
            mean = int(counts.sum() // len(counts))
            require_room({"positions": (largest, 3), "parts": (mean,)})


def _vtkhdf(file: InputFile) -> FrameStack:
    """Return the frames of a VTKHDF file, which VTK reads."""
    path = file.seekable
    identity = file_identity(path)
    _check_vtkhdf(path)
    times = call_helper("vtk_files.hdf_times", path, identity)

    def read(index: int) -> PointCloud:
        blocks = call_helper("vtk_files.hdf_blocks", path, identity, index)
        if not blocks:
            raise MalformedFile("holds no points; save them as PolyData or UnstructuredGrid")
        names = [name for name, _ in blocks]
        chosen, notice = choose_groups(names, file.options.groups, "parts")
        clouds = [cloud_of(*arrays) for name, arrays in blocks if name in chosen]
        return PointCloud.merged(clouds, notice)

    return FrameStack(len(times) or 1, read, times or None)


def _stack(file: InputFile) -> FrameStack:
    files = hdf5_files(file)  # first, since that checks the links
    names = call_helper("hdf5_files.names", file.seekable, "/")
    stack = _vtkhdf(file) if "VTKHDF" in names else _steps(file, names) or _plain(file)
    return stack._replace(files=lambda _: files)


_SUFFIXES = ".h5", ".hdf5", ".hdf", ".h5part", ".vtkhdf"
FORMATS = (Format(_SUFFIXES, magic=(_MAGIC,), stack=_stack),)

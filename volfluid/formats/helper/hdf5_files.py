"""Read HDF5 with h5py. A file is closed after each request, so that its writer can go on."""

import re
from typing import Any

import h5py
import numpy as np

_MOST_NODES = 1_000_000  # of a tree, whose links may form loops
_CACHE_BYTES = 1 << 17  # of HDF5's metadata cache, which would grow with the number of groups
_UNIT_OR_AXIS = re.compile(r"unit|^up", re.I)


def _opened(path: str) -> Any:
    file = h5py.File(path, locking=False)
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = _CACHE_BYTES
    cache.min_size = _CACHE_BYTES
    cache.max_size = _CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


def links(path: str) -> tuple[list[str], list[str]]:
    """Return the HDF5 files that a file names, and the raw files. None of them is opened."""
    hdf5_names: set[str] = set()
    raw_names: set[bytes] = set()

    def visit(name: str, link: Any) -> None:
        if isinstance(link, h5py.ExternalLink):
            hdf5_names.add(link.filename)
        elif isinstance(link, h5py.HardLink):
            item = h5py.h5o.open(file.id, name.encode())
            if isinstance(item, h5py.h5d.DatasetID):
                visit_storage(item.get_create_plist())

    def visit_storage(storage: Any) -> None:
        for index in range(storage.get_external_count()):
            raw_names.add(storage.get_external(index)[0])
        if storage.get_layout() == h5py.h5d.VIRTUAL:
            for index in range(storage.get_virtual_count()):
                hdf5_names.add(storage.get_virtual_filename(index))

    with _opened(path) as file:
        file.visititems_links(visit)
    hdf5_names.discard(".")  # the file itself
    return sorted(hdf5_names), sorted(name.decode(errors="replace") for name in raw_names)


def _numbers(item: Any) -> dict[str, float]:
    """Return the attributes that are one number."""
    numbers = {}
    for name in item.attrs:
        attribute = item.attrs.get_id(name)
        if attribute.dtype.kind in "iuf" and attribute.shape in ((), (1,)):
            numbers[name] = float(np.ravel(item.attrs[name])[0])
    return numbers


def _texts(item: Any) -> dict[str, str]:
    """Return the attributes that are one text and may state a unit or an upward axis."""
    found = {}
    for key in item.attrs:
        if _UNIT_OR_AXIS.search(str(key)) and item.attrs.get_id(key).dtype.kind in "OS":
            text = np.ravel(item.attrs[key]).tolist()[:1]
            if text and isinstance(text[0], bytes):
                found[key] = text[0].decode(errors="replace")
            elif text and isinstance(text[0], str):
                found[key] = text[0]
    return found


def _unit(dataset: Any) -> str | float | None:
    """Return the name of a dataset's unit, or else its size in SI units, as openPMD gives it."""
    named = (text for key, text in _texts(dataset).items() if key.lower() in ("unit", "units"))
    size = _numbers(dataset).get("unitSI") if "unitSI" in dataset.attrs else None
    return next(named, size)


def texts(path: str, groups: list[str]) -> list[tuple[str, str]]:
    """Return the attributes of some groups that may state a unit or an upward axis."""
    with _opened(path) as file:
        return [pair for group in groups for pair in _texts(file[group]).items()]


def names(path: str, group: str) -> list[str]:
    with _opened(path) as file:
        return list(file[group])


def tree(path: str, top: str, depth: int) -> dict[str, Any]:
    """Return, for each group from `top` down, its numbers, and its arrays' shapes and units."""
    found: dict[str, Any] = {}

    def visit(name: str, group: Any, levels_left: int) -> None:
        """Describe a group, and then those in it."""
        shapes: dict[str, Any] = {}
        units: dict[str, str | float] = {}
        found[name] = _numbers(group), shapes, units
        for key in group:
            item = group.get(key)
            if isinstance(item, h5py.Dataset):
                if item.shape is not None and item.dtype.kind in "biuf":
                    shapes[key] = item.shape
                    if unit := _unit(item):
                        units[key] = unit
            elif isinstance(item, h5py.Group) and levels_left and len(found) < _MOST_NODES:
                visit(f"{name}/{key}".strip("/"), item, levels_left - 1)

    with _opened(path) as file:
        if isinstance(file[top], h5py.Group):
            visit("", file[top], depth)
    return found


def shape(path: str, name: str) -> tuple[int, ...]:
    with _opened(path) as file:
        return tuple(file[name].shape)


def arrays(path: str, wanted: list[tuple[str, Any]]) -> list[Any]:
    """Return each named dataset at its index."""
    with _opened(path) as file:
        return [np.asarray(file[name][index]) for name, index in wanted]

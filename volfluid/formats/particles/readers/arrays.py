"""JSON, NumPy and PyTorch files, and raw floats. None of them can run code when it is loaded."""

import io
import math
import pickle
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.limits import require_memory
from volfluid.formats.checks import (
    MalformedFile,
    require_count,
    require_frames,
    require_room,
    require_unpackable,
    too_few_particles,
)
from volfluid.formats.input_file import InputFile
from volfluid.formats.labels import plain_name
from volfluid.formats.particles.format import Format, FrameStack, one_frame
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.readers.usd import LAYER_SUFFIXES
from volfluid.formats.particles.trajectories import trajectory, trajectory_shape
from volfluid.formats.titles import units_in


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    """Turn numbers in quotes into numbers. An array with no number in it stays as it is."""
    if values.dtype.kind not in "OU":
        return values
    is_number = np.vectorize(_is_number, [bool])(values)
    if not is_number.any():
        return values
    if not is_number.all():
        at = tuple(np.argwhere(~is_number)[0])
        raise MalformedFile(
            f"entry {at[0]}: expected a number, got {values.item(at)!r}; correct or remove it"
        )
    return values.astype(np.float64)


def _array(values: Any) -> NDArray[Any]:
    """Convert a tensor or nested lists, and name the entry at which lists are ragged."""
    if isinstance(values, torch.Tensor):
        is_half = values.dtype in (torch.float16, torch.bfloat16)
        return (values.float() if is_half else values).detach().numpy()
    try:
        array = np.asarray(values)
    except ValueError:
        lengths = [len(row) if isinstance(row, list) else 1 for row in values]
        at = next((index for index, count in enumerate(lengths) if count != lengths[0]), 0)
        raise MalformedFile(
            f"entry {at} differs in shape from the first; give each alike"
        ) from None
    return _numbers(array)


def _flattened(data: dict[Any, Any]) -> dict[str, Any]:
    """Return a dict with the texts in its "units" and its "metadata" as entries of their own."""
    flat: dict[str, Any] = {}
    for key, value in data.items():
        name = str(key)
        if isinstance(value, dict) and plain_name(name) in ("unit", "units"):
            flat |= {f"units: {of}": unit for of, unit in value.items() if isinstance(unit, str)}
        elif isinstance(value, dict) and plain_name(name) in ("meta", "metadata", "header"):
            texts = ((of, text) for of, text in _flattened(value).items() if isinstance(text, str))
            flat |= {f"file {of}": text for of, text in texts}
        else:
            flat[name] = value
    return flat


def from_object(data: Any) -> PointCloud:
    """Take rows of numbers, a list of records, or arrays by name."""
    if isinstance(data, dict):
        data = _flattened(data)
        nested = [v for v in data.values() if isinstance(v, dict) or _is_records(v)]
        if len(nested) == 1 and sum(isinstance(v, list | dict) for v in data.values()) == 1:
            titles = (f"{name}: {text}" for name, text in data.items() if isinstance(text, str))
            return from_object(nested[0]).with_units(units_in(titles))
        return PointCloud.from_named({name: _array(values) for name, values in data.items()})
    if _is_records(data):
        for index, record in enumerate(data):
            if not isinstance(record, dict) or record.keys() != data[0].keys():
                raise MalformedFile(
                    f"entry {index} has other keys than the first; give each the same"
                )
        return from_object({name: [record[name] for record in data] for name in data[0]})
    values = _array(data)
    if values.dtype.names:
        return PointCloud.from_named({name: values[name] for name in values.dtype.names})
    return PointCloud.from_matrix(values)


def _is_records(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and isinstance(data[0], dict)


class _NpyHeader(NamedTuple):
    """What the start of a .npy file says of its array."""

    shape: tuple[int, ...]
    order: Literal["C", "F"]
    dtype: np.dtype[Any]


def _npy_header(file: IO[bytes]) -> _NpyHeader:
    """Read a header, and leave the file at the start of the numbers."""
    npy = np.lib.format
    is_version_1 = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise MalformedFile("holds pickled objects, which are unsafe to load; save plain arrays")
    return _NpyHeader(shape, "F" if is_fortran else "C", dtype)


def _npy(data: bytes) -> NDArray[Any]:
    """Return the array of a .npy file, after checking that the file is as long as it claims."""
    file = io.BytesIO(data)
    shape, order, dtype = _npy_header(file)
    size = math.prod(shape)
    rows = max(shape, default=1) if size else 0
    row_bytes = dtype.itemsize * (size // max(rows, 1))
    require_count(rows, len(data) - file.tell(), row_bytes)
    return np.frombuffer(data, dtype, size, file.tell()).reshape(shape, order=order)


def read_npy(data: bytes) -> PointCloud:
    return from_object(_npy(data))


def _mapper(path: Path, start: int, end: int) -> Callable[[], NDArray[Any]]:
    """Return a function that maps the .npy within these bytes of a file, and loads none of it."""
    with path.open("rb") as file:
        file.seek(start)
        shape, order, dtype = _npy_header(file)
        offset = file.tell()
    if math.prod(shape) * dtype.itemsize > end - offset:
        raise too_few_particles(math.prod(shape[:2]))
    if not math.prod(shape):
        return lambda: np.zeros(shape, dtype)
    return lambda: np.memmap(path, dtype, "r", offset, shape or (1,), order).reshape(shape)


def _mapped_frames(arrays: dict[str, Callable[[], NDArray[Any]]]) -> FrameStack | None:
    """Each array is mapped only while a frame is copied out of it, so memory does not grow."""

    def read(wanted: list[tuple[str, Any]]) -> list[NDArray[Any]]:
        return [np.array(arrays[name]()[index]) for name, index in wanted]

    return trajectory({name: mapped().shape for name, mapped in arrays.items()}, read)


def _npy_stack(file: InputFile) -> FrameStack | None:
    """Take an array of the shape (T, N, 3) as T frames."""
    if len(_npy_header(io.BytesIO(file.head)).shape) != 3:
        return None
    mapped = _mapper(file.seekable, 0, file.seekable.stat().st_size)
    require_frames(len(mapped()))
    require_room({"": mapped().shape[1:]})
    return FrameStack(len(mapped()), lambda index: from_object(np.array(mapped()[index])))


def _data_offset(path: Path, member: zipfile.ZipInfo) -> int:
    """Return where a zip member's bytes start: after a header of 30, a name and an extra field."""
    with path.open("rb") as stream:
        stream.seek(member.header_offset + 26)
        name_length, extra_length = struct.unpack("<HH", stream.read(4))
    return member.header_offset + 30 + int(name_length + extra_length)


def _npz_stack(file: InputFile, archive: zipfile.ZipFile) -> FrameStack | None:
    """Map each array where it lies in the archive, or else in an unpacked copy of it."""
    members = {one.filename.removesuffix(".npy"): one for one in archive.infolist()}
    shapes = {name: _npy_header(archive.open(member)).shape for name, member in members.items()}
    if not trajectory_shape(shapes):
        return None
    require_unpackable(_unpacked_size(archive))

    arrays = {}
    for index, (name, member) in enumerate(members.items()):
        if member.compress_type == zipfile.ZIP_STORED:
            path = file.seekable
            start = _data_offset(path, member)
        else:
            path = file.unpacked(archive.open(member), str(index))
            start = 0
        arrays[name] = _mapper(path, start, start + member.file_size)
    return _mapped_frames(arrays)


def _torch_stack(file: InputFile) -> FrameStack | None:
    """Return the frames of a .pt file, which is mapped only while a frame is copied out of it."""

    def tensors() -> dict[str, torch.Tensor]:
        content = _load_torch(file.seekable, mmap=True)
        named = content if isinstance(content, dict) else {"position": content}
        return {str(name): one for name, one in named.items() if isinstance(one, torch.Tensor)}

    def read(wanted: list[tuple[str, Any]]) -> list[NDArray[Any]]:
        mapped = tensors()
        return [_array(mapped[name][index].clone()) for name, index in wanted]

    return trajectory({name: tuple(one.shape) for name, one in tensors().items()}, read)


def _zip_stack(file: InputFile) -> FrameStack | None:
    with zipfile.ZipFile(file.seekable) as archive:
        names = archive.namelist()
        if names and all(name.endswith(".npy") for name in names):
            return _npz_stack(file, archive)
        is_stored = all(one.compress_type == zipfile.ZIP_STORED for one in archive.infolist())
    return _torch_stack(file) if is_stored and any(n.endswith("data.pkl") for n in names) else None


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.infolist())


def read_zip(data: bytes) -> PointCloud:
    """Read an .npz or a .pt, which are both zip archives."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = _unpacked_size(archive)
        require_unpackable(size)
        require_memory(2 * size, "unpacking it", "split the file")
        names = archive.namelist()
        if names and all(name.endswith(".npy") for name in names):
            return from_object({name[:-4]: _npy(archive.read(name)) for name in names})
    if not any(name.endswith("data.pkl") for name in names):
        if names and names[0].endswith(LAYER_SUFFIXES):
            raise MalformedFile("is a USDZ package; unpack it, and name its first layer")
        raise MalformedFile("is a zip archive or a workbook; unpack it, or save the sheet as CSV")
    return read_torch(data)


def read_torch(data: bytes) -> PointCloud:
    return from_object(_load_torch(io.BytesIO(data)))


def _load_torch(source: Path | IO[bytes], *, mmap: bool = False) -> Any:
    try:
        return torch.load(source, map_location="cpu", weights_only=True, mmap=mmap)
    except (pickle.UnpicklingError, RuntimeError):
        raise MalformedFile(
            "is cut short or damaged, or holds pickled objects, which are unsafe to load; save a "
            "tensor or a dict of tensors with torch.save"
        ) from None


def _are_plausible(coordinates: NDArray[Any]) -> bool:
    """Tell whether numbers look like coordinates. Misread bytes give NaN, or huge or tiny ones."""
    sizes = np.abs(coordinates[np.isfinite(coordinates)])
    if len(sizes) <= len(coordinates) / 2:
        return False
    return bool(sizes.max() < 1e9 and not 0 < np.median(sizes) < 1e-12)


def read_raw(data: bytes) -> PointCloud:
    """Read bare little-endian triples. With no header to go by, the values must be plausible."""
    for dtype in (np.dtype("<f4"), np.dtype("<f8")):
        if len(data) % (3 * dtype.itemsize) == 0:
            values = np.frombuffer(data, dtype)
            if _are_plausible(values):
                return PointCloud(values.reshape(-1, 3))
    raise MalformedFile(
        "is in no particle format that volfluid reads, or is cut short; save it as VTK, PLY, "
        "bgeo, CSV or NumPy"
    )


FORMATS = (
    Format((".npy",), one_frame(read_npy), (b"\x93NUMPY",), stack=_npy_stack),
    Format((".npz", ".pt"), one_frame(read_zip), (b"PK\x03\x04",), stack=_zip_stack),
    Format((".pt",), one_frame(read_torch), (b"\x80\x02\x8a\x0a",)),
    Format((".xyz",), lambda file: read_raw(file.data), (), lambda file: file.text is None),
)

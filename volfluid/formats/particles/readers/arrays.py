"""JSON, NumPy and PyTorch files, and raw floats. None of them can run code when it is loaded."""

import io
import math
import pickle
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.limits import MOST_UNPACKED, require_memory
from volfluid.formats.labels import plain
from volfluid.formats.particles.cloud import Cloud, Malformed, require_count
from volfluid.formats.particles.format import Format, ParticleFile, Stack, one_frame, require_frames
from volfluid.formats.particles.trajectories import require_room, trajectory, trajectory_shape
from volfluid.formats.titles import units_in


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    """Turn numbers in quotes into numbers. An array with no number in it stays as it is."""
    if (
        values.dtype.kind not in "OU"
        or not (fits := np.vectorize(_is_number, [bool])(values)).any()
    ):
        return values
    if not fits.all():
        at = tuple(np.argwhere(~fits)[0])
        raise Malformed(
            f"entry {at[0]}: expected a number, got {values.item(at)!r}; correct or remove it"
        )
    return values.astype(np.float64)


def _array(values: Any) -> NDArray[Any]:
    if isinstance(values, torch.Tensor):
        wide = values.dtype in (torch.float16, torch.bfloat16)
        return (values.float() if wide else values).detach().numpy()
    try:
        return _numbers(np.asarray(values))
    except ValueError:
        lengths = [len(row) if isinstance(row, list) else 1 for row in values]
        at = next((index for index, count in enumerate(lengths) if count != lengths[0]), 0)
        raise Malformed(f"entry {at} differs in shape from the first; give each alike") from None


def _flattened(data: dict[Any, Any]) -> dict[str, Any]:
    """Return a dict with the texts in its "units" and its "metadata" as entries of their own."""
    flat: dict[str, Any] = {}
    for key, value in data.items():
        name = str(key)
        if isinstance(value, dict) and plain(name) in ("unit", "units"):
            flat |= {f"units: {of}": unit for of, unit in value.items() if isinstance(unit, str)}
        elif isinstance(value, dict) and plain(name) in ("meta", "metadata", "header"):
            texts = ((of, text) for of, text in _flattened(value).items() if isinstance(text, str))
            flat |= {f"file {of}": text for of, text in texts}
        else:
            flat[name] = value
    return flat


def from_object(data: Any) -> Cloud:
    """Take rows of numbers, a list of records, or arrays by name."""
    if isinstance(data, dict):
        data = _flattened(data)
        nested = [v for v in data.values() if isinstance(v, dict) or _is_records(v)]
        if len(nested) == 1 and sum(isinstance(v, list | dict) for v in data.values()) == 1:
            titles = (f"{name}: {text}" for name, text in data.items() if isinstance(text, str))
            return from_object(nested[0]).with_units(units_in(titles))
        return Cloud.from_named({name: _array(values) for name, values in data.items()})
    if _is_records(data):
        for index, record in enumerate(data):
            if not isinstance(record, dict) or record.keys() != data[0].keys():
                raise Malformed(f"entry {index} has other keys than the first; give each the same")
        return from_object({name: [record[name] for record in data] for name in data[0]})
    values = _array(data)
    if values.dtype.names:
        return Cloud.from_named({name: values[name] for name in values.dtype.names})
    return Cloud.from_matrix(values)


def _is_records(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and isinstance(data[0], dict)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    first = npy.read_magic(file) == (1, 0)
    header = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    if header[2].hasobject:
        raise Malformed("holds pickled objects, which are unsafe to load; save plain arrays")
    return header


def _npy(data: bytes) -> NDArray[Any]:
    shape, fortran, dtype = _npy_header(file := io.BytesIO(data))
    rows = max(shape, default=1) if all(shape) else 0
    require_count(
        rows, len(data) - file.tell(), dtype.itemsize * (math.prod(shape) // max(rows, 1))
    )
    values = np.frombuffer(data, dtype, math.prod(shape), file.tell())
    return values.reshape(shape, order="F" if fortran else "C")


def read_npy(data: bytes) -> Cloud:
    return from_object(_npy(data))


def _mapper(path: Path, start: int, end: int) -> Callable[[], NDArray[Any]]:
    """Return a function that maps the .npy within these bytes of a file, and loads none of it."""
    with path.open("rb") as file:
        file.seek(start)
        (shape, fortran, dtype), offset = _npy_header(file), file.tell()
    if math.prod(shape) * dtype.itemsize > end - offset:
        require_count(math.prod(shape[:2]), -1, 0)
    if not math.prod(shape):
        return lambda: np.zeros(shape, dtype)
    return lambda: np.memmap(
        path, dtype, "r", offset, shape or (1,), "F" if fortran else "C"
    ).reshape(shape)


def _mapped_frames(arrays: dict[str, Callable[[], NDArray[Any]]]) -> Stack | None:
    """Each array is mapped only while a frame is copied out of it, so memory does not grow."""

    def read(wanted: list[tuple[str, Any]]) -> list[NDArray[Any]]:
        return [np.array(arrays[name]()[index]) for name, index in wanted]

    return trajectory({name: mapped().shape for name, mapped in arrays.items()}, read)


def _npy_stack(file: ParticleFile) -> Stack | None:
    """Take an array of the shape (T, N, 3) as T frames."""
    if len(_npy_header(io.BytesIO(file.head))[0]) != 3:
        return None
    mapped = _mapper(file.seekable, 0, file.seekable.stat().st_size)
    require_frames(len(mapped()))
    require_room({"": mapped().shape[1:]})
    return Stack(len(mapped()), lambda index: from_object(np.array(mapped()[index])))


def _npz_stack(file: ParticleFile, archive: zipfile.ZipFile) -> Stack | None:
    members = {one.filename.removesuffix(".npy"): one for one in archive.infolist()}
    if not trajectory_shape({n: _npy_header(archive.open(m))[0] for n, m in members.items()}):
        return None
    _require_unpackable(archive)
    arrays = {}
    for index, (name, member) in enumerate(members.items()):
        path, start = file.seekable, 0
        if member.compress_type == zipfile.ZIP_STORED:
            with path.open("rb") as stream:
                stream.seek(member.header_offset + 26)  # to the lengths of its name and extra field
                start = member.header_offset + 30 + sum(struct.unpack("<HH", stream.read(4)))
        else:
            path = file.unpacked(archive.open(member), str(index))
        arrays[name] = _mapper(path, start, start + member.file_size)
    return _mapped_frames(arrays)


def _torch_stack(file: ParticleFile) -> Stack | None:
    def tensors() -> dict[str, torch.Tensor]:
        content = _load_torch(file.seekable, mmap=True)
        named = content if isinstance(content, dict) else {"position": content}
        return {str(name): one for name, one in named.items() if isinstance(one, torch.Tensor)}

    def read(wanted: list[tuple[str, Any]]) -> list[NDArray[Any]]:
        mapped = tensors()
        return [_array(mapped[name][index].clone()) for name, index in wanted]

    return trajectory({name: tuple(one.shape) for name, one in tensors().items()}, read)


def _zip_stack(file: ParticleFile) -> Stack | None:
    with zipfile.ZipFile(file.seekable) as archive:
        names = archive.namelist()
        if names and all(name.endswith(".npy") for name in names):
            return _npz_stack(file, archive)
        is_stored = all(one.compress_type == zipfile.ZIP_STORED for one in archive.infolist())
    return _torch_stack(file) if is_stored and any(n.endswith("data.pkl") for n in names) else None


def _require_unpackable(archive: zipfile.ZipFile) -> int:
    if (size := sum(member.file_size for member in archive.infolist())) > MOST_UNPACKED:
        raise Malformed(f"unpacks to over {MOST_UNPACKED >> 30} GiB; split it")
    return size


def read_zip(data: bytes) -> Cloud:
    """Read an .npz or a .pt, which are both zip archives."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_memory(2 * _require_unpackable(archive), "unpacking it", "split the file")
        names = archive.namelist()
        if names and all(name.endswith(".npy") for name in names):
            return from_object({name[:-4]: _npy(archive.read(name)) for name in names})
    if not any(name.endswith("data.pkl") for name in names):
        if names and names[0].endswith((".usd", ".usda", ".usdc")):
            raise Malformed("is a USDZ package; unpack it, and name its first layer")
        raise Malformed("is a zip archive or a workbook; unpack it, or save the sheet as CSV")
    return read_torch(data)


def read_torch(data: bytes) -> Cloud:
    return from_object(_load_torch(io.BytesIO(data)))


def _load_torch(source: Path | IO[bytes], *, mmap: bool = False) -> Any:
    try:
        return torch.load(source, map_location="cpu", weights_only=True, mmap=mmap)
    except (pickle.UnpicklingError, RuntimeError):
        raise Malformed(
            "is cut short or damaged, or holds pickled objects, which are unsafe to load; save a "
            "tensor or a dict of tensors with torch.save"
        ) from None


def read_raw(data: bytes) -> Cloud:
    """Read bare little-endian triples. With no header to go by, the values must be plausible."""
    for dtype in (np.dtype("<f4"), np.dtype("<f8")):
        if len(data) % (3 * dtype.itemsize) == 0:
            values = np.frombuffer(data, dtype)
            size = np.abs(values[np.isfinite(values)])
            if len(size) > len(values) / 2 and size.max() < 1e9 and not 0 < np.median(size) < 1e-12:
                return Cloud(values.reshape(-1, 3))
    raise Malformed(
        "is in no particle format that volfluid reads, or is cut short; save it as VTK, PLY, "
        "bgeo, CSV or NumPy"
    )


FORMATS = (
    Format((".npy",), one_frame(read_npy), (b"\x93NUMPY",), stack=_npy_stack),
    Format((".npz", ".pt"), one_frame(read_zip), (b"PK\x03\x04",), stack=_zip_stack),
    Format((".pt",), one_frame(read_torch), (b"\x80\x02\x8a\x0a",)),
    Format((".xyz",), lambda file: read_raw(file.data), (), lambda file: file.text is None),
)

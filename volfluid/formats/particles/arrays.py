"""JSON, NumPy and PyTorch files, and raw floats. None of them can run code when it is loaded."""

import io
import math
import pickle
import zipfile
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.limits import MOST_FRAMES, MOST_UNPACKED, require_memory
from volfluid.formats.particles.cloud import Cloud, Malformed, require_count
from volfluid.formats.particles.format import Format, ParticleFile, Stack, one_frame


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


def from_object(data: Any) -> Cloud:
    """Take rows of numbers, a list of records, or arrays by name."""
    if isinstance(data, dict):
        nested = [v for v in data.values() if isinstance(v, dict) or _is_records(v)]
        if len(nested) == 1 and sum(isinstance(v, list | dict) for v in data.values()) == 1:
            return from_object(nested[0])
        return Cloud.from_named({str(name): _array(values) for name, values in data.items()})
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


def _npy_header(file: io.BytesIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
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


def _npy_stack(file: ParticleFile) -> Stack | None:
    """Take a (T, N, 3) array as T frames. The file is mapped, so only the one frame is loaded."""
    shape, _, dtype = _npy_header(header := io.BytesIO(file.head))
    if len(shape) != 3:
        return None
    if not 0 < shape[0] <= MOST_FRAMES:
        raise Malformed(f"holds {shape[0]:,} frames; save from 1 to {MOST_FRAMES:,}")
    size = len(file.data) if file.is_zipped else file.path.stat().st_size
    require_count(shape[1], size - header.tell(), dtype.itemsize * shape[0] * shape[2])

    def read(index: int) -> Cloud:
        frames = _npy(file.data) if file.is_zipped else np.load(file.path, mmap_mode="r")
        return from_object(np.array(frames[index]))

    return Stack(shape[0], read)


def read_zip(data: bytes) -> Cloud:
    """Read an .npz or a .pt, which are both zip archives."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MOST_UNPACKED:
            raise Malformed(f"unpacks to over {MOST_UNPACKED >> 30} GiB; split it")
        require_memory(2 * size, "unpacking it", "split the file")
        names = archive.namelist()
        if names and all(name.endswith(".npy") for name in names):
            return from_object({name[:-4]: _npy(archive.read(name)) for name in names})
    if not any(name.endswith("data.pkl") for name in names):
        raise Malformed("is a zip archive or a workbook; unpack it, or save the sheet as CSV")
    return read_torch(data)


def read_torch(data: bytes) -> Cloud:
    try:
        return from_object(torch.load(io.BytesIO(data), map_location="cpu", weights_only=True))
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
    Format((".npz", ".pt"), one_frame(read_zip), (b"PK\x03\x04",)),
    Format((".pt",), one_frame(read_torch), (b"\x80\x02\x8a\x0a",)),
    Format((".xyz",), lambda file: read_raw(file.data), (), lambda file: file.text is None),
)

"""Tables of typed records: a `@struct` is the schema, and one flat float32 tensor holds the rows.

Kernels cannot take an array of structs from torch, and a tensor for each field would make every
launch slower. Integers are stored as floats, which is exact up to 2²⁴.
"""

import enum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from volfluid.core.runtime import Floats, Vec, func, qd


def _widths(record: Any) -> dict[str, int]:
    """Return the number of floats in each field of a struct."""
    return {name: getattr(kind, "n", 1) for name, kind in record.members.items()}


def record_size(record: type) -> int:
    """Return the number of floats in one row."""
    return sum(_widths(record).values())


def field_offsets(record: type) -> Any:
    """Return the place of each field in a row, as an enum, whose members kernels may read."""
    widths = _widths(record)
    starts = np.cumsum([0, *widths.values()])[:-1]
    return enum.IntEnum("Offsets", dict(zip(widths, starts.tolist(), strict=True)))


def pack_records(record: type, count: int, **fields: ArrayLike) -> NDArray[np.float32]:
    """Return `count` rows end to end. Each field is given as (count,) or (count, width) values."""
    columns = [np.reshape(fields[name], (count, width)) for name, width in _widths(record).items()]
    return np.hstack(columns, dtype=np.float32).ravel()


@func
def store_vec(table: Floats, at: int, value: Vec) -> None:
    """Write three consecutive floats, as `load_vec` reads them."""
    for axis in qd.static(range(3)):
        table[at + axis] = value[axis]

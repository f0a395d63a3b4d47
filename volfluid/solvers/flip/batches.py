"""A bin's particles as SIMD vectors, with a lane for each.

A *batch* is up to 16 particles of one bin on the CPU, which is nearly always all of them, and one
particle on a GPU. The lanes beyond the bin's last particle hold others, whose results are dropped.
A vector in space is a list of three such vectors.
"""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from volfluid.core.maths.inline import clamped
from volfluid.core.pytorch.recycling import recycled_empty
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Static,
    Vec,
    Vectors,
    chunk,
    chunks,
    func,
    is_checked,
    kernel,
    per_task,
    qd,
    schedule,
)
from volfluid.solvers.flip.bins import in_bins
from volfluid.solvers.grid.cut_cells import Placement

BATCH = 16  # twice a full bin's particles


@dataclass
class Columns:
    """The particles' positions by `in_bins`, with a `BATCH` of zeros after the last."""

    x: Floats
    y: Floats
    z: Floats


@kernel
def _write_columns(placement: Placement, positions: Vectors, columns: Columns) -> None:
    """Write each position's three coordinates, in bins."""
    schedule(Cost.HEAVY)
    for task in range(chunks(positions.shape[0])):
        first, end = chunk(task, positions.shape[0])
        for i in range(first, end):
            columns.x[i], columns.y[i], columns.z[i] = in_bins(placement, positions[i])


def columns_of(placement: Placement, positions: Tensor) -> Columns:
    """Return the columns of (N, 3) positions."""
    table = recycled_empty(positions, (3, len(positions) + BATCH))
    table[:, len(positions) :] = 0
    columns = Columns(*table)
    _write_columns(placement, positions, columns)
    return columns


def batch_lanes() -> int:
    """Return a batch's lanes, in `qd.static`. With bounds checks, 16 take minutes to compile."""
    return 1 if is_checked() else int(per_task(BATCH))


@func
def lane_ranks() -> Any:
    """Return 0, 1, 2 and so on in the lanes."""
    return qd.Vector([float(k) for k in qd.static(range(batch_lanes()))])


@func
def load_batch(values: Static, first: int) -> Any:
    at = first & LOW_BITS
    return qd.Vector([values[at + k] for k in qd.static(range(batch_lanes()))])


@func
def sum_batch(lanes: Any) -> float:
    """Sum all lanes, by halves."""
    total = lanes[0]
    if qd.static(lanes.n > 1):
        half = lanes[:8] + lanes[8:]
        quarter = half[:4] + half[4:]
        eighth = quarter + quarter.zwxy
        total = eighth.x + eighth.y
    return float(total)


@func
def places_in_bin(columns: Columns, origin: Vec, first: int) -> tuple[Any, Any, Any]:
    """Return where a batch lies in the bin with this `origin`, from 0 to 1."""
    x = clamped(load_batch(columns.x, first) - origin.x, 0.0, 1.0)
    y = clamped(load_batch(columns.y, first) - origin.y, 0.0, 1.0)
    z = clamped(load_batch(columns.z, first) - origin.z, 0.0, 1.0)
    return x, y, z


@func
def dot_batches(a: list[Any], b: list[Any]) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]

"""Sums over the cells for each solid, in an order that does not depend on the threads.

The cells are split into a fixed number of *chunks*. One task goes through each, and adds to rows of
its own. A second loop then sums the chunks. Each row has six numbers, as a wrench has.
"""

from dataclasses import dataclass

import torch

from volfluid.core.runtime import Cost, Ints, Sextets, Vec6, func, qd, schedule
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks

_CHUNKS = {"cpu": 32, "cuda": 2048}  # enough to keep each kind of device busy


@dataclass
class SolidSums:
    """R rows for each of S solids. The row r of the solid s has the index R s + r."""

    of_chunks: Sextets  # (K R S, 6) for K chunks
    totals: Sextets  # (R S, 6)
    chunks: Ints  # (K,) only its length counts

    @classmethod
    def with_room_for(cls, rows: int, device: torch.device) -> "SolidSums":
        """Return room for so many `rows` of all solids together."""
        chunks = _CHUNKS[device.type]
        return cls(
            of_chunks=torch.zeros((chunks * rows, 6), device=device),
            totals=torch.zeros((rows, 6), device=device),
            chunks=torch.zeros(chunks, dtype=torch.int32, device=device),
        )


@func
def cells_of_chunk(grid: BlockGrid, sums: SolidSums, chunk: int) -> tuple[int, int]:
    """Return the range of a chunk's cells."""
    end = finest_blocks(grid)
    blocks = end // sums.chunks.shape[0] + 1
    first = 1 + chunk * blocks
    return LANES * first, LANES * qd.min(first + blocks, end)


@func
def add_to_chunk(sums: SolidSums, chunk: int, row: int, values: Vec6) -> None:
    at = chunk * sums.totals.shape[0] + row
    sums.of_chunks[at] = sums.of_chunks[at] + values


@func
def sum_chunks(sums: SolidSums) -> None:
    """Find the `totals`, and clear the chunks for the next sum. Call it at a kernel's top level."""
    rows = sums.totals.shape[0]
    schedule(Cost.MEDIUM)
    for row in range(rows):
        total = Vec6(0.0)
        for chunk in range(sums.chunks.shape[0]):
            total += sums.of_chunks[chunk * rows + row]
            sums.of_chunks[chunk * rows + row] = Vec6(0.0)
        sums.totals[row] = total

"""Iterative solves that decide on the device when to stop.

A solve keeps its status on the device, and an iteration does nothing once that says it is done. So
the host can queue several iterations without waiting, and the result does not depend on how many.
"""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.runtime import LOW_BITS, Cost, Floats, Static, func, on_gpu, qd, schedule

# A status is a float32 tensor that starts as zeros. Each kind of solve adds slots after these.
DONE = 0
ITERATIONS = 1
SHARED_SLOTS = 2

_BLOCK = Cost.MEDIUM.value.gpu  # the threads of a block on a GPU, and the blocks of a sum
_THREADS = _BLOCK**2
_CHUNK = 1024  # values that the CPU sums before it adds them to the total, which limits rounding


class Lookahead:
    """Queues as many iterations as the last such solve took, and `spare` more, before it looks."""

    def __init__(self, spare: int = 0) -> None:
        self._spare = spare
        self._expected = 0

    def run(
        self, iterate: Callable[[], None], read_status: Callable[[], NDArray[Any]]
    ) -> NDArray[Any]:
        """Call `iterate` until the status that is read back says it is done, and return that."""
        queued = 0
        batch = max(self._expected + self._spare, 1)
        while True:
            for _ in range(batch):
                iterate()
            queued += batch

            status = read_status()
            if status[DONE]:
                self._expected = int(status[ITERATIONS])
                return status
            batch = 1 + self._spare + queued // 4  # so that a long solve needs few read-backs


def partial_sums(device: torch.device) -> Tensor:
    """Return the scratch space of `fixed_total` and `fixed_dot`."""
    return torch.empty(_BLOCK + 1, dtype=torch.float32, device=device)


@func
def _term(a: Floats, b: Floats, at: int, is_dot: Static) -> float:
    return float(a[at] * b[at] if qd.static(is_dot) else a[at])


@func
def _store_block_total(own: float, partial: Floats, at: int) -> None:
    """Sum the values of a block's threads as a tree. Every one of them must make this call."""
    total = qd.simt.block.reduce_add(own, _BLOCK, qd.f32)
    if qd.simt.block.thread_idx() == 0:
        partial[at] = total
    qd.simt.block.sync()  # on a small GPU the block goes on to another sum, in the same memory


@func
def _sum_on_gpu(a: Floats, b: Floats, count: int, partial: Floats, is_dot: Static) -> float:
    """Each thread sums its share, each block its threads, and one last block the blocks."""
    schedule(Cost.MEDIUM)
    for thread in range(_THREADS):
        own = 0.0
        item = thread
        while item < count:
            own += _term(a, b, item, is_dot)
            item += _THREADS
        _store_block_total(own, partial, thread // _BLOCK)
    schedule(Cost.MEDIUM)
    for block in range(_BLOCK):
        _store_block_total(partial[block], partial, _BLOCK)
    return float(partial[_BLOCK])


@func
def _sum_on_cpu(a: Floats, b: Floats, count: int, is_dot: Static) -> float:
    """Sum with SIMD on one core, which is quicker than waking the others."""
    total = 0.0
    start = 0
    while start < count:
        chunk_total = 0.0
        first = start & LOW_BITS
        for k in range(qd.min(count - start, _CHUNK)):
            chunk_total += _term(a, b, first + k, is_dot)
        total = total + chunk_total
        start = start + _CHUNK
    return total


@func
def _sum(a: Floats, b: Floats, count: int, partial: Floats, is_dot: Static) -> float:
    if qd.static(on_gpu()):
        return _sum_on_gpu(a, b, count, partial, is_dot)
    else:  # noqa: RET505 - Quadrants would compile what follows too
        return _sum_on_cpu(a, b, count, is_dot)


@func
def fixed_total(values: Floats, count: int, partial: Floats) -> float:
    """Sum the first `count` values, in an order that does not depend on the threads.

    Call it at the top level of a kernel, where its loops are parallel.
    """
    return _sum(values, values, count, partial, False)


@func
def fixed_dot(a: Floats, b: Floats, count: int, partial: Floats) -> float:
    """As `fixed_total`, for the products of `a` and `b`."""
    return _sum(a, b, count, partial, True)

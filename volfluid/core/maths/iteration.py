"""Iterative solves that decide on the device when to stop.

The solve keeps a status there, and an iteration does nothing once that says it is done. So the host
can queue several without looking, and the result does not depend on how many it queued.
"""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.runtime import LOW_BITS, Cost, Floats, Static, func, on_gpu, qd, schedule

# A status is a float32 tensor that starts as zeros. A solve's own values follow these.
DONE, ITERATIONS, OWN = range(3)
_BLOCK = Cost.MEDIUM.value.gpu  # the threads of a block on a GPU, and the blocks of a sum
_THREADS = _BLOCK**2
_RUN = 1024


class Lookahead:
    """Queues as many iterations as the last such solve took, and `spare` more, before it looks."""

    def __init__(self, spare: int = 0) -> None:
        self._spare, self._expected = spare, 0

    def run(self, iterate: Callable[[], None], status: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """Call `iterate` until the `status` that is read back says it is done, and return that."""
        queued, batch = 0, max(self._expected + self._spare, 1)
        while True:
            for _ in range(batch):
                iterate()
            queued += batch
            if (found := status())[DONE]:
                self._expected = int(found[ITERATIONS])
                return found
            batch = 1 + self._spare + queued // 4


def partial_sums(device: torch.device) -> Tensor:
    """Return the room that `fixed_total` works in."""
    return torch.empty(_BLOCK + 1, dtype=torch.float32, device=device)


@func
def _term(a: Floats, b: Floats, at: int, product: Static) -> float:
    return float(a[at] * b[at] if qd.static(product) else a[at])


@func
def _store_block_total(own: float, partial: Floats, at: int) -> None:
    """Sum the values of a block's threads as a tree. Every one of them must make this call."""
    total = qd.simt.block.reduce_add(own, _BLOCK, qd.f32)
    if qd.simt.block.thread_idx() == 0:
        partial[at] = total
    qd.simt.block.sync()  # on a small GPU the block goes on to another sum, in the same memory


@func
def _total_by_blocks(a: Floats, b: Floats, count: int, partial: Floats, product: Static) -> float:
    """Each thread sums its share, each block its threads, and one last block the blocks."""
    schedule(Cost.MEDIUM)
    for thread in range(_THREADS):
        own = 0.0
        item = thread
        while item < count:
            own += _term(a, b, item, product)
            item += _THREADS
        _store_block_total(own, partial, thread // _BLOCK)
    schedule(Cost.MEDIUM)
    for block in range(_BLOCK):
        _store_block_total(partial[block], partial, _BLOCK)
    return float(partial[_BLOCK])


@func
def _total_by_runs(a: Floats, b: Floats, count: int, product: Static) -> float:
    """Sum with SIMD on one core, which is quicker than waking the others."""
    total = 0.0
    at = 0
    while at < count:
        own = 0.0
        first = at & LOW_BITS
        for k in range(qd.min(count - at, _RUN)):
            own += _term(a, b, first + k, product)
        total = total + own
        at = at + _RUN
    return total


@func
def fixed_total(a: Floats, b: Floats, count: int, partial: Floats, product: Static) -> float:
    """Sum the first `count` of `a`, or of `a` times `b`, in an order that no thread can change.

    Call it at the top level of a kernel, where its loops are parallel.
    """
    if qd.static(on_gpu()):
        return _total_by_blocks(a, b, count, partial, product)
    else:  # noqa: RET505 - Quadrants would compile what follows too
        return _total_by_runs(a, b, count, product)

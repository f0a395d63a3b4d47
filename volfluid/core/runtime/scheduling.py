"""How a parallel loop is scheduled: how much each task does, and how many tasks make a block.

It is decided when a kernel is compiled. On a GPU a task is a thread, and does one particle, voxel,
vertex, pixel or ray. The CPU is often faster with a whole row or brick as a task, and gets that
from the same loop body:

    schedule(Cost.ROW)
    for task in range(tasks(height, width)):
        y, first, end = span(task, width)
        for x in range(first, end):
            ...
"""

import enum
from typing import NamedTuple

from volfluid.core.runtime.internals import current_config, qd
from volfluid.core.runtime.language import Static, func


class _BlockSizes(NamedTuple):
    """The size of a block on each kind of device."""

    cpu: int  # tasks that a core takes at a time: tens of microseconds of work
    gpu: int  # threads. Quadrants allows each of 256 threads 128 registers, and each of 128 all 255


class Cost(enum.Enum):
    """How long one task of a loop takes on the CPU. Cheaper tasks go in larger blocks."""

    TINY = _BlockSizes(4096, 256)  # a few loads and stores
    LIGHT = _BlockSizes(1024, 256)  # tens of nanoseconds
    MEDIUM = _BlockSizes(256, 128)  # a sum over neighbours, or the shading of a pixel
    HEAVY = _BlockSizes(64, 64)  # a microsecond or more, and uneven: a ray's whole path
    ROW = _BlockSizes(4, 128)  # a row or a brick, which `tasks` splits up on a GPU


_CHUNK = 256  # items of a light loop that one task does on the CPU


def on_gpu() -> bool:
    """Tell whether the kernel that is being compiled is for a GPU. Call it in `qd.static`."""
    return bool(current_config().arch != qd.cpu)


def is_checked() -> bool:
    """Tell whether the kernel that is being compiled has bounds checks. Call it in `qd.static`."""
    return bool(current_config().debug)


def per_task(size: int) -> int:
    """Return how many items of a group of `size` one task does. Call it in `qd.static`."""
    return 1 if on_gpu() else size


def _block_size(cost: Cost, loops_atomics: bool) -> int:
    # Mesa's software Vulkan driver loses work around an inner loop that has atomics, unless a block
    # fits one SIMD vector. Blocks of 1 or 2 threads would be too many for it.
    if loops_atomics and current_config().arch == qd.vulkan:
        return 4
    return cost.value.gpu if on_gpu() else cost.value.cpu


@func
def schedule(cost: Static, loops_atomics: Static = False) -> None:
    """Set the next parallel loop's block size. `loops_atomics`: an inner loop uses atomics."""
    qd.loop_config(block_dim=qd.static(_block_size(cost, loops_atomics)))


@func
def tasks(groups: int, size: int) -> int:
    """Return the length of a parallel loop over `groups` of `size` items each."""
    return groups * size if qd.static(on_gpu()) else groups


@func
def span(task: int, size: int) -> tuple[int, int, int]:
    """Return the group that a task of such a loop works on, and its range of the group's items."""
    group = task
    first = 0
    end = size
    if qd.static(on_gpu()):
        group = int(qd.u32(task) // qd.u32(size))
        first = task - group * size
        end = first + 1
    return group, first, end


@func
def chunks(count: int) -> int:
    """Return the length of a parallel loop over so many light items, which `chunk` hands out.

    On the CPU each task is a call, which costs about as much as a few loads and stores.
    """
    return count if qd.static(on_gpu()) else (count + _CHUNK - 1) // _CHUNK


@func
def chunk(task: int, count: int) -> tuple[int, int]:
    """Return the range of the items that a task of such a loop does."""
    size = qd.static(per_task(_CHUNK))
    return task * size, qd.min((task + 1) * size, count)

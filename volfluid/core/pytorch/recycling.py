"""Use the memory of large CPU tensors again, as torch does by itself on a GPU.

The C library gives each large block back to the system when it is freed, and a new one is then
faulted in page by page. That took 0.04 ms for a megabyte in huge pages, 0.5 ms in small ones, and
2.3 ms where a virtual machine had passed the pages on to its host. The last doubled a step's time.
"""

import contextlib
import ctypes
import math
import platform
import weakref
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

LARGE = 16 << 20  # bytes. glibc keeps most smaller blocks for reuse
_HEADROOM = 1.1  # so that a block still fits once a few particles have been added
_ALIKE = 1.3  # sizes within this ratio serve the same purpose, unlike 4, 8 or 12 bytes a particle


@dataclass
class _Block:
    """Some memory, and the array through which a tensor last held it."""

    memory: NDArray[np.uint8]
    holder: "weakref.ref[NDArray[Any]] | None" = None

    def is_free_and_like(self, size: int) -> bool:
        is_free = self.holder is None or self.holder() is None
        return is_free and 1 / _ALIKE < len(self.memory) / size < _ALIKE


_blocks: ContextVar[list[_Block] | None] = ContextVar("blocks", default=None)


@contextlib.contextmanager
def recycling() -> Iterator[None]:
    """Keep the memory of `recycled_empty` until the block ends. Its tensors stay valid after."""
    token = _blocks.set([])
    try:
        yield
    finally:
        _blocks.reset(token)


def return_free_memory() -> None:
    """Have glibc give back the freed blocks that it keeps, since no large tensor can use them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _free_block(blocks: list[_Block], size: int) -> _Block:
    """Return a block for `size` bytes. A new one replaces those that have become too short."""
    alike = [block for block in blocks if block.is_free_and_like(size)]
    for block in alike:
        if len(block.memory) >= size:
            return block
    blocks[:] = [block for block in blocks if not any(block is short for short in alike)]
    blocks.append(_Block(np.empty(int(_HEADROOM * size), np.uint8)))  # which NumPy gives huge pages
    return blocks[-1]


def recycled_empty(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """Return `like.new_empty(shape, dtype)`. Within `recycling` it may be a freed one."""
    dtype = dtype or like.dtype
    size = math.prod(shape) * dtype.itemsize
    blocks = _blocks.get()
    if size < LARGE or blocks is None or not like.is_cpu:
        return like.new_empty(shape, dtype=dtype)

    block = _free_block(blocks, size)
    array = block.memory[:size]  # which lives as long as any tensor or view of it
    block.holder = weakref.ref(array)
    return torch.from_numpy(array).view(dtype).view(tuple(shape))

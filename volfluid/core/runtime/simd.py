"""Kernels whose vectors stay whole: SIMD registers on the CPU, and wide loads on CUDA.

Quadrants normally takes each vector apart into numbers. For a kernel that is marked `@simd` it
keeps them whole, but then knows few operations, and ends the process at any other:

- `+`, `-`, `*`, `/`, `qd.min` and `qd.max` work, and the bit operations of integers.
- `qd.sqrt` of a vector works only on the CPU. Use `square_root` of `maths.lanes`.
- A comparison can only be the condition of a `qd.select`, alone or joined by `&` and `|`.
- There is no negation, `-=`, `qd.abs`, cast or `**` of a vector.
- A row of `Quads` or `Octets` is one load or store. A row of any other tensor of vectors must be
  read and written by its components, since it is not aligned.
- On the CPU, a vector that is built from consecutive values of a flat tensor is one load too.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from volfluid.core.runtime.internals import current_config, qd
from volfluid.core.runtime.language import F


def simd(function: F) -> F:
    """Mark a kernel whose vectors are to stay whole. Write it below `@kernel`."""
    vars(function)["is_simd"] = True
    return function


def is_simd(function: Any) -> bool:
    return hasattr(function, "is_simd")


@contextlib.contextmanager
def vector_mode_of(function: Any) -> Iterator[None]:
    """Keep vectors whole within the block, if `function` is marked and the device allows it.

    Bounds checks and Vulkan need them taken apart.
    """
    config = current_config()
    was_scalarizing = config.real_matrix_scalarize
    if is_simd(function) and config.arch in (qd.cpu, qd.cuda) and not config.debug:
        config.real_matrix_scalarize = False
    try:
        yield
    finally:
        config.real_matrix_scalarize = was_scalarizing

"""Kernels whose vectors are SIMD registers on the CPU.

Quadrants normally takes each vector apart into numbers. For a kernel that is marked `@simd` it
keeps them whole, but then knows few operations, and ends the process at any other:

- `+`, `-`, `*`, `/`, `qd.sqrt`, `qd.min` and `qd.max` work, and the bit operations of integers.
- A comparison can only be the condition of a `qd.select`, alone or joined by `&` and `|`.
- There is no negation, `-=`, `qd.abs`, cast or `**` of a vector.
- A row of `Quads` or `Octets` is one load or store. A row of any other tensor of vectors must be
  read and written by its components, since it is not aligned.
- A vector that is built from consecutive values of a flat tensor is one load too.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from volfluid.core.runtime.language import F, qd


def simd(function: F) -> F:
    """Mark a function that `kernel` is then applied to."""
    vars(function)["is_simd"] = True
    return function


@contextlib.contextmanager
def vectors_for(function: Any) -> Iterator[None]:
    """Set how vectors are compiled within the block. Bounds checks need them taken apart."""
    config = qd.lang.impl.current_cfg()
    before = config.real_matrix_scalarize
    if hasattr(function, "is_simd") and config.arch == qd.cpu and not config.debug:
        config.real_matrix_scalarize = False
    try:
        yield
    finally:
        config.real_matrix_scalarize = before

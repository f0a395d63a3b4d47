"""What kernels are written with, and all that starts Quadrants and launches them.

Rules for kernel code, each of which Quadrants breaks silently or obscurely:

- A dataclass passed to a kernel is a plain one (not frozen), and its module cannot use
  `from __future__ import annotations`.
- Indices are unchecked, and `x != x` is optimised away: check finiteness in torch first.
- On Vulkan the range of a parallel loop cannot be a quotient.
- Vulkan copies each tensor there and back, so one that is written must not overlap another.
- A variable's first assignment fixes its type. One of several targets is never static.
- On the CPU only a loop that stores to no tensor becomes SIMD by itself. See `simd` for the rest.
- Such a loop must not index by its counter under a mask, as in `a[n & 3]`: LLVM drops the mask.
- An inlined function cannot assign to a number or a vector of a dataclass.
- Results must not depend on the thread count: gather, or scatter integers.
"""

from volfluid.core.runtime.devices import Backend, check_backend, select_device
from volfluid.core.runtime.language import (
    LOW_BITS,
    Bits,
    Bytes,
    Doubles,
    Floats,
    IntOctets,
    Ints,
    IntVec,
    IntVectors,
    Long,
    Longs,
    Octets,
    Quads,
    Static,
    Symmetrics,
    Table,
    Vec,
    Vectors,
    floats,
    func,
    ivec,
    qd,
    struct,
    vec,
)
from volfluid.core.runtime.launch import (
    EITHER,
    compile_seconds,
    kernel,
    save_kernels,
    start,
    wait_for_gpu,
)
from volfluid.core.runtime.shapes import Cost, on_gpu, per_task, schedule, span, tasks
from volfluid.core.runtime.simd import simd

__all__ = [
    "EITHER", "LOW_BITS", "Backend", "Bits", "Bytes", "Cost", "Doubles", "Floats", "IntOctets",
    "IntVec", "IntVectors", "Ints", "Long", "Longs", "Octets", "Quads", "Static", "Symmetrics",
    "Table", "Vec", "Vectors", "check_backend", "compile_seconds", "floats", "func", "ivec",
    "kernel", "on_gpu", "per_task", "qd", "save_kernels", "schedule", "select_device", "simd",
    "span", "start", "struct", "tasks", "vec", "wait_for_gpu",
]  # fmt: skip

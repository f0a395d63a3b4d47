"""What kernels are written with, and the code that starts Quadrants and launches them.

Rules for kernel code. Quadrants breaks each of them silently, or with an obscure error.

Arguments:

- A dataclass of tensors is a plain one (not frozen), and its module cannot use
  `from __future__ import annotations`.
- Each parameter that receives such a dataclass is annotated with its class. It is passed by
  position, as `name` or `name.field`, and is never aliased, returned or given to a struct's method.
- An inlined function cannot assign to a number or a vector of a dataclass.
- A kernel's `Static` argument is a bool, an int, None or an enum member. A set of features is an
  `enum.Flag`.
- Vulkan copies each tensor there and back, so one that is written must not overlap another.

Bodies:

- Indices are unchecked, and `x != x` is optimised away: check finiteness in torch first.
- A variable's first assignment fixes its type. One of several targets is never static.
- On Vulkan the range of a parallel loop cannot be a quotient.
- A `break` in a `for` loop must not test the counter in a way that would hold just before its
  constant start, as `turn < 0` does in `range(n)`. Lavapipe then leaves the loop at once.
- On the CPU only a loop that stores to no tensor becomes SIMD by itself. See `simd` for the rest.
- Such a loop must not index by its counter under a mask, as in `a[n & 3]`: LLVM drops the mask.
- Results must not depend on the thread count: gather, or scatter integers.
"""

from volfluid.core.runtime.devices import Backend, check_backend, select_device
from volfluid.core.runtime.internals import qd
from volfluid.core.runtime.language import (
    LOW_BITS,
    Bits,
    Bytes,
    Doubles,
    Floats,
    InOut,
    IntOctets,
    Ints,
    IntVec,
    IntVec6,
    IntVectors,
    Long,
    Longs,
    Octets,
    Quads,
    Sextets,
    Static,
    Symmetrics,
    Table,
    Vec,
    Vec2,
    Vec6,
    Vectors,
    floats,
    func,
    ivec,
    struct,
    vec,
    vec2,
)
from volfluid.core.runtime.launch import EITHER, compile_seconds, kernel
from volfluid.core.runtime.program import save_kernels, start, wait_for_gpu
from volfluid.core.runtime.scheduling import (
    Cost,
    chunk,
    chunks,
    is_checked,
    on_gpu,
    per_task,
    schedule,
    span,
    tasks,
)
from volfluid.core.runtime.simd import simd

__all__ = [
    "EITHER",
    "LOW_BITS",
    "Backend",
    "Bits",
    "Bytes",
    "Cost",
    "Doubles",
    "Floats",
    "InOut",
    "IntOctets",
    "IntVec",
    "IntVec6",
    "IntVectors",
    "Ints",
    "Long",
    "Longs",
    "Octets",
    "Quads",
    "Sextets",
    "Static",
    "Symmetrics",
    "Table",
    "Vec",
    "Vec2",
    "Vec6",
    "Vectors",
    "check_backend",
    "chunk",
    "chunks",
    "compile_seconds",
    "floats",
    "func",
    "is_checked",
    "ivec",
    "kernel",
    "on_gpu",
    "per_task",
    "qd",
    "save_kernels",
    "schedule",
    "select_device",
    "simd",
    "span",
    "start",
    "struct",
    "tasks",
    "vec",
    "vec2",
    "wait_for_gpu",
]

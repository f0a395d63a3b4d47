"""Quadrants' set-up, and the decorators and array types that kernels are written with.

Rules for kernel code, each of which Quadrants breaks silently or obscurely:

- A dataclass passed to a kernel is a plain one (not frozen), and its module cannot use
  `from __future__ import annotations`.
- Indices are unchecked, and `x != x` is optimised away: check finiteness in torch first.
- On Vulkan the range of a parallel loop cannot be a quotient.
- A variable's first assignment fixes its type.
- On the CPU only a loop that stores to no tensor becomes SIMD.
- Such a loop must not index by its counter under a mask, as in `a[n & 3]`: LLVM drops the mask.
- Results must not depend on the thread count: gather, or scatter integers.
"""

import atexit
import contextlib
import functools
import io
import os
import time
import warnings
from collections.abc import Callable
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, cast, get_args

import torch

from volfluid.core.errors import InputError, suggest
from volfluid.core.kernel_cache import cache_folder, keyable, source_stamp, unlocked
from volfluid.core.threads import pinning

os.environ.setdefault("ENABLE_QUADRANTS_HEADER_PRINT", "0")
import quadrants

from volfluid.core.relaunch import Relaunch

# Vectors are passed as tuples on purpose: Quadrants' cache of arguments goes by their ids.
warnings.filterwarnings("ignore", "cannot create weak reference", module="quadrants")

qd: Any = quadrants
Backend = Literal["compiled", "torch"]
F = TypeVar("F", bound=Callable[..., Any])

if TYPE_CHECKING:
    Floats: TypeAlias = Any
    Doubles: TypeAlias = Any
    Ints: TypeAlias = Any
    Longs: TypeAlias = Any
    Bytes: TypeAlias = Any
    Vectors: TypeAlias = Any
    IntVectors: TypeAlias = Any
    Symmetrics: TypeAlias = Any
    Table: TypeAlias = Any
    Vec: TypeAlias = Any
    IntVec: TypeAlias = Any
    Long: TypeAlias = Any
    Bits: TypeAlias = Any
    Static: TypeAlias = Any
else:
    Floats = qd.types.ndarray(dtype=qd.f32, ndim=1)
    Doubles = qd.types.ndarray(dtype=qd.f64, ndim=1)
    Ints = qd.types.ndarray(dtype=qd.i32, ndim=1)
    Longs = qd.types.ndarray(dtype=qd.i64, ndim=1)
    Bytes = qd.types.ndarray(dtype=qd.u8, ndim=1)
    Vectors = qd.types.ndarray(dtype=qd.math.vec3, ndim=1)  # an (N, 3) float32 tensor
    IntVectors = qd.types.ndarray(dtype=qd.math.ivec3, ndim=1)  # an (N, 3) int32 tensor
    Symmetrics = qd.types.ndarray(dtype=qd.types.vector(6, qd.f32), ndim=1)  # see `tensors.outer`
    Table = qd.types.ndarray(dtype=qd.f32, ndim=2)
    Vec = qd.math.vec3
    IntVec = qd.math.ivec3
    Long = qd.i64
    Bits = qd.u32
    Static = qd.template()  # known at compile time; each value compiles the kernel anew

vec = qd.math.vec3
ivec = qd.math.ivec3

# `index & LOW_BITS` changes no valid index, but proves to LLVM that offsets from it cannot
# overflow. It then folds them into the loads, which halves the instructions of a gather.
LOW_BITS = 0x1FFFFFFF

_SOURCE = source_stamp()  # taken now, in case the files are upgraded while this process runs
_ours: Any = None  # the program that `start` made, as opposed to the host's own
_compiling = 0.0
_launched: dict[tuple[object, ...], Relaunch] = {}  # by function and static arguments


def start(arch: Any, **options: Any) -> None:
    """Initialise Quadrants for `arch`, quietly and with no fallback to another one."""
    global _ours
    _launched.clear()
    with contextlib.redirect_stdout(io.StringIO()), pinning(torch.get_num_threads()):
        qd.init(
            arch=arch,
            enable_fallback=False,
            make_cpu_multithreading_loop=False,  # small blocks balance uneven work such as rays
            cpu_max_num_threads=torch.get_num_threads(),
            offline_cache_file_path=str(unlocked(cache_folder())),
            random_seed=_SOURCE,  # no kernel draws from it, but it is part of the cache's keys
            **options,
        )
    _ours = qd.lang.impl.get_runtime()._prog


def _is_ours() -> bool:
    return _ours is not None and _ours is qd.lang.impl.get_runtime()._prog


def _ensure_started(on_cuda: bool) -> None:
    global _compiling
    is_idle = qd.lang.impl.get_runtime()._prog is None
    if is_idle or (on_cuda and _is_ours() and qd.lang.impl.current_cfg().arch != qd.cuda):
        began = time.perf_counter()
        start(qd.cuda if on_cuda else qd.cpu)
        _compiling += time.perf_counter() - began


def kernel(function: F) -> F:
    """Compile `function` on its first call, for the device of its tensors."""
    wrapped = functools.cache(lambda: qd.kernel(function))  # most kernels never run in a process
    statics = [i for i, kind in enumerate(function.__annotations__.values()) if kind is Static]

    @functools.wraps(function)
    def launch(*args: Any) -> None:
        global _compiling
        variant = function, *[args[i] for i in statics]
        if variant in _launched and _launched[variant](args):
            return
        _ensure_started(any(isinstance(arg, torch.Tensor) and arg.is_cuda for arg in args))
        compiled = wrapped()
        if variant in _launched and _launched[variant].is_current():
            compiled(*args)
            return
        began = time.perf_counter()
        compiled.is_pure = _is_ours()  # which turns `fastcache` on; a host's keys lack our stamp
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\[PURE.VIOLATION")  # constants, which it covers
            compiled(*map(keyable, args))
        _launched[variant] = Relaunch(compiled._primal)
        _compiling += time.perf_counter() - began

    return cast(F, launch)


def compile_seconds() -> float:
    """Return the time so far in kernels' first launches, which compile them or load them."""
    return _compiling


@atexit.register
def save_kernels() -> None:
    """Write compiled kernels to the cache. The next launch reloads them.

    Dumping the cache without a reset frees kernels that are still in use.
    """
    if _is_ours():
        _launched.clear()
        qd.reset()


def func(function: F) -> F:
    """Mark a function that kernels inline."""
    for name, kind in list(function.__annotations__.items()):
        if kind is Any or isinstance(kind, GenericAlias):
            del function.__annotations__[name]  # Quadrants fails on either
    return cast(F, qd.func(function))


def atomic_block(size: int) -> int:
    """Return the block size of a parallel loop that has atomics in an inner loop.

    Mesa's software Vulkan driver ends such an inner loop after two turns, unless the size is 1.
    """
    return 1 if qd.lang.impl.current_cfg().arch == qd.vulkan else size


def select_device(name: str | torch.device) -> torch.device:
    """Turn "auto", "cpu" or "cuda" into a device that exists."""
    choice = name.type if isinstance(name, torch.device) else name
    if choice not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device '{choice}'; {suggest(choice, ['auto', 'cpu', 'cuda'])}")
    if choice == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError("device 'cuda' was asked for, but PyTorch finds no GPU; use --device cpu")
    return torch.device(choice)


def check_backend(name: str) -> Backend:
    """Return `name` if it is a backend."""
    if name not in get_args(Backend):
        raise InputError(f"unknown backend '{name}'; {suggest(name, get_args(Backend))}")
    return cast(Backend, name)


def floats(values: torch.Tensor) -> torch.Tensor:
    """Return `values` as kernels need them: float32, contiguous and detached."""
    return values.detach().to(torch.float32).contiguous()

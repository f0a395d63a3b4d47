"""Quadrants' set-up, and the decorators and array types that kernels are written with.

Rules for kernel code, each of which Quadrants breaks silently or obscurely:

- A dataclass passed to a kernel is a plain one (not frozen), and its module cannot use
  `from __future__ import annotations`.
- Indices are unchecked, and `x != x` is optimised away: check finiteness in torch first.
- On Vulkan the range of a parallel loop cannot be a quotient.
- A variable's first assignment fixes its type.
- On the CPU only a loop that stores nothing becomes SIMD. Leave element-wise work to torch.
- Results must not depend on the thread count: gather, or scatter integers.
"""

import contextlib
import functools
import io
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, cast, get_args, get_origin

import torch

from volfluid.core.errors import InputError, suggest

os.environ.setdefault("ENABLE_QUADRANTS_HEADER_PRINT", "0")
import quadrants

# Vectors are passed as tuples on purpose: Quadrants' cache of arguments goes by their ids.
warnings.filterwarnings("ignore", "cannot create weak reference", module="quadrants")

qd: Any = quadrants
Backend = Literal["compiled", "torch"]
F = TypeVar("F", bound=Callable[..., Any])

if TYPE_CHECKING:
    Floats: TypeAlias = Any
    Ints: TypeAlias = Any
    Longs: TypeAlias = Any
    Bytes: TypeAlias = Any
    Vectors: TypeAlias = Any
    IntVectors: TypeAlias = Any
    Symmetrics: TypeAlias = Any
    Table: TypeAlias = Any
    Vec: TypeAlias = Any
    Bits: TypeAlias = Any
    Static: TypeAlias = Any
else:
    Floats = qd.types.ndarray(dtype=qd.f32, ndim=1)
    Ints = qd.types.ndarray(dtype=qd.i32, ndim=1)
    Longs = qd.types.ndarray(dtype=qd.i64, ndim=1)
    Bytes = qd.types.ndarray(dtype=qd.u8, ndim=1)
    Vectors = qd.types.ndarray(dtype=qd.math.vec3, ndim=1)  # an (N, 3) float32 tensor
    IntVectors = qd.types.ndarray(dtype=qd.math.ivec3, ndim=1)  # an (N, 3) int32 tensor
    Symmetrics = qd.types.ndarray(dtype=qd.types.vector(6, qd.f32), ndim=1)  # see `tensors.outer`
    Table = qd.types.ndarray(dtype=qd.f32, ndim=2)
    Vec = qd.math.vec3
    Bits = qd.u32
    Static = qd.template()  # known at compile time; each value compiles the kernel anew

vec = qd.math.vec3
ivec = qd.math.ivec3

# `index & LOW_BITS` changes no valid index, but proves to LLVM that offsets from it cannot
# overflow. It then folds them into the loads, which halves the instructions of a gather.
LOW_BITS = 0x1FFFFFFF

_ours: Any = None  # the program that `start` made, as opposed to the host's own
_compiling = 0.0
_launched: set[tuple[object, ...]] = set()


def usual_cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "volfluid"


def cache_folder() -> Path:
    """Return a writable folder for compiled kernels. Quadrants aborts on a read-only one."""
    with contextlib.suppress(OSError):
        usual_cache_folder().mkdir(parents=True, exist_ok=True)
        if os.access(usual_cache_folder(), os.W_OK):
            return usual_cache_folder()
    return Path(tempfile.mkdtemp(prefix="volfluid-kernels-"))


def start(arch: Any, **options: Any) -> None:
    """Initialise Quadrants for `arch`, quietly and with no fallback to another one."""
    global _ours
    with contextlib.redirect_stdout(io.StringIO()):
        qd.init(
            arch=arch,
            enable_fallback=False,
            make_cpu_multithreading_loop=False,  # small blocks balance uneven work such as rays
            cpu_max_num_threads=torch.get_num_threads(),
            offline_cache_file_path=str(cache_folder()),
            **options,
        )
    _ours = qd.lang.impl.get_runtime()._prog


def _ensure_started(on_cuda: bool) -> None:
    program = qd.lang.impl.get_runtime()._prog
    if program is None:
        start(qd.cuda if on_cuda else qd.cpu)
    elif on_cuda and program is _ours and qd.lang.impl.current_cfg().arch != qd.cuda:
        start(qd.cuda)


def kernel(function: F) -> F:
    """Compile `function` on its first call, for the device of its tensors."""
    compiled = qd.kernel(function)
    statics = [i for i, kind in enumerate(function.__annotations__.values()) if kind is Static]

    @functools.wraps(function)
    def launch(*args: Any) -> None:
        global _compiling
        variant, began = (function, *(args[i] for i in statics)), time.perf_counter()
        _ensure_started(any(isinstance(arg, torch.Tensor) and arg.is_cuda for arg in args))
        compiled(*args)
        if variant not in _launched:
            _launched.add(variant)
            _compiling += time.perf_counter() - began

    return cast(F, launch)


def compile_seconds() -> float:
    """Return the time so far in kernels' first launches, which compile them or load them."""
    return _compiling


def save_kernels() -> None:
    """Write compiled kernels to the cache now, as a clean exit would. The next launch reloads them.

    Dumping the cache without a reset frees kernels that are still in use.
    """
    if _ours is not None and _ours is qd.lang.impl.get_runtime()._prog:
        qd.reset()
        _launched.clear()


def func(function: F) -> F:
    """Mark a function that kernels inline."""
    returns = function.__annotations__.get("return")
    if returns is Any or get_origin(returns) is tuple:
        del function.__annotations__["return"]  # Quadrants fails on either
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

"""Quadrants itself, and the types that kernels' arguments have."""

import dataclasses
import inspect
import linecache
import os
import warnings
from collections.abc import Callable
from types import GenericAlias
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast, dataclass_transform
from unittest.mock import patch

import torch

from volfluid.core.errors import VolfluidError


def _frame_info(frame: Any, *_: Any) -> inspect.Traceback:
    file, line = frame.f_code.co_filename, frame.f_lineno
    return inspect.Traceback(file, line, frame.f_code.co_name, [linecache.getline(file, line)], 0)


def quick_inspection() -> Any:
    """Within the block, Quadrants' decorators find their own line with no search of all modules."""
    return patch.object(inspect, "getframeinfo", _frame_info)


os.environ.setdefault("ENABLE_QUADRANTS_HEADER_PRINT", "0")
# Its check of the wheel imports pip, after which setuptools fails to import, and with it triton.
os.environ.setdefault("QD_MANYLINUX2014_OK", "1")
with quick_inspection():
    import quadrants

# This package uses private parts of Quadrants, which any other version may have changed.
_VERSION = "1.3.3"
if quadrants.__version_str__ != _VERSION:
    raise VolfluidError(
        f"volfluid needs quadrants {_VERSION}, and found {quadrants.__version_str__}; run "
        f"'pip install quadrants=={_VERSION}'"
    )

# Vectors are passed as tuples on purpose: Quadrants' cache of arguments goes by their ids.
warnings.filterwarnings("ignore", "cannot create weak reference", module="quadrants")

qd: Any = quadrants
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

if TYPE_CHECKING:
    Floats: TypeAlias = Any
    Doubles: TypeAlias = Any
    Ints: TypeAlias = Any
    Longs: TypeAlias = Any
    Bytes: TypeAlias = Any
    Vectors: TypeAlias = Any
    IntVectors: TypeAlias = Any
    Symmetrics: TypeAlias = Any
    Quads: TypeAlias = Any
    Octets: TypeAlias = Any
    IntOctets: TypeAlias = Any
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
    Quads = qd.types.ndarray(dtype=qd.math.vec4, ndim=1)  # (N, 4); see `simd`
    Octets = qd.types.ndarray(dtype=qd.types.vector(8, qd.f32), ndim=1)
    IntOctets = qd.types.ndarray(dtype=qd.types.vector(8, qd.i32), ndim=1)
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


def func(function: F) -> F:
    """Mark a function that kernels inline."""
    for name, kind in list(function.__annotations__.items()):
        if kind is Any or isinstance(kind, GenericAlias):
            del function.__annotations__[name]  # Quadrants fails on either
        elif dataclasses.is_dataclass(kind):
            function.__annotations__[name] = Static  # see `compiling`
    with quick_inspection():
        return cast(F, qd.func(function))


@dataclass_transform()
def struct(record: type[T]) -> type[T]:
    """Mark a record of numbers and vectors that lives inside kernels, and is passed by value."""
    return cast(type[T], qd.dataclass(record))


def floats(values: torch.Tensor) -> torch.Tensor:
    """Return `values` as kernels need them: float32, contiguous and detached."""
    if values.dtype is torch.float32 and values.is_contiguous() and not values.requires_grad:
        return values
    return values.detach().to(torch.float32).contiguous()

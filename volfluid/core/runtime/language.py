"""The types of kernels' arguments, and the decorators for their functions and structs."""

import dataclasses
from collections.abc import Callable
from types import GenericAlias
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar, cast, dataclass_transform

import torch

from volfluid.core.runtime.internals import USES_PATCHES, qd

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
    Sextets: TypeAlias = Any
    Quads: TypeAlias = Any
    Octets: TypeAlias = Any
    IntOctets: TypeAlias = Any
    Table: TypeAlias = Any
    Vec2: TypeAlias = Any
    Vec: TypeAlias = Any
    Vec6: TypeAlias = Any
    IntVec: TypeAlias = Any
    IntVec6: TypeAlias = Any
    Long: TypeAlias = Any
    Bits: TypeAlias = Any
    Static: TypeAlias = Any
    InOut: TypeAlias = Annotated[T, "by reference"]
else:
    Floats = qd.types.ndarray(dtype=qd.f32, ndim=1)
    Doubles = qd.types.ndarray(dtype=qd.f64, ndim=1)
    Ints = qd.types.ndarray(dtype=qd.i32, ndim=1)
    Longs = qd.types.ndarray(dtype=qd.i64, ndim=1)
    Bytes = qd.types.ndarray(dtype=qd.u8, ndim=1)
    Vectors = qd.types.ndarray(dtype=qd.math.vec3, ndim=1)  # an (N, 3) float32 tensor
    IntVectors = qd.types.ndarray(dtype=qd.math.ivec3, ndim=1)  # an (N, 3) int32 tensor
    # (N, 6) symmetric 3 x 3 tensors, in Voigt's order: xx, yy, zz, yz, zx, xy.
    Symmetrics = qd.types.ndarray(dtype=qd.types.vector(6, qd.f32), ndim=1)
    Sextets = Symmetrics  # any other (N, 6) tensor
    Quads = qd.types.ndarray(dtype=qd.math.vec4, ndim=1)  # (N, 4); see `simd`
    Octets = qd.types.ndarray(dtype=qd.types.vector(8, qd.f32), ndim=1)  # (N, 8); see `simd`
    IntOctets = qd.types.ndarray(dtype=qd.types.vector(8, qd.i32), ndim=1)
    Table = qd.types.ndarray(dtype=qd.f32, ndim=2)
    Vec2 = qd.math.vec2
    Vec = qd.math.vec3
    Vec6 = qd.types.vector(6, qd.f32)
    IntVec = qd.math.ivec3
    IntVec6 = qd.types.vector(6, qd.i32)
    Long = qd.i64
    Bits = qd.u32
    Static = qd.template()  # known at compile time; each value compiles the kernel anew

    class InOut:
        """`InOut[T]` annotates a `func`'s parameter that it changes: a `T` passed by reference."""

        def __class_getitem__(cls, _kind):
            return Static


vec2 = qd.math.vec2
vec = qd.math.vec3
ivec = qd.math.ivec3

# `index & LOW_BITS` changes no valid index, but proves to LLVM that offsets from it cannot
# overflow. It then folds them into the loads, which halves the instructions of a gather.
LOW_BITS = 0x1FFFFFFF


def func(function: F) -> F:
    """Mark a function, or a method of a `struct`, that kernels inline.

    Numbers, vectors and structs are passed by value. Tensors, dataclasses of tensors, `self` and
    whatever is `InOut` or `Static` are passed by reference.
    """
    annotations = function.__annotations__
    for name, kind in list(annotations.items()):
        if kind is Any or isinstance(kind, GenericAlias):
            del annotations[name]  # these are for mypy, and Quadrants refuses them
        elif USES_PATCHES and dataclasses.is_dataclass(kind):
            annotations[name] = Static  # it arrives whole; see `patches.translation`

    if function.__code__.co_varnames[:1] == ("self",):
        annotations["self"] = Static
    return _as_free_function(function)


def _as_free_function(function: F) -> F:
    """Hand a function to Quadrants, which looks at the source two calls up to tell a method.

    From here, that source is always this file's. `inspect` would search all modules for each other.
    """
    return cast(F, qd.func(function))


@dataclass_transform()
def struct(record: type[T]) -> type[T]:
    """Mark a record of numbers, vectors and other structs that lives inside kernels."""
    return cast(type[T], qd.dataclass(record))


def floats(values: torch.Tensor) -> torch.Tensor:
    """Return `values` as kernels need them: float32, contiguous and detached."""
    if values.dtype is torch.float32 and values.is_contiguous() and not values.requires_grad:
        return values
    return values.detach().to(torch.float32).contiguous()

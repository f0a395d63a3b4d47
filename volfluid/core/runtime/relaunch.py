"""Launch a compiled kernel again, without working out anew where each argument goes.

Quadrants spends 20 µs on each tensor of each launch, all on one thread. This repeats what its
`Kernel.launch_kernel` does with them, so it must be checked against each new version.
"""

import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from volfluid.core.runtime.language import qd

# isort: split
from quadrants.lang import impl
from quadrants.lang._dataclass_util import create_flat_name
from quadrants.lang.matrix import MatrixType
from quadrants.types.annotations import Template
from quadrants.types.ndarray_type import NdarrayType

_DTYPES = {
    qd.f32: torch.float32,
    qd.f64: torch.float64,
    qd.i32: torch.int32,
    qd.i64: torch.int64,
    qd.u8: torch.uint8,
}


_Read = tuple[int, int, Callable[[Any], Any]]  # a slot, the argument, and the way to its value


def _fields(kind: Any, name: str, path: str, used: set[str]) -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the type of each value of an argument that the kernel reads."""
    if not dataclasses.is_dataclass(kind):
        yield path, kind
        return
    for field in dataclasses.fields(kind):
        if (flat := create_flat_name(name, field.name)) in used:
            yield from _fields(field.type, flat, f"{path}.{field.name}", used)


def _itself(value: Any) -> Any:
    return value


class Relaunch:
    """Made from a kernel that has just run, for that variant of it."""

    def __init__(self, kernel: Any) -> None:
        key = kernel._last_launch_key
        self._program = impl.get_runtime().prog
        self._source = kernel.materialized_kernels[key]
        self._code = kernel.compiled_kernel_data_by_key[key]
        used = kernel.used_py_dataclass_parameters_by_key_enforcing[key]
        values = (
            (place, operator.attrgetter(path[1:]) if path else _itself, kind)
            for place, meta in enumerate(kernel.arg_metas)
            if not isinstance(meta.annotation, Template)
            for path, kind in _fields(meta.annotation, meta.name, "", used)
        )
        self._arrays = []
        self._vectors: list[_Read] = []
        self._floats: list[_Read] = []
        self._ints: list[_Read] = []
        for slot, (place, get, kind) in enumerate(values):
            read: _Read = slot, place, get
            if isinstance(kind, NdarrayType):
                is_rows = isinstance(kind.dtype, MatrixType)
                dtype, row = (kind.dtype.dtype, (kind.dtype.n,)) if is_rows else (kind.dtype, ())
                self._arrays.append((*read, _DTYPES[dtype], kind.ndim, row))
            elif isinstance(kind, MatrixType):
                self._vectors.append(read)
            else:
                (self._floats if kind in (float, qd.f32) else self._ints).append(read)

    def __call__(self, args: tuple[Any, ...]) -> bool:
        """Launch it, unless a tensor is not of the usual kind on the CPU. Tell whether it ran."""
        if self._program is not impl.get_runtime()._prog:  # Quadrants was reset since
            return False
        context = self._source.make_launch_context()
        for slot, place, get, dtype, ndim, row in self._arrays:
            tensor = get(args[place])
            shape = tensor.shape
            is_usual = tensor.is_cpu and tensor.dtype is dtype and tensor.is_contiguous()
            if not (is_usual and len(shape) >= ndim and shape[ndim:] == row):
                return False
            context.set_arg_external_array_with_shape(
                slot, tensor.data_ptr(), tensor.nbytes, shape[:ndim], 0
            )
        for slot, place, get in self._vectors:
            for axis, value in enumerate(get(args[place])):
                context.set_struct_arg_float((slot, axis), value)
        for reads, store in (
            (self._floats, context.set_args_float),
            (self._ints, context.set_args_int),
        ):
            if reads:
                store([read[0] for read in reads], [get(args[place]) for _, place, get in reads])
        self._program.launch_kernel(self._code, context)
        return True

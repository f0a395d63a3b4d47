"""Launch a compiled kernel again, without working out anew where each argument goes.

For a dataclass of 15 tensors Quadrants' own launch takes 93 µs, all on one thread, and this takes
19 µs. It repeats what `Kernel.launch_kernel` does, so it must be checked against each new version.
"""

import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from quadrants.lang._dataclass_util import create_flat_name
from quadrants.lang.matrix import MatrixType
from quadrants.types.annotations import Template
from quadrants.types.ndarray_type import NdarrayType

from volfluid.core.runtime.internals import current_program, qd

_TORCH_DTYPES = {
    qd.f32: torch.float32,
    qd.f64: torch.float64,
    qd.i32: torch.int32,
    qd.i64: torch.int64,
    qd.u8: torch.uint8,
}


class _Binding(NamedTuple):
    """Where one of a launch's values comes from, and where it goes."""

    slot: int  # in Quadrants' launch context
    position: int  # among the kernel's arguments
    read: Callable[[Any], Any]  # takes that argument to the value, which may be a field of it


class _TensorBinding(NamedTuple):
    """A `_Binding` of a tensor, with what the kernel expects of it."""

    slot: int
    position: int
    read: Callable[[Any], Any]
    dtype: torch.dtype
    ndim: int  # without the axis of an element that is a vector
    element_shape: tuple[int, ...]


def _leaves(kind: Any, flat_name: str, used: set[str]) -> Iterator[tuple[list[str], Any]]:
    """Yield the path of fields to each value of an argument that the kernel reads, and its type."""
    if not dataclasses.is_dataclass(kind):
        yield [], kind
        return
    for field in dataclasses.fields(kind):
        field_name = create_flat_name(flat_name, field.name)
        if field_name in used:
            for path, leaf_kind in _leaves(field.type, field_name, used):
                yield [field.name, *path], leaf_kind


def _bindings(parameters: Any, used: set[str]) -> Iterator[tuple[_Binding, Any]]:
    """Yield the binding and the type of each value that a launch passes, in the order of slots."""
    slot = 0
    for position, parameter in enumerate(parameters):
        if isinstance(parameter.annotation, Template):
            continue
        for path, kind in _leaves(parameter.annotation, parameter.name, used):
            read = operator.attrgetter(".".join(path)) if path else _identity
            yield _Binding(slot, position, read), kind
            slot += 1


def _identity(value: Any) -> Any:
    return value


def _bind_tensor(binding: _Binding, kind: Any) -> _TensorBinding:
    element = kind.dtype
    if isinstance(element, MatrixType):
        return _TensorBinding(*binding, _TORCH_DTYPES[element.dtype], kind.ndim, (element.n,))
    return _TensorBinding(*binding, _TORCH_DTYPES[element], kind.ndim, ())


class Relaunch:
    """A direct launch of the variant of a Quadrants kernel that has just run."""

    def __init__(self, kernel: Any) -> None:
        primal = kernel._primal
        key = primal._last_launch_key
        self._program = current_program()
        self._translated = primal.materialized_kernels[key]
        self._compiled = primal.compiled_kernel_data_by_key[key]

        self._tensors: list[_TensorBinding] = []
        self._vectors: list[_Binding] = []
        self._floats: list[_Binding] = []
        self._ints: list[_Binding] = []
        used = primal.used_py_dataclass_parameters_by_key_enforcing[key]
        for binding, kind in _bindings(primal.arg_metas, used):
            if isinstance(kind, NdarrayType):
                self._tensors.append(_bind_tensor(binding, kind))
            elif isinstance(kind, MatrixType):
                self._vectors.append(binding)
            elif kind in (float, qd.f32):
                self._floats.append(binding)
            else:
                self._ints.append(binding)

    def __call__(self, args: tuple[Any, ...]) -> bool:
        """Launch the kernel and return True, or return False if it needs Quadrants' own launch.

        That is so for a tensor of the wrong kind, which Quadrants then reports, and after a reset.
        """
        if self._program is not current_program():
            return False
        context = self._translated.make_launch_context()

        for slot, position, read, dtype, ndim, element_shape in self._tensors:
            tensor = read(args[position])
            shape = tensor.shape
            is_plain = tensor.is_cpu and tensor.dtype is dtype and tensor.is_contiguous()
            if not (is_plain and len(shape) >= ndim and shape[ndim:] == element_shape):
                return False
            context.set_arg_external_array_with_shape(
                slot, tensor.data_ptr(), tensor.nbytes, shape[:ndim], 0
            )

        for slot, position, read in self._vectors:
            for axis, value in enumerate(read(args[position])):
                context.set_struct_arg_float((slot, axis), value)
        if self._floats:
            context.set_args_float(*_slots_and_values(self._floats, args))
        if self._ints:
            context.set_args_int(*_slots_and_values(self._ints, args))

        self._program.launch_kernel(self._compiled, context)
        return True


def _slots_and_values(
    bindings: list[_Binding], args: tuple[Any, ...]
) -> tuple[list[int], list[Any]]:
    slots = [binding.slot for binding in bindings]
    values = [read(args[position]) for _, position, read in bindings]
    return slots, values

"""Take repeated work out of Quadrants' translation of Python into its own representation."""

import ast
import contextlib
import dataclasses
import functools
import textwrap
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from quadrants.lang import _func_base, _kernel_impl_dataclass
from quadrants.lang._dataclass_util import create_flat_name
from quadrants.lang._pruning import Pruning
from quadrants.lang._wrap_inspect import get_source_info_and_src
from quadrants.lang.ast.ast_transformer_utils import ASTTransformerFuncContext
from quadrants.lang.ast.ast_transformers.call_transformer import CallTransformer
from quadrants.lang.kernel import Kernel

from volfluid.core.runtime.patches.replacing import replaced

_cached_source = functools.cache(get_source_info_and_src)


class _DataclassView:
    """A kernel's dataclass argument, as its inlined functions see it.

    Quadrants gives each field a variable in the kernel, under a "flat" name that spells its path.
    This looks those variables up.
    """

    def __init__(self, kernel_context: Any, flat_name: str) -> None:
        self._context = kernel_context
        self._flat_name = flat_name

    def __getattr__(self, field: str) -> Any:
        if field.startswith("_"):
            raise AttributeError(field)
        flat_name = create_flat_name(self._flat_name, field)
        _, value, _ = self._context.get_var_by_name(flat_name)
        if dataclasses.is_dataclass(value):
            return _DataclassView(self._context, flat_name)
        return value


def _pass_dataclasses_whole(context: Any, arguments: Any, **_: Any) -> tuple[tuple[()], Any]:
    """Return the arguments to add to a call, which are none, and the call's arguments."""
    for argument in arguments:
        if isinstance(argument.ptr, type) and dataclasses.is_dataclass(argument.ptr):
            argument.ptr = _DataclassView(context, argument.id)
    return (), arguments


def _keep_all_arguments(*call: Any) -> Any:
    *_, arguments = call
    return arguments


def _flat_names(kind: Any, prefix: str, names: frozenset[str]) -> Iterator[str]:
    """Yield the flat name of each field of a dataclass, however nested, that is among `names`."""
    if not dataclasses.is_dataclass(kind):
        return
    for field in dataclasses.fields(kind):
        if field.name in names:
            flat_name = create_flat_name(prefix, field.name)
            yield flat_name
            yield from _flat_names(field.type, flat_name, names)


@contextlib.contextmanager
def in_one_pass(names: frozenset[str]) -> Iterator[None]:
    """Translate a kernel once, and hand each dataclass to its inlined functions as one argument.

    Quadrants translates twice, first to find which fields of the dataclasses are read, and passes
    those fields one by one. Here a field counts as read if it is among the `names` in the code.
    `language.func` does its part by declaring such parameters `Static`.
    """
    load_from_cache = Kernel._try_load_fastcache
    flatten = _kernel_impl_dataclass.unpack_ast_struct_expressions

    def fields_read(kernel: Any, args: Any, key: Any) -> set[str]:
        """Quadrants skips its first pass when this returns a set, as it does on a cache hit."""
        fields: set[str] | None = load_from_cache(kernel, args, key)
        if fields is None:
            fields = set()
            for parameter in kernel.arg_metas:
                fields.update(_flat_names(parameter.annotation, parameter.name, names))
            kernel.used_py_dataclass_parameters_by_key_enforcing[key] = fields
        return fields

    def flatten_if_needed(tree: ast.Module, struct_locals: set[str]) -> ast.Module:
        """Only the kernel itself still has fields to give flat names."""
        return flatten(tree, struct_locals) if struct_locals else tree

    with (
        replaced(Kernel, _try_load_fastcache=fields_read),
        replaced(CallTransformer, _expand_Call_dataclass_args=_pass_dataclasses_whole),
        replaced(Pruning, filter_call_args=_keep_all_arguments),
        replaced(_kernel_impl_dataclass, unpack_ast_struct_expressions=flatten_if_needed),
    ):
        yield


def with_cached_source() -> contextlib.AbstractContextManager[None]:
    """Read a function's source once. Quadrants tokenizes and re-wraps it at each call of it."""
    no_wrapping = SimpleNamespace(fill=lambda line, **_: line.rstrip(), dedent=textwrap.dedent)
    return replaced(_func_base, get_source_info_and_src=_cached_source, textwrap=no_wrapping)


def with_short_locations() -> contextlib.AbstractContextManager[None]:
    """Label each expression with its file and line only, and not with an underlined excerpt."""

    def location(context: Any, node: ast.expr) -> str:
        return f'File "{context.file}", line {node.lineno + context.lineno_offset}:\n'

    return replaced(ASTTransformerFuncContext, _build_pos_info=location)

"""Take needless work out of compiling a kernel.

Quadrants would translate a kernel twice, first to find which fields of its dataclasses it reads,
and would hand each field singly to each inlined function. Here the fields follow from the names in
its code, and a function gets the dataclass as one `_Record`.
"""

import contextlib
import dataclasses
import functools
import gc
import inspect
import linecache
import sys
import textwrap
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from volfluid.core.runtime.fingerprint import names_in
from volfluid.core.runtime.language import qd

# isort: split
from quadrants.lang import _func_base, _kernel_impl_dataclass
from quadrants.lang._dataclass_util import create_flat_name
from quadrants.lang._pruning import Pruning
from quadrants.lang._wrap_inspect import FunctionSourceInfo
from quadrants.lang.ast.ast_transformer_utils import ASTTransformerFuncContext
from quadrants.lang.ast.ast_transformers.call_transformer import CallTransformer

_flatten = _kernel_impl_dataclass.unpack_ast_struct_expressions
_UNWRAPPED = SimpleNamespace(fill=lambda line, **_: line.rstrip(), dedent=textwrap.dedent)


def options_for(arch: Any) -> dict[str, bool]:
    """Return the options of `qd.init` that make compiling quicker.

    Quadrants' own optimisations take three quarters of the back end's time. LLVM does the same
    work again, but SPIR-V has no such later stage.
    """
    return dict.fromkeys(("cfg_optimization", "advanced_optimization"), arch == qd.vulkan)


@functools.cache
def _source_of(function: Any) -> tuple[FunctionSourceInfo, list[str]]:
    """Return a function's place and lines, which `inspect` would have to tokenize."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    first, last = code.co_firstlineno, max(line or 0 for *_, line in code.co_lines())
    inside = "\n", " " * (inspect.indentsize(lines[first - 1]) + 1)
    while last < len(lines) and lines[last].startswith(inside):
        last += 1
    place = FunctionSourceInfo(
        function_name=code.co_name, filepath=code.co_filename, start_lineno=first, end_lineno=last
    )
    return place, lines[first - 1 : last]


class _Record:
    """A kernel's dataclass argument, as its inlined functions see it."""

    def __init__(self, kernel: Any, name: str) -> None:
        self._kernel, self._name = kernel, name

    def __getattr__(self, field: str) -> Any:
        if field.startswith("_"):
            raise AttributeError(field)
        _, value, _ = self._kernel.get_var_by_name(name := create_flat_name(self._name, field))
        return _Record(self._kernel, name) if dataclasses.is_dataclass(value) else value


def _as_records(context: Any, arguments: Any, **_: Any) -> tuple[tuple[()], Any]:
    for argument in arguments:
        if dataclasses.is_dataclass(argument.ptr):
            argument.ptr = _Record(context, argument.id)
    return (), arguments


def _fields_named(kind: Any, name: str, names: frozenset[str]) -> Iterator[str]:
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        if field.name in names:
            yield (flat := create_flat_name(name, field.name))
            yield from _fields_named(field.type, flat, names)


def _place(context: Any, node: Any) -> str:
    return f'File "{context.file}", line {node.lineno + context.lineno_offset}:\n'


@contextlib.contextmanager
def quickly(kernel: Any) -> Iterator[None]:
    """Let a `Kernel` compile in one pass, with the garbage collector paused."""
    load, was_collecting = kernel._try_load_fastcache, gc.isenabled()
    is_cached = False  # and then only its signature is translated

    def fields_read(arguments: Any, key: Any) -> Any:
        nonlocal is_cached
        if is_cached := (cached := load(arguments, key)) is not None:
            return cached
        names = names_in(kernel.func)
        kernel.used_py_dataclass_parameters_by_key_enforcing[key] = read = {
            flat
            for one in kernel.arg_metas
            for flat in _fields_named(one.annotation, one.name, names)
        }
        return read

    def flattened(tree: Any, struct_locals: Any) -> Any:
        return _flatten(tree, struct_locals) if struct_locals and not is_cached else tree

    gc.disable()
    try:
        with (
            patch.object(kernel, "_try_load_fastcache", fields_read),
            patch.multiple(_func_base, get_source_info_and_src=_source_of, textwrap=_UNWRAPPED),
            patch.object(
                sys.modules[type(kernel).__module__], "get_source_info_and_src", _source_of
            ),
            patch.object(CallTransformer, "_expand_Call_dataclass_args", _as_records),
            patch.object(Pruning, "filter_call_args", lambda *given: given[-1]),
            patch.object(ASTTransformerFuncContext, "_build_pos_info", _place),
            patch.object(_kernel_impl_dataclass, "unpack_ast_struct_expressions", flattened),
        ):
            yield
    finally:
        if was_collecting:
            gc.enable()

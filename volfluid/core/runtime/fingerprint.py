"""A digest of all that a kernel is compiled from, so that an edit recompiles only what it affects.

Quadrants' `fastcache` loads a kernel without parsing it again, which saves most of a command's
start. On its own it is unsafe: it notices a changed function, but not a changed constant or record.
So each kernel's fingerprint goes into its key.
"""

import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np

from volfluid.core.runtime import language

# isort: split
from quadrants.lang._fast_caching import function_hasher
from quadrants.lang.struct import StructType

# These define the types that are named below, and change how all code is translated.
_LANGUAGE = b"".join(
    Path(__file__).with_name(f"{name}.py").read_bytes() for name in ("language", "compiling")
)
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_TYPE_NAMES = {id(value): name for name, value in vars(language).items()}


def _code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code(constant)


def _globals_in(code: CodeType) -> Iterator[str]:
    """Yield the names that `code` loads as globals. `dis` takes ten times as long."""
    high = 0
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            yield code.co_names[(high | argument) >> 1]
        high = (high | argument) << 8 if operation == dis.EXTENDED_ARG else 0


@functools.cache
def _named(function: FunctionType) -> list[Any]:
    """Return the global values that a function names."""
    codes = list(_code(function.__code__))
    named = [function.__globals__.get(name) for code in codes for name in _globals_in(code)]
    for value in named:  # which grows by the attributes of the package's own modules
        if isinstance(value, ModuleType) and value.__name__.startswith("volfluid."):
            named += [vars(value).get(name) for code in codes for name in code.co_names]
    return named


@functools.cache
def names_in(function: FunctionType) -> frozenset[str]:
    """Return the names of all attributes that a function may read, with those that it calls."""
    own = (name for code in _code(function.__code__) for name in code.co_names)
    values = *_named(function), *(cell.cell_contents for cell in function.__closure__ or ())
    called = (inspect.unwrap(value) for value in values if callable(value))
    return frozenset(own).union(*(names_in(one) for one in called if isinstance(one, FunctionType)))


@functools.cache
def fingerprint(function: FunctionType) -> str:
    """Return a digest of a function's code, and of every value and function that it names."""
    codes, named = list(_code(function.__code__)), _named(function)
    parts = [
        [(code.co_code, code.co_names, code.co_consts) for code in codes],
        named,
        [cell.cell_contents for cell in function.__closure__ or ()],
        function.__defaults__,
        hasattr(function, "is_simd"),
        function.__annotations__,
    ]
    text = repr(_described(parts))
    assert " at 0x" not in text, f"{function.__name__} reads what `_described` does not know"
    return hashlib.sha256(_LANGUAGE + text.encode()).hexdigest()


def _described(value: Any) -> Any:
    """Return plain data that changes when `value` does, and is the same in every process."""
    if id(value) in _TYPE_NAMES and type(value).__module__.startswith("quadrants"):
        return _TYPE_NAMES[id(value)]
    if isinstance(value, ModuleType | CodeType):
        return None
    if isinstance(value, dict | list | tuple):
        return [_described(item) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, type(language.qd.f32)):
        return str(value)
    if isinstance(value, StructType):
        return _described(value.members)
    if isinstance(value, enum.EnumType):
        return repr(value.__members__)
    if dataclasses.is_dataclass(value) and isinstance(value, type):
        return _described(value.__annotations__)
    if callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
        return fingerprint(function)
    return value.tolist() if isinstance(value, np.ndarray) else value


@contextlib.contextmanager
def keyed_by(function: Callable[..., Any]) -> Iterator[None]:
    """Make the fingerprint of `function` the key of the kernel that is compiled in the block."""
    with patch.multiple(
        function_hasher,
        hash_kernel=lambda source: f"{source.function_name} {fingerprint(function)}",
        validate_hashed_function_infos=lambda _: True,  # which the fingerprint covers
    ):
        yield

"""A digest of everything that a kernel is compiled from, which makes `fastcache` safe to use.

Quadrants' `fastcache` loads a kernel without translating it again. On its own it is unsafe: it
notices a changed function, but not a changed constant or struct. So the digest goes into its key,
and an edit recompiles exactly the kernels that it affects.
"""

import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from quadrants.lang._fast_caching import function_hasher
from quadrants.lang.matrix import MatrixType
from quadrants.lang.struct import StructType
from quadrants.types.annotations import Template
from quadrants.types.ndarray_type import NdarrayType

from volfluid.core.runtime.internals import qd
from volfluid.core.runtime.patches.replacing import replaced
from volfluid.core.runtime.simd import is_simd

_TRANSLATOR = Path(__file__).with_name("translation.py").read_bytes()  # it affects every kernel
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


class Fingerprint(NamedTuple):
    """What a kernel, and every function that it may call, is made of."""

    digest: str
    names: frozenset[str]  # of all the attributes and globals in their code


class _Bytecode(NamedTuple):
    """A function's code, with that of its comprehensions."""

    digest: str
    names: frozenset[str]
    global_names: tuple[str, ...]


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _globals_loaded(code: CodeType) -> Iterator[str]:
    """Yield the names that `code` loads as globals. `dis` takes ten times as long."""
    high_bits = 0
    for operation, low_bits in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        argument = high_bits | low_bits
        if operation == _LOAD_GLOBAL:
            yield code.co_names[argument >> 1]  # the lowest bit is a flag
        high_bits = argument << 8 if operation == dis.EXTENDED_ARG else 0


@functools.cache
def _bytecode_of(function: FunctionType) -> _Bytecode:
    """Digest a function's own code. Its line numbers and comments do not count."""
    digest = hashlib.sha256()
    names: set[str] = set()
    global_names: set[str] = set()
    for code in _nested_code(function.__code__):
        constants = [None if isinstance(one, CodeType) else one for one in code.co_consts]
        digest.update(repr((code.co_code, code.co_names, code.co_varnames, constants)).encode())
        names.update(code.co_names)
        global_names.update(_globals_loaded(code))
    return _Bytecode(digest.hexdigest(), frozenset(names), tuple(sorted(global_names)))


class _Describer:
    """Turns values into plain data that changes when they do, and is the same in every process."""

    def __init__(self) -> None:
        self.names: set[str] = set()  # in the code that has been described
        self._modules: list[ModuleType] = []  # volfluid's own, where such code has named one
        self._visited: dict[int, int] = {}  # definitions by id, numbered in the order of the visits

    def describe(self, value: Any) -> Any:
        """Describe a value and all that it refers to. One of an unknown kind stands for itself."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, dict):
            return self.describe(list(value.items()))
        if isinstance(value, list | tuple):
            return [getattr(value, "_fields", ()), *map(self.describe, value)]
        if isinstance(value, np.ndarray):
            return value.tolist()
        if isinstance(value, enum.Enum):
            return [value.name, self.describe(type(value))]
        if isinstance(value, ModuleType):
            if value.__name__.startswith("volfluid.") and value not in self._modules:
                self._modules.append(value)
            return value.__name__
        if isinstance(value, property):
            return self.describe(value.fget)
        if isinstance(value, Template | NdarrayType | MatrixType | type(qd.f32)):
            return self._describe_quadrants_type(value)
        if callable(value):
            return self._describe_definition(value)
        if dataclasses.is_dataclass(value):
            return self.describe([type(value), vars(value)])
        return value

    def describe_module_attributes(self) -> list[Any]:
        """Describe what the code may read from the modules that it names, and what that names."""
        found: dict[tuple[str, str], Any] = {}
        while True:
            pending = [
                (module, name)
                for module in self._modules
                for name in sorted(self.names & vars(module).keys())
                if (module.__name__, name) not in found
            ]
            if not pending:
                return list(found.items())
            for module, name in pending:
                found[module.__name__, name] = self.describe(vars(module)[name])

    def _describe_quadrants_type(self, kind: Any) -> Any:
        if isinstance(kind, Template):
            return "static"
        if isinstance(kind, NdarrayType):
            return ["tensor", kind.ndim, self.describe(kind.dtype)]
        if isinstance(kind, MatrixType):
            return ["matrix", kind.n, kind.m, kind.ndim, self.describe(kind.dtype)]
        return str(kind)

    def _describe_definition(self, value: Any) -> Any:
        """Describe a function, a struct or a class in full once, and by its number from then on."""
        if id(value) in self._visited:
            return ["visited", self._visited[id(value)]]
        self._visited[id(value)] = len(self._visited)

        if isinstance(value, StructType):
            return self.describe([value.members, value.methods])
        if isinstance(value, type):
            return self._describe_class(value)
        function = inspect.unwrap(value)
        if not isinstance(function, FunctionType):
            return value
        if function.__module__.startswith("quadrants"):
            return function.__qualname__
        return self._describe_function(function)

    def _describe_class(self, kind: type) -> Any:
        """Describe a class's fields, its enum members, and its public methods and properties."""
        if kind.__module__.partition(".")[0] in ("builtins", "typing", "quadrants", "torch"):
            return kind.__qualname__
        parts: dict[str, Any] = dict(inspect.get_annotations(kind))
        for name, attribute in vars(kind).items():
            is_code = callable(attribute) or isinstance(attribute, property)
            if is_code and not name.startswith("_"):
                parts[name] = attribute
        if isinstance(kind, enum.EnumType):
            members: Any = kind.__members__
            parts |= {name: member.value for name, member in members.items()}
        return self.describe(parts)

    def _describe_function(self, function: FunctionType) -> Any:
        bytecode = _bytecode_of(function)
        self.names |= bytecode.names
        parts = [
            bytecode.digest,
            is_simd(function),
            function.__annotations__,
            function.__defaults__,
            [cell.cell_contents for cell in function.__closure__ or ()],
            [function.__globals__.get(name) for name in bytecode.global_names],
        ]
        return self.describe(parts)


def fingerprint(function: FunctionType, args: tuple[Any, ...]) -> Fingerprint:
    """Digest a kernel's code, every value and function that it names, and its enum arguments' code.

    The values of the arguments are left out, since Quadrants adds those to the key.
    """
    describer = _Describer()
    enums = [type(argument) for argument in args if isinstance(argument, enum.Enum)]
    text = repr([describer.describe([function, enums]), describer.describe_module_attributes()])
    assert " at 0x" not in text, f"{function.__name__} reads a value that cannot be fingerprinted"
    digest = hashlib.sha256(_TRANSLATOR + text.encode()).hexdigest()
    return Fingerprint(digest, frozenset(describer.names))


def as_hashable(argument: Any) -> Any:
    """Return a kernel's argument with its vectors as arrays, as `fastcache` cannot hash a tuple."""
    if dataclasses.is_dataclass(argument) and not isinstance(argument, type):
        fields = {name: as_hashable(value) for name, value in vars(argument).items()}
        return dataclasses.replace(argument, **fields)
    if isinstance(argument, tuple | list):
        return np.array(argument, float)
    return argument


@contextlib.contextmanager
def fastcache_keyed_by(digest: str) -> Iterator[None]:
    """Make a fingerprint's `digest` stand for the source of the kernel compiled in the block."""
    with (
        warnings.catch_warnings(),
        replaced(
            function_hasher,
            hash_kernel=lambda source: f"{source.function_name} {digest}",
            validate_hashed_function_infos=lambda _: True,
        ),
    ):
        # Quadrants warns of each global constant, which the digest covers.
        warnings.filterwarnings("ignore", r"\[PURE.VIOLATION")
        yield

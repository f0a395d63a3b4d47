"""Make a shared library that has no code: only a name, a dependency, and symbols of this process.

The layout and the constants' names are those of the System V ABI, for 64-bit little-endian
machines. The file is a header, three program headers, the dynamic section, the symbol table, its
hash table, and the string table.
"""

import ctypes
import struct
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")  # Elf64_Ehdr
_PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")  # Elf64_Phdr
_SYMBOL = struct.Struct("<IBBHQQ")  # Elf64_Sym
_DYNAMIC_ENTRY = struct.Struct("<QQ")  # Elf64_Dyn

_ET_DYN = 3  # the file is a shared object
_EV_CURRENT = 1
_PT_LOAD = 1
_PT_DYNAMIC = 2
_PT_GNU_STACK = 0x6474E551  # without it, the loader would make the stack executable
_PF_READ_WRITE = 6
_GLOBAL_FUNCTION = 0x12  # STB_GLOBAL and STT_FUNC
_SHN_ABS = 0xFFF1  # a symbol's value is an absolute address

_DT_NULL = 0
_DT_NEEDED = 1
_DT_HASH = 4
_DT_STRTAB = 5
_DT_SYMTAB = 6
_DT_STRSZ = 10
_DT_SYMENT = 11
_DT_SONAME = 14

_SEGMENTS = 3
_DYNAMIC_OFFSET = _FILE_HEADER.size + _SEGMENTS * _PROGRAM_HEADER.size
_DYNAMIC_SIZE = 8 * _DYNAMIC_ENTRY.size  # one entry for each of the tags above
_LARGEST_PAGE = 1 << 16


def _file_header() -> bytes:
    """Return a header for the same kind of machine as this process's own program."""
    with Path("/proc/self/exe").open("rb") as program:
        identity, _, machine, *_ = _FILE_HEADER.unpack(program.read(_FILE_HEADER.size))
    fields = {
        "e_ident": identity,
        "e_type": _ET_DYN,
        "e_machine": machine,
        "e_version": _EV_CURRENT,
        "e_entry": 0,
        "e_phoff": _FILE_HEADER.size,
        "e_shoff": 0,
        "e_flags": 0,
        "e_ehsize": _FILE_HEADER.size,
        "e_phentsize": _PROGRAM_HEADER.size,
        "e_phnum": _SEGMENTS,
        "e_shentsize": 0,
        "e_shnum": 0,
        "e_shstrndx": 0,
    }
    return _FILE_HEADER.pack(*fields.values())


def _program_header(kind: int, offset: int, size: int, alignment: int) -> bytes:
    """Describe a segment that has the same offset and size in memory as in the file."""
    return _PROGRAM_HEADER.pack(kind, _PF_READ_WRITE, offset, offset, offset, size, size, alignment)


def _hash_table(symbols: int) -> bytes:
    """Return a table of one bucket, whose chain runs from the last symbol to the first."""
    bucket_count = 1
    chain_length = symbols + 1  # the symbol table starts with a null entry
    words = [bucket_count, chain_length, symbols, 0, *range(symbols)]
    return struct.pack(f"<{len(words)}I", *words)


def _library_bytes(name: str, needed: str, addresses: Mapping[str, int]) -> bytes:
    """Return the file of a library that defines symbols at `addresses`, and loads `needed`."""
    strings = "\0".join(["", name, needed, *addresses, ""]).encode()

    def string_offset(word: str) -> int:
        return strings.index(f"\0{word}\0".encode()) + 1

    symbols = bytes(_SYMBOL.size)
    for symbol, address in addresses.items():
        symbols += _SYMBOL.pack(string_offset(symbol), _GLOBAL_FUNCTION, 0, _SHN_ABS, address, 0)
    hashes = _hash_table(len(addresses))

    symbols_offset = _DYNAMIC_OFFSET + _DYNAMIC_SIZE
    hashes_offset = symbols_offset + len(symbols)
    strings_offset = hashes_offset + len(hashes)
    dynamic_entries = {
        _DT_NEEDED: string_offset(needed),
        _DT_SONAME: string_offset(name),
        _DT_SYMTAB: symbols_offset,
        _DT_SYMENT: _SYMBOL.size,
        _DT_HASH: hashes_offset,
        _DT_STRTAB: strings_offset,
        _DT_STRSZ: len(strings),
        _DT_NULL: 0,
    }
    parts = [
        _file_header(),
        _program_header(_PT_LOAD, 0, strings_offset + len(strings), _LARGEST_PAGE),
        _program_header(_PT_DYNAMIC, _DYNAMIC_OFFSET, _DYNAMIC_SIZE, 8),
        _program_header(_PT_GNU_STACK, 0, 0, 16),
        *(_DYNAMIC_ENTRY.pack(tag, value) for tag, value in dynamic_entries.items()),
        symbols,
        hashes,
        strings,
    ]
    return b"".join(parts)


def load_alias(name: str, needed: str, functions: Mapping[str, Any]) -> ctypes.CDLL:
    """Load a library that `dlopen(name)` finds from then on.

    It has the ctypes `functions`, which the caller must keep alive, and all else of `needed`.
    """
    addresses = {
        symbol: ctypes.cast(function, ctypes.c_void_p).value or 0
        for symbol, function in functions.items()
    }
    with tempfile.NamedTemporaryFile(prefix="volfluid-", suffix=".so") as file:
        file.write(_library_bytes(name, needed, addresses))
        file.flush()
        return ctypes.CDLL(file.name)

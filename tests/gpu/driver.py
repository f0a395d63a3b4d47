"""A stand-in for NVIDIA's driver, with two GPUs that keep the code given to them and run none.

Loading it cannot be undone, so it belongs in a process of its own, which ends by `os._exit`.
"""

import ctypes
import mmap
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from quadrants._lib.core import quadrants_python

from volfluid.core.runtime.elf import load_alias

# Each argument of the driver's functions fits a 64-bit register, and unused ones do no harm.
_Function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 11)
_INT = 0xFFFFFFFF
_NO_DEVICE, _NOT_FOUND = 100, 500
_DEVICE_MEMORY = 2
_ERROR = ctypes.create_string_buffer(b"CUDA_ERROR_NO_DEVICE")


class Launch(NamedTuple):
    entry: str
    ptx: bytes
    blocks: int
    threads: int  # in a block
    shared: int  # bytes
    stream: int
    gpu: int


class Stream(NamedTuple):
    """Stands in for `torch.cuda.Stream`."""

    cuda_stream: int
    driver: "Driver"

    def wait_stream(self, other):
        self.driver.events.append(f"{self.cuda_stream} waits for {other.cuda_stream}")


def _put(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


class Driver:
    """Its methods have the names of the driver's functions. Every other function just succeeds."""

    def __init__(self, name="libcuda.so", capability=90, works=True):
        self.launches, self.calls = [], Counter()
        self.events = []  # the launches and the waits of streams, in words
        self._works, self._context, self._memory, self._modules, self._entries = (
            works,
            0,
            {},
            [],
            [],
        )
        self._attributes = {  # by their numbers in cuda.h
            1: 1024,  # MAX_THREADS_PER_BLOCK
            2: 1024,  # MAX_BLOCK_DIM_X
            10: 32,  # WARP_SIZE
            16: 108,  # MULTIPROCESSOR_COUNT
            39: 2048,  # MAX_THREADS_PER_MULTIPROCESSOR
            75: capability // 10,  # COMPUTE_CAPABILITY_MAJOR
            76: capability % 10,
            106: 32,  # MAX_BLOCKS_PER_MULTIPROCESSOR
            115: 1,  # MEMORY_POOLS_SUPPORTED
        }
        program = Path(quadrants_python.__file__).read_bytes()
        wanted = {word.decode() for word in re.findall(rb"cu[A-Z]\w+(?=\0)", program)}
        self._functions = {word: self._function(word) for word in wanted}
        load_alias(name, "libc.so.6", self._functions)

    def _function(self, name):
        method = getattr(self, re.sub(r"(Async)?(_v2)?$", "", name), lambda *_: None)

        def call(*arguments):
            self.calls[name] += 1
            return method(*arguments) or 0

        return _Function(call)

    def cuInit(self, *_):
        return None if self._works else _NO_DEVICE

    def cuGetErrorName(self, _error, out, *_):
        _put(out, ctypes.addressof(_ERROR))

    cuGetErrorString = cuGetErrorName

    def cuDriverGetVersion(self, out, *_):
        _put(out, 12040, ctypes.c_int)

    def cuDeviceGetCount(self, out, *_):
        _put(out, 2, ctypes.c_int)

    def cuDeviceGet(self, out, gpu, *_):
        _put(out, gpu & _INT, ctypes.c_int)

    def cuDeviceGetName(self, out, *_):
        _put(out, 0, ctypes.c_byte)

    def cuDeviceGetAttribute(self, out, attribute, *_):
        _put(out, self._attributes.get(attribute & _INT, 0), ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, out, gpu, *_):
        _put(out, 1 + (gpu & _INT))

    def cuCtxSetCurrent(self, context, *_):
        self._context = context

    def cuCtxGetCurrent(self, out, *_):
        _put(out, self._context)

    def cuMemGetInfo(self, free, total, *_):
        _put(free, 1 << 35)
        _put(total, 1 << 35)

    def cuMemAlloc(self, out, size, *_):
        """Give zeroed pages, since Quadrants reads what its own kernels would have written."""
        pages = mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE)
        address = ctypes.addressof(ctypes.c_byte.from_buffer(pages))
        self._memory[address] = pages
        _put(out, address)

    cuMemAllocHost = cuMemAllocManaged = cuMemAlloc

    def cuMemFree(self, address, *_):
        self._memory.pop(address, None)

    def cuMemcpyHtoD(self, target, source, size, *_):
        ctypes.memmove(target, source, size)

    cuMemcpyDtoH = cuMemcpyDtoD = cuMemcpyHtoD

    def cuPointerGetAttribute(self, out, *_):
        _put(out, _DEVICE_MEMORY, ctypes.c_int)

    def cuModuleLoadDataEx(self, out, ptx, *_):
        self._modules.append(ctypes.string_at(ptx))
        _put(out, len(self._modules))

    cuModuleLoadData = cuModuleLoadDataEx

    def cuModuleGetFunction(self, out, module, name, *_):
        entry, ptx = ctypes.string_at(name), self._modules[module - 1]
        if entry not in ptx:
            return _NOT_FOUND
        self._entries.append((entry.decode(), ptx))
        return _put(out, len(self._entries))

    def cuLaunchKernel(self, function, *rest):
        x, y, z, i, j, k, shared = (number & _INT for number in rest[:7])
        entry, ptx = self._entries[function - 1]
        if not entry.startswith("runtime_"):  # Quadrants' own
            launch = Launch(entry, ptx, x * y * z, i * j * k, shared, rest[7], self._context - 1)
            self.launches.append(launch)
            self.events.append(f"launch on {launch.stream}")

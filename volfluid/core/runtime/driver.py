"""Lead Quadrants to NVIDIA's driver, and to the GPU that was asked for.

Quadrants opens `libcuda.so`, which many containers lack, and always takes the driver's GPU 0, for
the life of the process. Where either is wrong, it is given an alias of `libcuda.so.1` under that
name, whose GPU 0 is the wanted one while Quadrants starts. Torch's numbering does not change.
"""

import contextlib
import ctypes
import sys
from collections.abc import Iterator
from typing import Any

import torch

from volfluid.core.errors import GpuError
from volfluid.core.runtime.elf import load_alias

_OPENED = "libcuda.so"  # the name that Quadrants opens
_INSTALLED = "libcuda.so.1"  # the name that the driver always has
# The driver's functions that take a GPU's number, after a pointer to their result.
_REDIRECTED = "cuDeviceGet", "cuDevicePrimaryCtxRetain"
_TakesGpu = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)

_bound_gpu: int | None = None  # the GPU that Quadrants has taken
_alias_gpu_zero = 0  # the GPU that the alias gives for 0
_redirects: dict[str, Any] = {}  # the alias's own functions, which must be kept alive


def cause(error: Exception) -> str:
    """Return the gist of an error of Quadrants' or torch's, as one line."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    gist = next((line for line in lines if "CUDA" in line), lines[-1])
    _, _, without_location = gist.rpartition("] ")
    return without_location.rstrip(".")


def _try_to_open(name: str) -> ctypes.CDLL | None:
    with contextlib.suppress(OSError):
        return ctypes.CDLL(name)
    return None


def _redirected(driver_function: Any) -> Any:
    """Return a C function that calls one of the driver's, with another GPU in place of GPU 0."""
    return _TakesGpu(lambda result, gpu: driver_function(result, gpu or _alias_gpu_zero))


def _load_alias(index: int) -> None:
    """Load the alias library, and check that it is the one that Quadrants will open."""
    installed = _try_to_open(_INSTALLED)
    if installed is None:
        raise GpuError(
            f"NVIDIA's driver, {_INSTALLED}, is not found; install it, or start the container "
            "with --gpus all"
        )

    for name in _REDIRECTED:
        _redirects[name] = _redirected(_TakesGpu((name, installed)))
    try:
        alias = load_alias(_OPENED, _INSTALLED, _redirects)
    except OSError as error:
        raise GpuError(
            f"{_OPENED} cannot be provided ({error}); link that name to {_INSTALLED} in a folder "
            "on LD_LIBRARY_PATH, and choose the GPU with CUDA_VISIBLE_DEVICES"
        ) from error
    if ctypes.CDLL(_OPENED)._handle != alias._handle:
        raise GpuError(
            f"kernels cannot be moved to cuda:{index}, since another library has opened "
            f"{_OPENED}; choose the GPU with CUDA_VISIBLE_DEVICES={index} instead"
        )


def require_nvidia(index: int) -> None:
    """Refuse AMD's GPUs, which a ROCm build of torch also calls "cuda"."""
    if torch.version.hip:
        raise GpuError(
            f"cuda:{index} is an AMD GPU (ROCm {torch.version.hip}), on which volfluid's kernels "
            "do not run; keep your tensors on the CPU"
        )


def require_bound(index: int) -> None:
    """Refuse a GPU other than the one that Quadrants has taken, which is 0 if left to itself."""
    bound = _bound_gpu or 0
    if index != bound:
        raise GpuError(
            f"this process runs its kernels on cuda:{bound}, and cannot change to "
            f"cuda:{index}; use a process for each GPU"
        )


@contextlib.contextmanager
def opened(index: int) -> Iterator[None]:
    """Let Quadrants find the driver, and take GPU `index`, if it starts within the block."""
    global _bound_gpu, _alias_gpu_zero
    require_nvidia(index)
    if _bound_gpu is not None:
        require_bound(index)
    elif sys.platform != "linux":
        if index:
            raise GpuError(f"cuda:{index} needs Linux; set CUDA_VISIBLE_DEVICES={index} instead")
    elif index or _try_to_open(_OPENED) is None:
        _load_alias(index)

    _bound_gpu = index
    _alias_gpu_zero = index
    try:
        yield
    finally:
        _alias_gpu_zero = 0  # for any other library that opens the alias

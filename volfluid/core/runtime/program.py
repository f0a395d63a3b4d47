"""Start Quadrants for the device that a kernel's tensors are on, and stop it again.

Quadrants has one program in a process, which compiles for one device. Going from a GPU to the CPU
or back starts a new one, which takes about a second, so a stage keeps its kernels on one device.
If the application that imports volfluid has started Quadrants itself, its program is used as it is.
"""

import atexit
import contextlib
import dataclasses
import io
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch

from volfluid.core.errors import GpuError, VolfluidError
from volfluid.core.runtime import driver
from volfluid.core.runtime.internals import current_config, current_program, qd
from volfluid.core.runtime.kernel_cache import cache_folder, remove_stale_locks
from volfluid.core.runtime.threads import pinned_workers

Variant = tuple[object, ...]  # a kernel's function, and the values of its `Static` arguments


@dataclasses.dataclass
class ProgramState:
    """What volfluid knows about this process's Quadrants program."""

    own_program: Any = None  # the one that `start` made, as opposed to the application's
    device: torch.device | None = None  # that it was started for, if a kernel's tensors chose it
    is_forked: bool = False  # from a process in which Quadrants was running
    # The program that each variant was compiled for, and its direct launch if it has one.
    compiled: dict[Variant, Any] = dataclasses.field(default_factory=dict)
    relaunches: dict[Variant, Callable[..., bool]] = dataclasses.field(default_factory=dict)


state = ProgramState()


def start(arch: Any, **options: Any) -> None:
    """Initialise Quadrants for `arch`, quietly and with no fallback to another architecture.

    All kernels then run on it, wherever their tensors are. The `options` are those of `qd.init`.
    """
    save_kernels()
    folder = cache_folder()
    remove_stale_locks(folder)

    # A GPU's kernels use none of these threads, but their number is part of every cache key.
    threads = torch.get_num_threads() if arch == qd.cpu else 1
    # Quadrants' own optimisations take three quarters of the back end's time. LLVM does the same
    # work again, but SPIR-V has no such later stage.
    optimises = arch == qd.vulkan
    defaults = {
        "enable_fallback": False,
        "make_cpu_multithreading_loop": False,  # small blocks balance uneven work such as rays
        "cpu_max_num_threads": threads,
        "offline_cache_file_path": str(folder),
        "cfg_optimization": optimises,
        "advanced_optimization": optimises,
    }
    with contextlib.redirect_stdout(io.StringIO()), pinned_workers(threads):
        qd.init(arch=arch, **(defaults | options))
    state.own_program = current_program()
    state.device = None


def is_own_program() -> bool:
    """Tell whether the running program is the one that `start` made."""
    return state.own_program is not None and state.own_program is current_program()


def is_on_cuda() -> bool:
    return bool(current_config().arch == qd.cuda)


def start_on_gpu(index: int) -> None:
    """Start a CUDA program on the GPU that torch calls cuda:`index`."""
    try:
        with driver.opened(index), torch.cuda.device(index):
            start(qd.cuda, log_level="critical")  # its errors are raised, and need no printing
    except RuntimeError as error:
        qd.reset()  # a program that is half made must not pass for the application's
        raise GpuError(
            f"Quadrants does not start on cuda:{index} ({driver.cause(error)}); update NVIDIA's "
            "driver"
        ) from error


def start_for(device: torch.device) -> None:
    """Start a program for the device of a kernel's tensors. Those of another device replace it."""
    if device.type == "cuda":
        start_on_gpu(device.index)
    else:
        start(qd.cpu, log_level="info")
    state.device = device


def can_launch_on(device: torch.device) -> bool:
    """Tell whether the running program takes tensors of `device`. Raise if no new one could."""
    if state.is_forked:
        raise VolfluidError(
            "this process was forked after volfluid's kernels had started, and lacks their "
            'threads; start it by spawn, as in DataLoader(..., multiprocessing_context="spawn")'
        )
    if current_program() is None:
        return False
    if is_own_program() and state.device is not None:
        return device == state.device

    # The program was started for an architecture, and takes tensors from anywhere but another GPU.
    if device.type == "cuda" and is_on_cuda():
        driver.require_bound(device.index)
    return True


@contextlib.contextmanager
def in_stream_order(device: torch.device) -> Iterator[None]:
    """Queue the block's kernel after the caller's work so far, and before its next.

    Quadrants keeps loop bounds in one buffer for the process, so kernels on two streams could read
    each other's. All therefore run on the default stream, and any other stream is joined to it.
    """
    if device.type != "cuda" or not is_on_cuda():
        yield
        return

    callers_stream = torch.cuda.current_stream(device)
    default_stream = torch.cuda.default_stream(device)
    with torch.cuda.device(device):  # Quadrants makes its GPU the current one, and leaves it so
        if callers_stream == default_stream:
            yield
            return
        default_stream.wait_stream(callers_stream)
        try:
            yield
        finally:
            callers_stream.wait_stream(default_stream)


def wait_for_gpu() -> None:
    """Wait until the GPU that runs the kernels has done all its work, if there is one."""
    if state.device is not None and state.device.type == "cuda":
        torch.cuda.synchronize(state.device)


@atexit.register
def save_kernels() -> None:
    """Write compiled kernels to the cache, by stopping the program. The next launch restarts it.

    Writing the cache while the program goes on would free kernels that are still in use.
    """
    state.compiled.clear()
    state.relaunches.clear()
    if is_own_program() and not state.is_forked:
        with contextlib.suppress(RuntimeError):  # a GPU that has failed runs nothing more
            wait_for_gpu()
        qd.reset()


def _after_fork() -> None:
    state.is_forked = current_program() is not None
    state.relaunches.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

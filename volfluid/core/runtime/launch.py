"""Start Quadrants for the device that a kernel's tensors are on, and launch the kernel there.

Quadrants compiles for one device at a time. Going from a GPU to the CPU or back starts it anew,
which takes about a second, so a stage keeps all its kernels on one device.
"""

import atexit
import contextlib
import dataclasses
import functools
import io
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast, overload

import torch

from volfluid.core.errors import GpuError, VolfluidError
from volfluid.core.runtime import driver
from volfluid.core.runtime.compiling import options_for, quickly
from volfluid.core.runtime.fingerprint import keyed_by
from volfluid.core.runtime.kernel_cache import cache_folder, keyable, unlocked
from volfluid.core.runtime.language import F, Static, qd, quick_inspection
from volfluid.core.runtime.relaunch import Relaunch
from volfluid.core.runtime.simd import vectors_for
from volfluid.core.runtime.threads import pinning
from volfluid.core.runtime.watching import watchers

EITHER = False, True  # the values of a static switch

_ours: Any = None  # the program that `start` made, as opposed to the host's own
_serving: torch.device | None = None  # the device that it was started for, if tensors chose it
_compiling = 0.0
_is_forked = False  # from a process in which Quadrants was running
_loaded: dict[tuple[object, ...], Any] = {}  # each variant's program, by function and statics
_shortcuts: dict[tuple[object, ...], Relaunch] = {}


def start(arch: Any, **options: Any) -> None:
    """Initialise Quadrants for `arch`, quietly and with no fallback to another one.

    All kernels then run on it, wherever their tensors are.
    """
    global _ours, _serving
    save_kernels()
    # A GPU's kernels use none of these threads, but their number is part of every cache key.
    threads = torch.get_num_threads() if arch == qd.cpu else 1
    with contextlib.redirect_stdout(io.StringIO()), pinning(threads):
        qd.init(
            arch=arch,
            enable_fallback=False,
            make_cpu_multithreading_loop=False,  # small blocks balance uneven work such as rays
            cpu_max_num_threads=threads,
            offline_cache_file_path=str(unlocked(cache_folder())),
            **options_for(arch) | options,
        )
    _ours, _serving = _program(), None


def _program() -> Any:
    return qd.lang.impl.get_runtime()._prog


def _is_ours() -> bool:
    return _ours is not None and _ours is _program()


def _is_on_cuda() -> bool:
    return bool(qd.lang.impl.current_cfg().arch == qd.cuda)


def _start_on_gpu(index: int) -> None:
    try:
        with driver.opened(index), torch.cuda.device(index):
            start(qd.cuda, log_level="critical")  # its errors are raised, and need no printing
    except RuntimeError as error:
        qd.reset()  # a program that is half made must not pass for the host's
        raise GpuError(
            f"Quadrants does not start on cuda:{index} ({driver.cause(error)}); update NVIDIA's "
            "driver"
        ) from error


def _ensure_started(device: torch.device) -> None:
    global _compiling, _serving
    if _is_forked:
        raise VolfluidError(
            "this process was forked after volfluid's kernels had started, and lacks their "
            'threads; start it by spawn, as in DataLoader(..., multiprocessing_context="spawn")'
        )
    if _program() is None or (_is_ours() and _serving not in (None, device)):
        began = time.perf_counter()
        if device.type == "cuda":
            _start_on_gpu(device.index)
        else:
            start(qd.cpu, log_level="info")
        _serving, _compiling = device, _compiling + time.perf_counter() - began
    elif device.type == "cuda" and _serving != device and _is_on_cuda():
        driver.require_bound(device.index)


@contextlib.contextmanager
def _in_order_with_torch(device: torch.device) -> Iterator[None]:
    """Queue the block's kernel behind the caller's work so far, and before its next.

    Quadrants keeps loop bounds in one buffer for the process, so kernels on two streams could read
    each other's. All therefore run on the default stream, and any other stream is joined to it.
    """
    if device.type != "cuda" or not _is_on_cuda():
        yield
        return
    callers = torch.cuda.current_stream(device)
    default = torch.cuda.default_stream(device)
    with torch.cuda.device(device):  # Quadrants makes its GPU the current one, and leaves it so
        if callers == default:
            yield
            return
        default.wait_stream(callers)
        try:
            yield
        finally:
            callers.wait_stream(default)


def _tensors(arguments: Iterable[Any]) -> Iterator[torch.Tensor]:
    for argument in arguments:
        if isinstance(argument, torch.Tensor):
            yield argument
        elif dataclasses.is_dataclass(argument):
            yield from _tensors(vars(argument).values())


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**variants: Sequence[Any]) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **variants: Sequence[Any]) -> Any:
    """Compile `function` on its first call, for the device of its first tensor.

    `variants` lists the values of each `Static` argument. The CUDA check compiles all of them, and
    no other value is launched.
    """
    if function is None:
        return functools.partial(kernel, **variants)

    @functools.cache  # most kernels never run in a process
    def wrapped() -> Any:
        with quick_inspection():
            return qd.kernel(function)

    names = list(function.__annotations__)
    statics = [i for i, name in enumerate(names) if function.__annotations__[name] is Static]

    @functools.wraps(function)
    def launch(*args: Any) -> None:
        global _compiling
        for watcher in watchers:
            watcher()
        variant = function, *[args[i] for i in statics]
        if variant in _shortcuts and _shortcuts[variant](args):
            return
        device = next(_tensors(args)).device
        _ensure_started(device)
        compiled = wrapped()
        with _in_order_with_torch(device):
            if _loaded.get(variant) is _program():
                compiled(*args)
                return
            for name, values in variants.items():
                assert args[names.index(name)] in values, f"{name} has a value that is not listed"
            began = time.perf_counter()
            compiled.is_pure = _is_ours()  # turns `fastcache` on, in our own cache folder
            with (
                warnings.catch_warnings(),
                keyed_by(function),
                quickly(compiled._primal),
                vectors_for(function),
            ):
                warnings.filterwarnings("ignore", r"\[PURE.VIOLATION")  # constants, which it covers
                compiled(*map(keyable, args))
        _loaded[variant] = _program()
        if device.type == "cpu" and not _is_on_cuda():  # the shortcut is untested on a GPU
            _shortcuts[variant] = Relaunch(compiled._primal)
        _compiling += time.perf_counter() - began

    cast(Any, launch).variants = variants
    return launch


def compile_seconds() -> float:
    """Return the time so far in kernels' first launches, which compile them or load them."""
    return _compiling


def wait_for_gpu() -> None:
    """Wait until the GPU that runs the kernels has done all its work, if there is one."""
    if _serving is not None and _serving.type == "cuda":
        torch.cuda.synchronize(_serving)


@atexit.register
def save_kernels() -> None:
    """Write compiled kernels to the cache. The next launch reloads them.

    Dumping the cache without a reset frees kernels that are still in use.
    """
    _loaded.clear()
    _shortcuts.clear()
    if _is_ours() and not _is_forked:
        with contextlib.suppress(RuntimeError):  # a GPU that has failed runs nothing more
            wait_for_gpu()
        qd.reset()


def _after_fork() -> None:
    global _is_forked
    _is_forked = _program() is not None
    _shortcuts.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

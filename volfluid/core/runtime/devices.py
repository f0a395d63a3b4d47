"""Choose the device to compute on, after checking that a GPU gives right answers."""

import functools
import getpass
import itertools
import re
import tempfile
import warnings
from pathlib import Path
from typing import Literal, NamedTuple, cast, get_args

import filelock
import torch

from volfluid.core.errors import GpuError, InputError, log, suggest
from volfluid.core.options import option
from volfluid.core.runtime.driver import cause, require_nvidia
from volfluid.core.runtime.internals import qd
from volfluid.core.runtime.language import Floats, Longs
from volfluid.core.runtime.launch import kernel
from volfluid.core.runtime.program import save_kernels
from volfluid.core.runtime.scheduling import Cost, schedule

Backend = Literal["compiled", "torch"]
CPU = torch.device("cpu")


class _Claim(NamedTuple):
    """A GPU that this process has taken. Its lock ends with the process, however that ends."""

    gpu: int
    lock: filelock.BaseFileLock


_claim: _Claim | None = None


@kernel
def _exercise(values: Floats, roots: Floats, sums: Longs) -> None:
    """Take each value's square root, and add its square to one of the `sums`."""
    schedule(Cost.LIGHT)
    for i in range(values.shape[0]):
        roots[i] = qd.sqrt(values[i])
        sums[i % sums.shape[0]] += qd.i64(values[i]) * qd.i64(values[i])


def _answers_rightly(device: torch.device) -> bool:
    """Pass data from torch through a kernel and back, and compare with the host's arithmetic."""
    values = torch.arange(4096.0, device=device)
    roots = torch.zeros_like(values)
    sums = values.new_zeros(4, dtype=torch.int64)
    _exercise(values, roots, sums)

    on_host = torch.arange(4096)
    sums_agree = torch.equal(sums.cpu(), on_host.square().view(-1, 4).sum(0))
    return sums_agree and torch.allclose(roots.cpu(), on_host.sqrt(), rtol=1e-4)


@functools.cache
def gpu_fault(index: int) -> str | None:
    """Return what keeps kernels from running on a GPU, with the cure, or else None."""
    try:
        require_nvidia(index)
        if _answers_rightly(torch.device("cuda", index)):
            return None
        fault = f"cuda:{index} gives a wrong answer to a test kernel; update NVIDIA's driver"
    except GpuError as error:
        return str(error)
    except Exception as error:  # noqa: BLE001 - torch, the driver and the compiler each have theirs
        fault = (
            f"a test kernel fails on cuda:{index} ({cause(error)}); check that the GPU is free, "
            "and that NVIDIA's driver and the build of torch are recent enough for it"
        )
    save_kernels()  # which stops the GPU's program, so that the next launch starts afresh
    return fault


@functools.cache
def _warn_of_fallback(fault: str) -> None:
    """The cache makes this once for each fault."""
    log.warning(f"using the CPU, since {fault}")


def count_gpus() -> tuple[int, str | None]:
    """Return how many GPUs torch can use, and its complaint if it found a driver that it cannot."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return max(torch.cuda.device_count(), 1), None
    if not caught:
        return 0, None
    return 0, " ".join(str(caught[0].message).split())


def claim_gpu() -> None:
    """Make this process's default GPU one that the fewest others on this machine have claimed."""
    global _claim
    count, _ = count_gpus()
    if _claim is not None or count < 2:
        return

    # Each GPU has a series of locks. Try every GPU's first one, then every GPU's second, and so on.
    folder = Path(tempfile.gettempdir()) / f"volfluid-gpus-{getpass.getuser()}"
    for turn in itertools.count():
        rank, index = divmod(turn, count)
        uuid = torch.cuda.get_device_properties(index).uuid  # processes may number GPUs differently
        lock = filelock.FileLock(folder / f"{uuid}-{rank}.lock", timeout=0, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            continue
        _claim = _Claim(index, lock)
        return


def default_gpu() -> int:
    """Return the GPU that "cuda" stands for: the claimed one, or else torch's current one."""
    if _claim is not None:
        return _claim.gpu
    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0


def select_device(name: str | torch.device) -> torch.device:
    """Turn "auto", "cpu", "cuda" or "cuda:N" into a device that works.

    Only "auto" falls back to the CPU. It says why, if there is a GPU.
    """
    name = str(name)
    if not re.fullmatch(r"auto|(cpu|cuda)(:\d+)?", name):
        choices = ["auto", "cpu", "cuda", "cuda:0"]
        raise InputError(f"unknown device '{name}'; {suggest(name, choices)}")

    kind, _, number = name.partition(":")
    if kind == "cpu":
        return CPU
    if kind == "auto":
        return _gpu_or_cpu()
    return _required_gpu(name, int(number) if number else default_gpu())


def _gpu_or_cpu() -> torch.device:
    """Return the default GPU if it works. Otherwise return the CPU, and warn of a GPU's fault."""
    count, fault = count_gpus()
    if count:
        index = default_gpu()
        fault = gpu_fault(index)
        if fault is None:
            return torch.device("cuda", index)
    if fault:
        _warn_of_fallback(fault)
    return CPU


def _required_gpu(name: str, index: int) -> torch.device:
    """Return the GPU that was asked for by `name`, or raise with what keeps it from working."""
    count, complaint = count_gpus()
    if index >= count:
        found = f"only {count} GPU(s), counted from 0" if count else "no GPU"
        if complaint:
            found += f" ({complaint})"
        cure = option("device", "cuda" if count else "cpu")
        raise InputError(f"device '{name}' was asked for, but PyTorch finds {found}; use " + cure)

    fault = gpu_fault(index)
    if fault is not None:
        raise GpuError(f"{fault}, or use " + option("device", "cpu"))
    return torch.device("cuda", index)


def check_backend(name: str) -> Backend:
    """Return `name` if it is a backend."""
    if name not in get_args(Backend):
        raise InputError(f"unknown backend '{name}'; {suggest(name, get_args(Backend))}")
    return cast(Backend, name)

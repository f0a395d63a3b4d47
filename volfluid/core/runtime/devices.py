"""Choose the device to compute on, after checking that a GPU gives right answers."""

import functools
import getpass
import itertools
import re
import tempfile
import warnings
from pathlib import Path
from typing import Literal, cast, get_args

import filelock
import torch

from volfluid.core.errors import GpuError, InputError, log, suggest
from volfluid.core.runtime.driver import cause, require_nvidia
from volfluid.core.runtime.internals import qd
from volfluid.core.runtime.language import Floats, Longs
from volfluid.core.runtime.launch import kernel
from volfluid.core.runtime.program import save_kernels
from volfluid.core.runtime.scheduling import Cost, schedule

Backend = Literal["compiled", "torch"]
CPU = torch.device("cpu")

_claim: tuple[int, filelock.BaseFileLock] | None = None


@kernel
def _exercise(values: Floats, roots: Floats, sums: Longs) -> None:
    """Take each value's square root, and add its square to one of the `sums`."""
    schedule(Cost.LIGHT)
    for i in range(values.shape[0]):
        roots[i] = qd.sqrt(values[i])
        sums[i % sums.shape[0]] += qd.i64(values[i]) * qd.i64(values[i])


def _answers_rightly(device: torch.device) -> bool:
    """Pass data from torch through a kernel and back, and compare with the host's arithmetic."""
    values, whole = torch.arange(4096.0, device=device), torch.arange(4096)
    roots, sums = torch.zeros_like(values), values.new_zeros(4, dtype=torch.int64)
    _exercise(values, roots, sums)
    return torch.equal(sums.cpu(), whole.square().view(-1, 4).sum(0)) and torch.allclose(
        roots.cpu(), whole.sqrt(), rtol=1e-4
    )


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
    save_kernels()
    return fault


@functools.cache
def _say_once(fault: str) -> None:
    log.warning(f"using the CPU, since {fault}")


def count_gpus() -> tuple[int, str | None]:
    """Return how many GPUs torch can use, and its complaint if it found a driver that it cannot."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return max(torch.cuda.device_count(), 1), None
    return 0, " ".join(str(caught[0].message).split()) if caught else None


def claim_gpu() -> None:
    """Make this process's default GPU one that the fewest others on this machine have claimed."""
    global _claim
    if _claim is not None or (count := count_gpus()[0]) < 2:
        return
    folder = Path(tempfile.gettempdir()) / f"volfluid-gpus-{getpass.getuser()}"
    for turn in itertools.count():
        index = turn % count  # processes may number the GPUs differently, but their UUIDs hold
        name = f"{torch.cuda.get_device_properties(index).uuid}-{turn // count}.lock"
        try:
            (lock := filelock.FileLock(folder / name, timeout=0, thread_local=False)).acquire()
        except filelock.Timeout:
            continue
        _claim = index, lock  # which ends with the process, however that ends
        return


def default_gpu() -> int:
    """Return the GPU that "cuda" stands for: the claimed one, or else torch's current one."""
    if _claim is not None:
        return _claim[0]
    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0


def select_device(name: str | torch.device) -> torch.device:
    """Turn "auto", "cpu", "cuda" or "cuda:N" into a device that works.

    Only "auto" falls back to the CPU. It says why, if there is a GPU.
    """
    if not (parts := re.fullmatch(r"(auto|cpu|cuda)(?:(?<!auto):(\d+))?", str(name))):
        choices = ["auto", "cpu", "cuda", "cuda:0"]
        raise InputError(f"unknown device '{name}'; {suggest(str(name), choices)}")
    if parts[1] == "cpu":
        return CPU
    count, fault = count_gpus()
    index = int(parts[2] or default_gpu())
    if parts[1] == "cuda" and index >= count:
        found = f"only {count} GPU(s), counted from 0" if count else "no GPU"
        raise InputError(
            f"device '{name}' was asked for, but PyTorch finds {found}"
            f"{f' ({fault})' if fault else ''}; use --device {'cuda' if count else 'cpu'}"
        )
    if count and (fault := gpu_fault(index)) is None:
        return torch.device("cuda", index)
    if parts[1] == "cuda":
        raise GpuError(f"{fault}, or use --device cpu")
    if fault:
        _say_once(fault)
    return CPU


def check_backend(name: str) -> Backend:
    """Return `name` if it is a backend."""
    if name not in get_args(Backend):
        raise InputError(f"unknown backend '{name}'; {suggest(name, get_args(Backend))}")
    return cast(Backend, name)

"""How much work volfluid takes on. Each refusal comes before the memory is asked for."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from volfluid.core.errors import GpuError, InputError
from volfluid.core.options import option

MOST_PARTICLES = 200_000_000  # in a file
# What 32-bit offsets into the neighbour lists allow at their first width of 48. A flow that crowds
# its particles widens the lists, and the search then refuses fewer.
MOST_SIMULATED = 11_184_810
MOST_BRICKS = 400_000  # what 32-bit offsets into the values of a volume allow
MOST_PIXELS = 1 << 26  # twice 8K
MOST_FRAMES = 1_000_000  # of a simulation in a run folder
MOST_STEPS = 100_000  # of a solver, for one frame
MOST_SPEED = 1500.0  # m/s. Sound in water is no faster, so a liquid is then far from incompressible
MOST_STREAMLINES = 250_000  # particles in one layer of a nozzle
MOST_CROWDED = 4000  # particles in a cube of one spacing, where a liquid has one
MOST_UNPACKED = 16 << 30  # bytes of a compressed file

_ALWAYS_FREE = 1 << 28  # bytes: smaller requests are not worth asking the system about
# What the errors of Quadrants, of torch and of libraries such as cuBLAS say.
_OUT_OF_GPU_MEMORY = "CUDA_ERROR_OUT_OF_MEMORY", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Return the bytes that this process can still get, within its container's limit."""
    free = int(psutil.virtual_memory().available)
    for name in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path(name).read_text()) - psutil.Process().memory_info().rss)
    return free


def free_gpu_memory(device: torch.device) -> int:
    """Return the bytes that are free on a GPU, with those that torch holds for reuse."""
    held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + held


def require_memory(needed: float, what: str, cure: str, device: torch.device | None = None) -> None:
    """Refuse work that needs more bytes than are free on `device`, or else on the host."""
    if needed <= _ALWAYS_FREE:
        return
    if device is not None and device.type == "cuda":
        free = free_gpu_memory(device)
        where = f" on {device}"
        cure += ", or use " + option("device", "cpu")
    else:
        free = free_memory()
        where = ""

    if needed > free:
        raise InputError(
            f"{what} would take about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB "
            f"are free{where}; " + cure
        )


@contextlib.contextmanager
def explaining_gpu_memory(cure: str) -> Iterator[None]:
    """Give the `cure` if the GPU runs out of memory, in torch, its libraries or Quadrants."""
    try:
        yield
    except RuntimeError as error:
        says_so = any(sign in str(error) for sign in _OUT_OF_GPU_MEMORY)
        if not (says_so or isinstance(error, torch.OutOfMemoryError)):
            raise
        cures = "close other programs on it, " + cure + ", or use " + option("device", "cpu")
        resuming = "A command goes on from its last frame, on either device"
        raise GpuError("the GPU ran out of memory; " + cures + f". {resuming}") from error

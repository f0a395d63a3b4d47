"""How much work volfluid takes on. Each refusal comes before the memory is asked for."""

import contextlib
from pathlib import Path

import psutil

from volfluid.core.errors import InputError

MOST_PARTICLES = 200_000_000  # in a file
MOST_SIMULATED = 12_000_000  # what 32-bit offsets into the neighbour lists allow
MOST_BRICKS = 400_000  # what 32-bit offsets into the values of a volume allow
MOST_PIXELS = 1 << 26  # twice 8K
MOST_UNPACKED = 16 << 30  # bytes of a compressed file

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Return the bytes that this process can still get, within its container's limit."""
    free = int(psutil.virtual_memory().available)
    for name in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path(name).read_text()) - psutil.Process().memory_info().rss)
    return free


def require_memory(needed: float, what: str, cure: str) -> None:
    """Refuse work that needs more bytes than are free."""
    if needed > 1 << 28 and needed > (free := free_memory()):
        raise InputError(
            f"{what} would take about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB "
            f"are free; {cure}"
        )

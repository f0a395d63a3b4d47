"""Time and memory against the number of frames in one file, when reading and when writing USD."""

import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import volfluid as vf
from benchmarks.budgets import within
from benchmarks.inputs import waves
from benchmarks.timing import Row, fresh
from benchmarks.trajectory_files import WRITERS
from volfluid.pipeline.commands import exporting
from volfluid.pipeline.request import Request

_PARTICLES, _FRAMES = 20_000, (20, 200)
_SAME = 1.03  # two runs of one file differ by up to this in their peak memory


def _helper_memory() -> float:
    """Return the peak memory in GB of the process that reads VTK, HDF5 and USD, if it runs."""
    reports = (Path(f"/proc/{one.pid}/status").read_text() for one in psutil.Process().children())
    return sum(
        int(peak) * 1024e-9 for text in reports for peak in re.findall(r"VmHWM:\s*(\d+)", text)
    )


def _read(name: str) -> tuple[float, float]:
    began = time.perf_counter()
    for frame in vf.Sequence(name):
        assert len(frame.particles)
    return time.perf_counter() - began, _helper_memory()


def _export(name: str) -> tuple[float, float]:
    began = time.perf_counter()
    exporting.export(Request(name, Path(name).parent / "run"), "usd")
    return time.perf_counter() - began, 0.0


def frames() -> Iterator[Row]:
    """Each is a new process. Its time starts after its imports."""
    first = waves(_PARTICLES).positions.numpy().astype(np.float32)
    cases = [
        (f"reading `{name[name.index('.') :]}`" + ", compressed" * ("packed" in name), name, _read)
        for name in WRITERS
    ]
    for work, name, function in [*cases, ("writing USD", "a.npy", _export)]:
        costs = []
        for count in _FRAMES:
            with tempfile.TemporaryDirectory() as folder:
                drift = 1e-3 * np.arange(count, dtype=np.float32)[:, None, None]
                WRITERS[name](path := Path(folder) / name, first + drift)
                (seconds, helper), own = fresh(function, str(path))
            costs.append((seconds, own + helper))
        slower, larger = np.divide(costs[1], costs[0]).tolist()
        yield within(f"{work}: time for ten times the frames", slower, 12, "x")
        yield within(f"{work}: memory for ten times the frames", larger, _SAME, "x")

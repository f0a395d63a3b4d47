"""Time two things in turn, and run the peers and fresh processes."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from volfluid.core.runtime import compile_seconds

ROOT = Path(__file__).resolve().parents[1]


class Row(NamedTuple):
    """`ratio` is how many times better volfluid is than what it is held against."""

    work: str
    against: str
    ours: str
    theirs: str
    ratio: float
    must: float


def seconds(work: Callable[[], object]) -> float:
    """Return the wall time of `work`, without that of compiling kernels."""
    began = time.perf_counter() - compile_seconds()
    work()
    return time.perf_counter() - compile_seconds() - began


def best(work: Callable[[], object], repeat: int = 3) -> float:
    """Time `work` as the peers' drivers time themselves."""
    return min(seconds(work) for _ in range(repeat))


def spread(values: list[float]) -> str:
    ends = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
    return f"{median(values):.3g} s{ends}"


def race(
    work: str,
    against: str,
    must: float,
    ours: Callable[[], float],
    theirs: Callable[[], float],
    rounds: int = 3,
) -> Row:
    """Alternate two functions that each return seconds, and compare their medians."""
    mine, others = map(list, zip(*((ours(), theirs()) for _ in range(rounds)), strict=True))
    return Row(work, against, spread(mine), spread(others), median(others) / median(mine), must)


def _last_line(command: list[Any], **environment: str) -> Any:
    done = subprocess.run(
        list(map(str, command)),
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def peer(driver: str, *arguments: Any) -> Any:
    return _last_line(
        [ROOT / ".peers/bin/python", ROOT / f"benchmarks/peers/{driver}.py", *arguments]
    )


def fresh(function: Callable[..., Any], *arguments: Any, threads: int | None = None) -> Any:
    """Return what `function` returns in a new process, and that process's peak memory in GB."""
    code = (
        f"import json, re, pathlib, volfluid, {function.__module__} as m; "
        f"result = m.{function.__name__}(*{arguments!r}); "
        "status = pathlib.Path('/proc/self/status').read_text(); "
        r"print(json.dumps([result, int(re.search(r'VmHWM:\s*(\d+)', status)[1]) * 1024e-9]))"
    )
    return _last_line(
        [sys.executable, "-c", code], **({"OMP_NUM_THREADS": str(threads)} if threads else {})
    )

"""Time two things in turn, and run the peers and fresh processes."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from volfluid.core.runtime import compile_seconds, wait_for_gpu

ROOT = Path(__file__).resolve().parents[1]


class Row(NamedTuple):
    """`ratio` is how many times better volfluid is than what it is held against."""

    work: str
    against: str
    ours: str
    theirs: str
    ratio: float
    must: float | None = None
    aim: float | None = None

    @property
    def is_missed(self) -> bool:
        return self.must is not None and not self.ratio >= self.must


def seconds(work: Callable[[], object]) -> float:
    """Return the wall time of `work`, without that of compiling kernels."""
    wait_for_gpu()
    began = time.perf_counter() - compile_seconds()
    work()
    wait_for_gpu()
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
    target: tuple[float, ...],
    ours: Callable[[], float],
    theirs: Callable[[], float],
    rounds: int = 3,
) -> Row:
    """Alternate two functions that each return seconds, and compare their medians.

    The `target` is the ratio that must hold, and then the aim, as far as there are any.
    """
    mine, others = map(list, zip(*((ours(), theirs()) for _ in range(rounds)), strict=True))
    ratio = median(others) / median(mine)
    return Row(work, against, spread(mine), spread(others), ratio, *target)


def _last_line(command: list[Any]) -> Any:
    done = subprocess.run(
        list(map(str, command)),
        cwd=ROOT,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def peer_result(environment: str, driver: str, *arguments: Any) -> Any:
    """Return what `run` of a module in `peers` returns for the `arguments`."""
    code = (
        f"import ctypes, json, sys, benchmarks.peers.{driver} as m; "
        "result = m.run(*json.loads(sys.argv[1])); "
        # After all of the peer's own log.
        "ctypes.CDLL(None).fflush(None); print(); print(json.dumps(result))"
    )
    command = [ROOT / environment / "bin/python", "-c", code, json.dumps(arguments, default=str)]
    return _last_line(command)


def peer(driver: str, *arguments: Any) -> float:
    return float(peer_result(".peers", driver, *arguments))


def blender_peer(driver: str, *arguments: Any) -> float:
    """As `peer`, in the system's Blender. It takes its Python from the first one on the path."""
    blender = shutil.which("blender")
    if blender is None:
        raise SystemExit("this part needs Blender; install Debian's package blender")

    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "seconds")
        code = (
            f"import pathlib, runpy; run = runpy.run_path('benchmarks/peers/{driver}.py')['run']; "
            f"pathlib.Path({str(result)!r}).write_text(str(run(*{arguments!r})))"
        )
        options = "--background", "--factory-startup", "--python-exit-code", "1"
        subprocess.run(
            [blender, *options, "--python-expr", code],
            cwd=ROOT,
            env=os.environ | {"PATH": os.defpath},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return float(result.read_text())


def fresh(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return what `function` returns in a new process, and that process's peak memory in GB."""
    code = (
        f"import json, re, pathlib, volfluid, {function.__module__} as m; "
        f"result = m.{function.__name__}(*{arguments!r}); "
        "status = pathlib.Path('/proc/self/status').read_text(); "
        r"print(json.dumps([result, int(re.search(r'VmHWM:\s*(\d+)', status)[1]) * 1024e-9]))"
    )
    return _last_line([sys.executable, "-c", code])


@contextlib.contextmanager
def serving(
    function: Callable[[], None], package: Path = ROOT, **variables: str
) -> Iterator[Callable[[str | None], str]]:
    """Run `function` in a new process, with the volfluid that lies in the folder `package`.

    Yield a way to send it a line, if any, and to read its next.
    """
    code = f"import volfluid, {function.__module__} as m; m.{function.__name__}()"
    environment, pipe = os.environ | {"PYTHONPATH": str(ROOT)} | variables, subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=package,
        env=environment,
        stdin=pipe,
        stdout=pipe,
        text=True,
    ) as process:

        def ask(line: str | None) -> str:
            assert process.stdout is not None
            if line is not None:
                print(line, file=process.stdin, flush=True)
            return str(process.stdout.readline())

        yield ask

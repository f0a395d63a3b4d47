"""What a user waits for, against the first release: compiling, and a new look at a finished run."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.base import unpacked
from benchmarks.timing import ROOT, Row, race, seconds

RELEASE = "b432a21"


def first_demo() -> Path:
    return unpacked(RELEASE) / "scenes/dam_break.toml"


def sides() -> list[tuple[Path, dict[str, str]]]:
    """Return the folder and the environment to run the working tree in, and then the release."""
    folder = unpacked(RELEASE)
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", ROOT / "volfluid", folder], check=True
    )
    ours = os.environ | {"PYTHONPATH": ""}
    return [(ROOT, ours), (folder, ours | {"XDG_CACHE_HOME": str(folder / "cache")})]


def command(side: tuple[Path, dict[str, str]], *words: str | Path, **variables: str) -> float:
    """Return the seconds that a command takes."""
    line, (folder, environment) = [sys.executable, "-m", "volfluid", *words], side
    run = functools.partial(subprocess.run, line, check=True, capture_output=True)
    return seconds(lambda: run(cwd=folder, env=environment | variables))


def compiling() -> Iterator[Row]:
    """Two frames of the demo need all its kernels. The first run takes that much longer."""

    def waited(side: tuple[Path, dict[str, str]]) -> float:
        with tempfile.TemporaryDirectory() as cache:
            words = "compare", first_demo(), "--frames", "4:6", "-o"
            cold, warm = (command(side, *words, f"{cache}/{n}", XDG_CACHE_HOME=cache) for n in "12")
            return cold - warm

    ours, theirs = (functools.partial(waited, side) for side in sides())
    yield race("compiling, in a first demo", RELEASE, (2, 5), ours, theirs, 2)


def look() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        looks = (f"material.ior={1.3 + step / 1000}" for step in range(100))

        def redrawn(side: tuple[Path, dict[str, str]], run: str) -> float:
            words = "--methods", "raymarch", "--frames", "20:21", "--set", next(looks)
            return command(side, "render", run, *words)

        both: list[Callable[[], float]] = []
        for side in sides():
            command(side, "simulate", first_demo(), "-o", run := f"{folder}/{len(both)}")
            both.append(functools.partial(redrawn, side, run))
            both[-1]()  # which fills the kernel cache
        work = "one frame with a new look, as a command on a finished run"
        yield race(work, RELEASE, (1.5, 2), both[0], both[1], 7)

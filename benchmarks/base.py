"""The working tree against an earlier commit. Two processes take turns at the same workloads."""

import functools
import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean

from benchmarks import workloads
from benchmarks.timing import ROOT, Row, race, serving

_ROUNDS = 5
_MOST_SLOWER, _MOST_SLOWER_OVERALL = 0.9, 0.95  # about the noise of one row, and of their mean


@functools.cache
def unpacked(commit: str) -> Path:
    """Return a folder with the package as of `commit`. It stays, with its compiled kernels."""
    git = "git", "-C", str(ROOT)
    name = subprocess.check_output([*git, "rev-parse", "--verify", commit], text=True).strip()
    (folder := ROOT / "build/base" / name).mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output([*git, "archive", name, "volfluid", "scenes"])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    return folder


def _timed(ask: Callable[[str], str], part: str, name: str) -> float:
    return float(ask(json.dumps([part, name])))


def against(commit: str, parts: list[str]) -> Iterator[Row]:
    """Yield a row for each workload of the `parts`, and one for their geometric mean."""
    folder, ratios = unpacked(commit), []
    with (
        serving(workloads.serve) as new,
        serving(workloads.serve, folder, XDG_CACHE_HOME=str(folder / "cache")) as old,
    ):
        for part in parts:
            for name in workloads.WORKLOADS.get(part, ()):
                ours, theirs = (functools.partial(_timed, ask, part, name) for ask in (new, old))
                _ = ours(), theirs()  # to compile their kernels
                row = race(name, commit, (_MOST_SLOWER,), ours, theirs, _ROUNDS)
                ratios.append(row.ratio)
                yield row
    if ratios:
        yield Row("geometric mean", commit, "", "", geometric_mean(ratios), _MOST_SLOWER_OVERALL)

"""What a case reports, and the published tables that it is held against."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks.data import data_file


class Result(NamedTuple):
    figures: dict[str, float]
    axes: tuple[str, str]
    ours: dict[str, tuple[ArrayLike, ArrayLike]]
    truth: dict[str, tuple[ArrayLike, ArrayLike]]


def table(name: str, folder: str = "tables") -> NDArray[Any]:
    lines = data_file(f"{folder}/{name}.csv").read_text(encoding="utf-8").splitlines()
    rows = [line for line in lines if not line.startswith("#")]
    return np.asarray(np.genfromtxt(rows, delimiter=",", names=True, dtype=None, encoding="utf-8"))


def period(time: NDArray[Any], signal: NDArray[Any]) -> float:
    """Return twice the mean time between the zero crossings of `signal`."""
    at = np.flatnonzero(signal[:-1] * signal[1:] < 0)
    crossings = time[at] + np.diff(time)[at] * signal[at] / (signal[at] - signal[at + 1])
    return 2 * float(np.diff(crossings).mean())

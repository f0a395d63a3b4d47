"""The range in which a figure must lie."""

import math
from typing import NamedTuple


class Bound(NamedTuple):
    """Both ends are allowed. A figure that is not a number meets no bound."""

    low: float
    high: float
    words: str

    def holds(self, figure: float) -> bool:
        return bool(self.low <= figure <= self.high)


def at_most(high: float) -> Bound:
    return Bound(-math.inf, high, f"at most {high:g}")


def at_least(low: float) -> Bound:
    return Bound(low, math.inf, f"at least {low:g}")


def near(target: float, margin: float) -> Bound:
    return Bound(target - margin, target + margin, f"{target:g} ± {margin:g}")

"""Conditions on a run's scores, such as `raymarch.flip<0.1`."""

import operator
import re
from typing import Any, NamedTuple

from volfluid.core.errors import InputError, suggest

_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FORM = re.compile(r"\s*(\S+)\.(\w+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")


class Requirement(NamedTuple):
    """One condition of `--require`, such as raymarch.flip<0.1."""

    row: str  # a method, or "meshes"
    score: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        if not (found := _FORM.fullmatch(text)):
            raise InputError(f"--require {text}: expected a condition such as 'raymarch.flip<0.1'")
        return cls(found[1], found[2], found[3], float(found[4]))

    def failure(self, metrics: dict[str, Any]) -> str | None:
        """Return how the contents of a metrics.json fail this, or None if they meet it."""
        rows = metrics.get("sources", {}) | metrics["methods"] | {"meshes": metrics["meshes"]}
        if self.row not in rows:
            raise InputError(f"--require: the run has no '{self.row}'; {suggest(self.row, rows)}")
        known = [name for name, value in rows[self.row].items() if isinstance(value, int | float)]
        if self.score not in known:
            raise InputError(
                f"--require: {self.row} has no '{self.score}'; {suggest(self.score, known)}"
            )
        value = rows[self.row][self.score]
        if _TESTS[self.relation](value, self.bound):
            return None
        return f"{self.row}.{self.score} is {value:.4g}, and not {self.relation} {self.bound:g}"

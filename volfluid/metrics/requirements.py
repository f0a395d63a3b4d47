"""Conditions on a run's scores, such as `raymarch.flip<0.1`."""

import operator
import re
from typing import Any, NamedTuple

from volfluid.core.errors import InputError, suggest
from volfluid.core.options import option

_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FORM = re.compile(r"\s*(\S+)\.(\w+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")


class Requirement(NamedTuple):
    """One condition on a score, such as raymarch.flip<0.1."""

    row: str  # a method, or "meshes"
    score: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        found = _FORM.fullmatch(text)
        if found is None:
            raise InputError(
                option("require", text) + ": expected a condition such as 'raymarch.flip<0.1'"
            )
        row, score, relation, bound = found.groups()
        return cls(row, score, relation, float(bound))

    def failure(self, metrics: dict[str, Any]) -> str | None:
        """Return how the contents of a metrics.json fail this, or None if they meet it."""
        rows = metrics.get("sources", {}) | metrics["methods"] | {"meshes": metrics["meshes"]}
        if self.row not in rows:
            cure = suggest(self.row, rows)
            raise InputError(option("require") + f": the run has no '{self.row}'; {cure}")
        known = [name for name, value in rows[self.row].items() if isinstance(value, int | float)]
        if self.score not in known:
            cure = suggest(self.score, known)
            raise InputError(option("require") + f": {self.row} has no '{self.score}'; {cure}")
        value = rows[self.row][self.score]
        if _TESTS[self.relation](value, self.bound):
            return None
        return f"{self.row}.{self.score} is {value:.4g}, and not {self.relation} {self.bound:g}"

"""A run's scores as a table, for a spreadsheet or for a paper."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from volfluid.metrics.ranking import SCORES, best, main_score, number_text, rivals

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"} | {"°": r"$^\circ$", "²": "$^2$"}


def columns(metrics: Mapping[str, Any], *, brief: bool = False) -> list[str]:
    """Return the scores that some row has. Sources share a method, so brief ones have no time."""
    keys = [k for k in SCORES if any(r.get(k) is not None for r in metrics["methods"].values())]
    idle = ("ssim", "normal_error", "flicker", "ms_per_frame") if "sources" in metrics else ()
    return [key for key in keys if not brief or (SCORES[key].is_brief and key not in idle)]


def heading(metrics: Mapping[str, Any]) -> str:
    return "source" if "sources" in metrics else "method"


def frames_text(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers)) if len(numbers) < 7 else f"{numbers[0]} to {numbers[-1]}"


def shown_name(metrics: Mapping[str, Any], name: str) -> str:
    """Return a source's name as the user gave it, and a method's as its files have it."""
    row = metrics["methods"].get(name)
    return row["label"] if row and "sources" in metrics else name


def tied_labels(metrics: Mapping[str, Any], name: str) -> list[str]:
    return [metrics["methods"][other]["label"] for other in metrics["methods"][name]["tied_with"]]


def csv_table(metrics: Mapping[str, Any]) -> str:
    """Return every score in full, under its key in metrics.json."""

    def text(label: str) -> str:
        return f"'{label}" if label.lstrip().startswith(tuple("=+-@")) else label  # not a formula

    keys, writer = columns(metrics), csv.writer(file := io.StringIO(), lineterminator="\n")
    writer.writerow([heading(metrics), *keys, "tied_with"])
    for name, row in metrics["methods"].items():
        tied = "; ".join(tied_labels(metrics, name))
        writer.writerow([text(row["label"]), *(row.get(key) for key in keys), text(tied)])
    return file.getvalue()


def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def _latex_number(value: float | None) -> str:
    text = "--" if value is None else number_text(value)
    return re.sub(r"e-0?(\d+)", r"e$-$\1", text)


def latex_table(metrics: Mapping[str, Any]) -> str:
    """Return a booktabs tabular, with the best of each score in bold."""
    rows, keys = rivals(metrics), columns(metrics, brief=True)
    tops, main = {key: best(rows, key) for key in keys}, main_score(rows)
    arrows = {"↑": r"$\uparrow$", "↓": r"$\downarrow$"}
    titles = (f"{_escaped(SCORES[key].heading)} {arrows[SCORES[key].arrow]}" for key in keys)
    lines = []
    for name, row in rows.items():
        cells = {key: _latex_number(row.get(key)) for key in keys}
        cells |= {key: rf"\textbf{{{cells[key]}}}" for key in keys if name in tops[key]}
        leads = name in tops[main] and row["tied_with"]
        cells[main] += r"$^\dagger$" * bool(leads or set(row["tied_with"]) & set(tops[main]))
        lines.append(" & ".join([_escaped(row["label"]), *cells.values()]) + r" \\")
    notes = [r"% Needs \usepackage{booktabs}."]
    if any(r"\dagger" in line for line in lines):
        floor = number_text(metrics["noise_floor"])
        notes.append(f"% A dagger: within the reference's noise ({floor}) of the best.")
    top = rf"\begin{{tabular}}{{l{'r' * len(keys)}}}", r"\toprule"
    head = " & ".join([heading(metrics), *titles]) + r" \\", r"\midrule"
    return "\n".join([*notes, *top, *head, *lines, r"\bottomrule", r"\end{tabular}", ""])


FORMATS: dict[str, Callable[[Mapping[str, Any]], str]] = {
    "csv": csv_table,
    "latex": latex_table,
    "json": lambda metrics: json.dumps(metrics, indent=1) + "\n",
}

"""A run's scores as a table, for a spreadsheet or for a paper."""

import csv
import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from volfluid.metrics.ranking import (
    SCORES,
    Rows,
    best_rows,
    competing_rows,
    main_score,
    number_text,
)

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"} | {"°": r"$^\circ$", "²": "$^2$"}


def columns(metrics: Mapping[str, Any], *, brief: bool = False) -> list[str]:
    """Return the scores that some row has. With `brief`, only those for a narrow table."""
    rows = metrics["methods"].values()
    keys = [key for key in SCORES if any(row.get(key) is not None for row in rows)]
    if not brief:
        return keys
    # Several sources are drawn by one method, so these say little about them.
    left_out = ("ssim", "normal_error", "flicker", "ms_per_frame") if "sources" in metrics else ()
    return [key for key in keys if SCORES[key].is_brief and key not in left_out]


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

    keys = columns(metrics)
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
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


def _latex_row(name: str, rows: Rows, keys: list[str]) -> list[str]:
    """Return a row's cells. A dagger marks the best main score, and those that tie with it."""
    row = rows[name]
    cells = {}
    for key in keys:
        number = _latex_number(row.get(key))
        cells[key] = rf"\textbf{{{number}}}" if name in best_rows(rows, key) else number

    main = main_score(rows)
    leaders = best_rows(rows, main)
    leads_a_tie = name in leaders and row["tied_with"]
    ties_with_leader = any(other in leaders for other in row["tied_with"])
    if leads_a_tie or ties_with_leader:
        cells[main] += r"$^\dagger$"
    return [_escaped(row["label"]), *cells.values()]


def _latex_title(key: str) -> str:
    arrow = r"$\uparrow$" if SCORES[key].is_gain else r"$\downarrow$"
    return f"{_escaped(SCORES[key].heading)} {arrow}"


def latex_table(metrics: Mapping[str, Any]) -> str:
    """Return a booktabs tabular, with the best of each score in bold."""
    rows = competing_rows(metrics)
    keys = columns(metrics, brief=True)
    head = " & ".join([heading(metrics), *map(_latex_title, keys)]) + r" \\"
    body = [" & ".join(_latex_row(name, rows, keys)) + r" \\" for name in rows]

    lines = [r"% Needs \usepackage{booktabs}."]
    if any(r"\dagger" in line for line in body):
        floor = number_text(metrics["noise_floor"])
        lines.append(f"% A dagger: within the reference's noise ({floor}) of the best.")
    lines += [rf"\begin{{tabular}}{{l{'r' * len(keys)}}}", r"\toprule", head, r"\midrule"]
    lines += [*body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


FORMATS: dict[str, Callable[[Mapping[str, Any]], str]] = {
    "csv": csv_table,
    "latex": latex_table,
    "json": lambda metrics: json.dumps(metrics, indent=1) + "\n",
}

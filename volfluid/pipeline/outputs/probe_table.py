"""The file `probes.csv`: a row for each step of a simulation, or for each imported frame."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from volfluid.formats.files import write_text
from volfluid.frame import Frame
from volfluid.scene.schema import probe_columns
from volfluid.solids.shapes import Array
from volfluid.solvers.probes import read_imported

PROBES = "probes.csv"
Columns = dict[str, Array]


def imported_row(frame: Frame) -> Columns:
    """Return what can be read from the particles alone, which is no pressure and no force."""
    row, names = {"time": np.array([frame.time])}, probe_columns(frame.scene)
    for probe, values in read_imported(frame.scene, frame.particles, frame.time).items():
        row |= zip(names[probe], np.array(values)[:, None], strict=True)
    return row


def write_probes(path: Path, parts: Iterable[Columns]) -> None:
    """Write the rows of each frame in turn. No name can start a spreadsheet's formula."""
    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    for index, columns in enumerate(parts):
        writer.writerows([list(columns)] if index == 0 else [])
        writer.writerows([f"{v:.9g}" for v in row] for row in zip(*columns.values(), strict=True))
    write_text(path, file.getvalue())


def read_probes(path: Path) -> Columns:
    names, *rows = csv.reader(io.StringIO(path.read_text(encoding="utf-8")))
    return dict(zip(names, np.array(rows, float).reshape(-1, len(names)).T, strict=True))

"""The file `probes.csv`: a row for each step of a simulation, or for each imported frame."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from volfluid.formats.files import write_text
from volfluid.frame import Frame
from volfluid.scene.settings import SimulationSettings
from volfluid.solids.transforms import Array
from volfluid.solvers.liquid.sampling import read_imported

ProbeColumns = dict[str, Array]  # some rows of the table, by the columns' names


def measured_row(frame: Frame, settings: SimulationSettings) -> ProbeColumns:
    """Return what can be read from the particles alone, which is no pressure and no force."""
    row = {"time": np.array([frame.time])}
    for probe, values in read_imported(settings, frame.particles, frame.time).items():
        for column, value in zip(settings.probe_columns[probe], values, strict=True):
            row[column] = np.array([value])
    return row


def write_probes(path: Path, frames: Iterable[ProbeColumns]) -> None:
    """Write the rows of each frame in turn. No name can start a spreadsheet's formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for index, columns in enumerate(frames):
        if index == 0:
            writer.writerow(columns.keys())
        for row in zip(*columns.values(), strict=True):
            writer.writerow(f"{value:.9g}" for value in row)  # which keeps all of a float32
    write_text(path, text.getvalue())


def read_probes(path: Path) -> ProbeColumns:
    names, *rows = csv.reader(io.StringIO(path.read_text(encoding="utf-8")))
    table = np.array(rows, float).reshape(-1, len(names))
    return dict(zip(names, table.T, strict=True))

"""A figure for a paper: one frame in columns, with insets, error maps and scores beneath."""

import re
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from volfluid.core.color.ramp import ramp
from volfluid.core.errors import InputError
from volfluid.formats.files import atomic_write
from volfluid.metrics.ranking import SCORES, best_rows, number_text
from volfluid.pipeline.results import FigureColumn

_STYLE: Any = {"pdf.fonttype": 42, "text.parse_math": False, "font.size": 7}
_SHOWN_SCORES = "liquid_flip", "flip", "psnr", "surface_distance", "chamfer", "sinkhorn"
_INSET_COLORS = "#e8590c", "#1c7ed6", "#2f9e44", "#ae3ec9"
_ZOOM = re.compile(r"\s*(\d+)\s*,\s*(\d+)\s*,\s*0*([1-9]\d*)\s*,\s*0*([1-9]\d*)\s*")
# In inches: the width of a column, the gap between pictures, and the height of a line of text.
_COLUMN = 1.75
_GAP = 0.04
_LINE = 0.135

_Box = tuple[int, int, int, int]


def _box(text: str) -> _Box:
    found = _ZOOM.fullmatch(text)
    if found is None:
        raise InputError(f"--zoom {text}: expected X,Y,W,H in pixels, as in 300,120,80,60")
    x, y, width, height = map(int, found.groups())
    return x, y, width, height


class _Sheet:
    """A matplotlib figure on which things are placed in inches from its top left corner."""

    def __init__(self, width: float, height: float) -> None:
        from matplotlib.figure import Figure

        self.figure = Figure((width, height))
        self._size = np.array([width, height])

    def axes(self, x: float, y: float, width: float, height: float) -> Any:
        place = np.array([x, self._size[1] - y - height, width, height]) / np.tile(self._size, 2)
        return self.figure.add_axes(tuple(place))

    def picture(
        self, pixels: Any, place: tuple[float, ...], size: tuple[int, int], edge: str | None = None
    ) -> Any:
        """Show `pixels`, with coordinates as if they were of that `size`."""
        axes = self.axes(*place)
        axes.imshow(pixels, extent=(0, size[0], size[1], 0), interpolation="none", aspect="auto")
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=edge is not None, color=edge, linewidth=1.2)
        return axes

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.figure.text(x / self._size[0], 1 - y / self._size[1], text, va="center", **style)


class _Rows(NamedTuple):
    """Where each row of the figure starts, in inches from its top. The labels are above them."""

    pictures: float
    insets: float
    error_maps: float
    scores: float
    picture_height: float


def _add_scores(sheet: _Sheet, columns: list[FigureColumn], keys: list[str], top: float) -> None:
    """Write each column's scores, with the best in bold. The reference's column names them."""
    scores = {str(index): column.scores or {} for index, column in enumerate(columns)}
    has_rivals = len(columns) > 2
    for index, column in enumerate(columns):
        left = _column_left(index)
        for line, key in enumerate(keys):
            y = top + _LINE * (line + 0.6)
            if column.errors is None:
                title = f"{SCORES[key].heading} {SCORES[key].arrow}"
                sheet.text(left + _COLUMN - _GAP, y, title, ha="right")
                continue
            value = scores[str(index)].get(key)
            text = "-" if value is None else number_text(value)
            weight = "bold" if has_rivals and str(index) in best_rows(scores, key) else None
            sheet.text(left + _COLUMN / 2, y, text, ha="center", weight=weight)


def _add_color_bar(sheet: _Sheet, rows: _Rows) -> None:
    """Draw the error maps' scale under the reference, which has no error map."""
    height = rows.picture_height - 2 * _GAP
    bar = sheet.axes(_COLUMN - 0.1, rows.error_maps + _GAP, 0.09, height)
    colors = ramp(torch.linspace(1, 0, 256)[:, None]).numpy()
    bar.imshow(colors, extent=(0, 1, 0, 1), aspect="auto")
    bar.set(xticks=[], yticks=[0, 0.25, 0.5, 0.75, 1], ylabel="FLIP error")
    bar.tick_params(length=2, pad=1, labelsize=6)


def _column_left(index: int) -> float:
    return _GAP + index * (_COLUMN + _GAP)


class FigureLayout:
    """Writes the figure as PNG, or as PDF with its text as text."""

    def __init__(self, path: Path, zooms: list[str]) -> None:
        if path.suffix.lower() not in (".png", ".pdf"):
            raise InputError(f"{path}: a figure is saved as .png or .pdf; change the suffix")
        room = len(_INSET_COLORS)
        if len(zooms) > room:
            raise InputError(f"--zoom: a figure has room for {room} insets; remove some")
        self._path = path
        self._zooms = [_box(text) for text in zooms]
        self._size = (1, 1)  # until `check` is given the pictures'

    def check(self, size: tuple[int, int]) -> None:
        """Take the size of the run's pictures, which the insets must lie within."""
        self._size = size
        for x, y, width, height in self._zooms:
            if x + width > size[0] or y + height > size[1]:
                raise InputError(
                    f"--zoom {x},{y},{width},{height}: reaches beyond the picture, which is "
                    f"{size[0]}x{size[1]}; move it, or make it smaller"
                )

    def _inset_height(self) -> float:
        """Return the height at which the insets fill a column, side by side."""
        room = _COLUMN - _GAP * (len(self._zooms) - 1)
        total_aspect = sum(width / height for _, _, width, height in self._zooms)
        return min(room / total_aspect, _COLUMN)

    def _rows(self, label_lines: int) -> _Rows:
        picture_height = _COLUMN * self._size[1] / self._size[0]
        pictures = _LINE * (label_lines + 0.5)
        insets = pictures + picture_height + _GAP
        error_maps = insets + self._inset_height() + _GAP if self._zooms else insets
        scores = error_maps + picture_height + _GAP
        return _Rows(pictures, insets, error_maps, scores, picture_height)

    def _add_pictures(self, sheet: _Sheet, column: FigureColumn, left: float, rows: _Rows) -> None:
        """Draw a column's picture, its insets and its error map."""
        from matplotlib.patches import Rectangle

        place = left, rows.pictures, _COLUMN, rows.picture_height
        whole = sheet.picture(column.picture, place, self._size)

        inset_left = left
        for (x, y, width, height), color in zip(self._zooms, _INSET_COLORS, strict=False):
            outline = Rectangle((x, y), width, height, fill=False, color=color, linewidth=0.8)
            whole.add_patch(outline)
            inset_width = self._inset_height() * width / height
            place = inset_left, rows.insets, inset_width, self._inset_height()
            inset = sheet.picture(column.picture, place, self._size, color)
            inset.set(xlim=(x, x + width), ylim=(y + height, y))
            inset_left += inset_width + _GAP

        if column.errors is not None:
            place = left, rows.error_maps, _COLUMN, rows.picture_height
            sheet.picture(column.errors, place, self._size)

    def _sheet(self, columns: list[FigureColumn]) -> _Sheet:
        """Lay out the whole figure."""
        scores = [column.scores or {} for column in columns]
        keys = [key for key in _SHOWN_SCORES if any(one.get(key) is not None for one in scores)]
        labels = [textwrap.fill(column.label, 32, max_lines=3) for column in columns]
        rows = self._rows(label_lines=1 + max(label.count("\n") for label in labels))

        sheet = _Sheet(_column_left(len(columns)), rows.scores + _LINE * (len(keys) + 0.4))
        for index, column in enumerate(columns):
            left = _column_left(index)
            sheet.text(left + _COLUMN / 2, rows.pictures / 2, labels[index], ha="center", size=8)
            self._add_pictures(sheet, column, left, rows)
        _add_scores(sheet, columns, keys, rows.scores)
        _add_color_bar(sheet, rows)
        return sheet

    def write(self, columns: list[FigureColumn]) -> None:
        import matplotlib

        kind = self._path.suffix.lower()[1:]
        with matplotlib.rc_context(_STYLE), atomic_write(self._path) as partial:
            stable = {"CreationDate": None} if kind == "pdf" else None
            dots = max(self._size[0] / _COLUMN, 300)  # so that no pixel is lost
            self._sheet(columns).figure.savefig(partial, format=kind, dpi=dots, metadata=stable)

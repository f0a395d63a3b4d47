"""A figure for a paper: one frame in columns, with insets, error maps and scores beneath."""

import re
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import torch

from volfluid.core.errors import InputError
from volfluid.core.ramp import ramp
from volfluid.formats.files import atomic_write
from volfluid.metrics.ranking import SCORES, best, number_text
from volfluid.pipeline.results import FigureColumn

_STYLE: Any = {"pdf.fonttype": 42, "text.parse_math": False, "font.size": 7}
_SHOWN = "liquid_flip", "flip", "psnr", "surface_distance", "chamfer", "sinkhorn"
_FRAMES = "#e8590c", "#1c7ed6", "#2f9e44", "#ae3ec9"  # of the insets
_COLUMN, _GAP, _LINE = 1.75, 0.04, 0.135  # inches
_Box = tuple[int, int, int, int]


def _box(text: str) -> _Box:
    if not (
        found := re.fullmatch(
            r"\s*(\d+)\s*,\s*(\d+)\s*,\s*0*([1-9]\d*)\s*,\s*0*([1-9]\d*)\s*", text
        )
    ):
        raise InputError(f"--zoom {text}: expected X,Y,W,H in pixels, as in 300,120,80,60")
    x, y, width, height = map(int, found.groups())
    return x, y, width, height


class _Sheet:
    """A matplotlib figure on which things are placed in inches from its top left corner."""

    def __init__(self, width: float, height: float) -> None:
        from matplotlib.figure import Figure

        self.figure, self._size = Figure((width, height)), np.array([width, height])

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


class Layout:
    """Writes the figure as PNG, or as PDF with its text as text."""

    def __init__(self, path: Path, zooms: list[str]) -> None:
        if path.suffix.lower() not in (".png", ".pdf"):
            raise InputError(f"{path}: a figure is saved as .png or .pdf; change the suffix")
        if len(zooms) > len(_FRAMES):
            raise InputError(f"--zoom: a figure has room for {len(_FRAMES)} insets; remove some")
        self._path, self._zooms, self._size = path, [_box(text) for text in zooms], (1, 1)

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
        return min(room / sum(w / h for _, _, w, h in self._zooms), _COLUMN) if self._zooms else 0.0

    def _pictures(
        self, sheet: _Sheet, column: FigureColumn, left: float, top: float, tall: float
    ) -> None:
        from matplotlib.patches import Rectangle

        whole = sheet.picture(column.picture, (left, top, _COLUMN, tall), self._size)
        at, high = left, self._inset_height()
        for (x, y, width, height), color in zip(self._zooms, _FRAMES, strict=False):
            whole.add_patch(
                Rectangle((x, y), width, height, fill=False, color=color, linewidth=0.8)
            )
            place = at, top + tall + _GAP, high * width / height, high
            inset = sheet.picture(column.picture, place, self._size, color)
            inset.set(xlim=(x, x + width), ylim=(y + height, y))
            at += place[2] + _GAP

    def _sheet(self, columns: list[FigureColumn]) -> _Sheet:
        rows = {str(index): column.scores or {} for index, column in enumerate(columns)}
        keys = [key for key in _SHOWN if any(row.get(key) is not None for row in rows.values())]
        labels = [textwrap.fill(column.label, 32, max_lines=3) for column in columns]
        tall, top = (
            _COLUMN * self._size[1] / self._size[0],
            _LINE * (1.5 + max(one.count("\n") for one in labels)),
        )
        maps = top + tall + _GAP + (self._inset_height() + _GAP) * bool(self._zooms)
        below = maps + tall + _GAP
        sheet = _Sheet(len(columns) * (_COLUMN + _GAP) + _GAP, below + _LINE * (len(keys) + 0.4))
        for index, column in enumerate(columns):
            left = _GAP + index * (_COLUMN + _GAP)
            middle, is_reference = left + _COLUMN / 2, column.errors is None
            sheet.text(middle, top / 2, labels[index], ha="center", size=8)
            self._pictures(sheet, column, left, top, tall)
            if not is_reference:
                sheet.picture(column.errors, (left, maps, _COLUMN, tall), self._size)
            for line, key in enumerate(keys):
                y, value = below + _LINE * (line + 0.6), rows[str(index)].get(key)
                if is_reference:
                    title = f"{SCORES[key].heading} {SCORES[key].arrow}"
                    sheet.text(left + _COLUMN - _GAP, y, title, ha="right")
                else:
                    weight = "bold" if str(index) in best(rows, key) and len(columns) > 2 else None
                    text = "-" if value is None else number_text(value)
                    sheet.text(middle, y, text, ha="center", weight=weight)
        scale = sheet.axes(_COLUMN - 0.1, maps + _GAP, 0.09, tall - 2 * _GAP)
        colors = ramp(torch.linspace(1, 0, 256)[:, None]).numpy()
        scale.imshow(colors, extent=(0, 1, 0, 1), aspect="auto")
        scale.set(xticks=[], yticks=[0, 0.25, 0.5, 0.75, 1], ylabel="FLIP error")
        scale.tick_params(length=2, pad=1, labelsize=6)
        return sheet

    def write(self, columns: list[FigureColumn]) -> None:
        import matplotlib

        kind = self._path.suffix.lower()[1:]
        with matplotlib.rc_context(_STYLE), atomic_write(self._path) as partial:
            stable = {"CreationDate": None} if kind == "pdf" else None
            dots = max(self._size[0] / _COLUMN, 300)  # so that no pixel is lost
            self._sheet(columns).figure.savefig(partial, format=kind, dpi=dots, metadata=stable)

"""The report's plots, as SVG images that are held in the page itself."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

_STYLE: Any = {
    "svg.hashsalt": "volfluid",  # or the ids within a plot differ from run to run
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 6),
}
Series = Mapping[str, Sequence[tuple[float, float | None]]]


def plot(series: Series, x_label: str, y_label: str, *, floor: float | None = None) -> str | None:
    """Return a data URI of the named lines or points, or None if they hold no value."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    known = {name: [(x, y) for x, y in points if y is not None] for name, points in series.items()}
    if not any(known.values()):
        return None
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure = Figure((4.4, 2.9))
        axes = figure.add_axes((0.17, 0.16, 0.8, 0.77), xlabel=x_label, ylabel=y_label)
        for index, (name, points) in enumerate(known.items()):
            if points:
                x, y = zip(*points, strict=True)
                axes.plot(x, y, "o-" if len(x) < 12 else "-", label=name, color=f"C{index}")
        if floor is not None:
            axes.axhline(floor, color="grey", linestyle=":", label="noise floor")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=x_label == "frame"))
        if any(known):  # by hand, since it leaves out labels that start with "_"
            lines = axes.get_lines()
            axes.legend(lines, [str(line.get_label()) for line in lines], frameon=False, fontsize=8)
        file = io.BytesIO()
        figure.savefig(
            file, format="svg", transparent=True, metadata={"Date": None, "Creator": None}
        )
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()

"""Fill in the report's template. Jinja escapes every value, so users' text stays text."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w
import torch

from volfluid.core.color.ramp import ramp
from volfluid.formats.files import write_text
from volfluid.formats.images import to_bytes
from volfluid.metrics.ranking import (
    SCORES,
    best_rows,
    competing_rows,
    main_score,
    number_text,
    verdict,
)
from volfluid.metrics.tables import columns, frames_text, heading, shown_name, tied_labels
from volfluid.pipeline.layout.paths import PROBES
from volfluid.pipeline.outputs.probe_table import read_probes
from volfluid.pipeline.results import ReportContent
from volfluid.report.plots import plot
from volfluid.scene.schema import probe_columns

_HEALTH = {
    "meshes": {"volume_ratio": "mesh volume over the particles'", "triangles": "triangles"},
    "solver": {
        "steps": "solver steps per frame",
        "iterations": "iterations per step",
        "density_error": "density error",
        "energy": "energy, J",
    },
}
_UNITS = {"pressure": "Pa", "height": "m", "velocity": "m/s"}

_Plots = dict[str, str | None]  # by their titles; None where there is nothing to show


def _axis(key: str) -> str:
    return f"{SCORES[key].heading} ({'more' if SCORES[key].is_gain else 'less'} is better)"


def _score_plots(metrics: dict[str, Any]) -> _Plots:
    """Return each method's quality against its time, and each score over the frames."""
    rows = {row["label"]: row for row in competing_rows(metrics).values()}
    floor = metrics["noise_floor"]
    plots = {}
    if "sources" not in metrics:
        main = main_score(rows)
        points = {
            label: [(row["ms_per_frame"], row[main])]
            for label, row in rows.items()
            if row["ms_per_frame"]
        }
        plots["quality against time"] = plot(points, "ms per frame", _axis(main), floor=floor)

    for key in columns(metrics, brief=True):
        lines = {
            label: [(frame["time"], frame.get(key)) for frame in row["frames"]]
            for label, row in rows.items()
        }
        own_floor = floor if key == "liquid_flip" else None
        plots[SCORES[key].title] = plot(lines, "time, s", _axis(key), floor=own_floor)
    return plots


def _health_plots(metrics: dict[str, Any]) -> _Plots:
    """Return how the meshes and the solver fared over the frames."""
    frames = {"meshes": metrics["meshes"]["frames"], "solver": metrics["solver"]}
    plots = {}
    for part, titles in _HEALTH.items():
        for key, title in titles.items():
            line = [(frame["frame"], frame[key]) for frame in frames[part]]
            plots[title] = plot({"": line}, "frame", title)
    return plots


def _probe_plots(content: ReportContent) -> _Plots:
    """Return a plot for each probe, and two for each named solid."""
    scene = content.scene
    names = probe_columns(scene)
    groups = {}  # the columns of each plot, by its title
    for probe in scene.probe:
        groups[f"{probe.name}: {probe.kind}, {_UNITS[probe.kind]}"] = names[probe.name]
    for solid in scene.solid:
        if solid.name:
            groups[f"{solid.name}: force, N"] = names[solid.name][:3]
            groups[f"{solid.name}: torque, N·m"] = names[solid.name][3:]

    table = read_probes(content.folder / PROBES)
    plots = {}
    for title, group in groups.items():
        if group[0] in table:
            lines = {name: list(zip(table["time"], table[name], strict=True)) for name in group}
            if len(group) == 1:  # which needs no legend
                lines = {"": lines[group[0]]}
            plots[title] = plot(lines, "time, s", title)
    return plots


def write_report(content: ReportContent, metrics: dict[str, Any], path: Path) -> None:
    """Write report.html, for a comparison and the contents of its metrics.json."""
    import jinja2

    ramp_colors = to_bytes(ramp(torch.linspace(0, 1, 5))).tolist()
    plots = {
        "scores": _score_plots(metrics),
        "health": _health_plots(metrics),
        "probes": _probe_plots(content) if content.has_probes else {},
    }
    text = files("volfluid.report").joinpath("template.html").read_text(encoding="utf-8")
    page = jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined).render(
        name=content.name,
        metrics=metrics,
        size=content.size,
        numbers=content.numbers,
        has_video=content.has_video,
        reference=shown_name(metrics, metrics["reference"]),
        verdict=verdict(metrics),
        scored=frames_text(metrics["frames"]),
        heading=heading(metrics),
        columns={key: SCORES[key] for key in columns(metrics)},
        best={key: best_rows(competing_rows(metrics), key) for key in columns(metrics)},
        ties={name: tied_labels(metrics, name) for name in metrics["methods"]},
        number_text=number_text,
        ramp=[f"rgb{tuple(color)}" for color in ramp_colors],
        plots=plots,
        command=content.command,
        settings=tomli_w.dumps(content.settings),
    )
    write_text(path, page)

"""Fill in the report's template. Jinja escapes every value, so users' text stays text."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w
import torch

from volfluid.core.ramp import ramp
from volfluid.formats.files import write_text
from volfluid.formats.images import to_bytes
from volfluid.metrics.ranking import SCORES, best, main_score, number_text, rivals, verdict
from volfluid.metrics.tables import columns, frames_text, heading, shown_name, tied_labels
from volfluid.pipeline.cache.kinds import COMPARISON
from volfluid.pipeline.outputs.probe_table import PROBES, read_probes
from volfluid.pipeline.run import Run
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


def _axis(key: str) -> str:
    return f"{SCORES[key].heading} ({'more' if SCORES[key].is_gain else 'less'} is better)"


def _plots(metrics: dict[str, Any]) -> dict[str, dict[str, str | None]]:
    rows, floor = {row["label"]: row for row in rivals(metrics).values()}, metrics["noise_floor"]
    main, scores = main_score(rows), {}
    if "sources" not in metrics:
        timed = {k: [(r["ms_per_frame"], r[main])] for k, r in rows.items() if r["ms_per_frame"]}
        scores["quality against time"] = plot(timed, "ms per frame", _axis(main), floor=floor)
    for key in columns(metrics, brief=True):
        lines = {k: [(at["time"], at.get(key)) for at in r["frames"]] for k, r in rows.items()}
        own_floor = floor if key == "liquid_flip" else None
        scores[SCORES[key].title] = plot(lines, "time, s", _axis(key), floor=own_floor)
    frames = {"meshes": metrics["meshes"]["frames"], "solver": metrics["solver"]}
    health = {
        title: plot({"": [(at["frame"], at[key]) for at in frames[part]]}, "frame", title)
        for part, titles in _HEALTH.items()
        for key, title in titles.items()
    }
    return {"scores": scores, "health": health}


def _probe_plots(run: Run) -> dict[str, str | None]:
    """Return a plot for each probe, and two for each named solid."""
    columns, scene = read_probes(run.source.folder / PROBES), run.source.scene
    names = probe_columns(scene)
    groups = {f"{p.name}: {p.kind}, {_UNITS[p.kind]}": names[p.name] for p in scene.probe}
    for name in filter(None, (solid.name for solid in scene.solid)):
        groups |= {f"{name}: force, N": names[name][:3], f"{name}: torque, N·m": names[name][3:]}

    def line(name: str) -> list[tuple[float, float]]:
        return list(zip(columns["time"], columns[name], strict=True))

    return {
        title: plot({name * (len(group) > 1): line(name) for name in group}, "time, s", title)
        for title, group in groups.items()
        if group[0] in columns
    }


def write_report(run: Run, metrics: dict[str, Any], path: Path) -> None:
    import jinja2

    text = files("volfluid.report").joinpath("template.html").read_text(encoding="utf-8")
    page = jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined).render(
        name=run.source.name,
        metrics=metrics,
        size=run.source.size,
        numbers=[ref.number for ref in run.refs],
        has_video=run.manifest.is_intact(COMPARISON) and not run.is_outdated(COMPARISON),
        reference=shown_name(metrics, metrics["reference"]),
        verdict=verdict(metrics),
        scored=frames_text(metrics["frames"]),
        heading=heading(metrics),
        columns={key: SCORES[key] for key in columns(metrics)},
        best={key: best(rivals(metrics), key) for key in columns(metrics)},
        ties={name: tied_labels(metrics, name) for name in metrics["methods"]},
        number_text=number_text,
        ramp=[f"rgb{tuple(color)}" for color in to_bytes(ramp(torch.linspace(0, 1, 5))).tolist()],
        plots=_plots(metrics) | {"probes": _probe_plots(run) if run.has_probes else {}},
        command=run.facts["command"],
        settings=tomli_w.dumps(run.facts["settings"]),
    )
    write_text(path, page)

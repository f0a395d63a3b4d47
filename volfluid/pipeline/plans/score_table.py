"""Gather the scores that the manifest has noted into the content of metrics.json."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from volfluid.metrics.ranking import tied_rows
from volfluid.metrics.temporal import flicker, flicker_starts
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.layout.paths import MESHES, error_map_file, frame_file, particles_file
from volfluid.pipeline.layout.records import SOLVER_VERSION_NOTE, FrameRef, Notes
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.pipeline.plans.pictures import median_milliseconds, read_pictures
from volfluid.pipeline.plans.scoring import ScoreOutputs
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.summaries import SummaryWriter

_FLICKER_WINDOW = 3  # consecutive frames, as `flicker` takes them


def mesh_scores(job: Job, manifest: Manifest, ref: FrameRef) -> Notes:
    """Return the scores of a frame's mesh, if one with the job's settings was ever made."""
    return manifest.notes_under(frame_file(MESHES, ref.number, "obj"), job.keys.of_mesh(ref))


def score_table(summaries: SummaryWriter, scoring: ScoreOutputs) -> dict[str, Any]:
    """Return the content of metrics.json, which `metrics.records.RunMetrics` describes."""
    manifest = summaries.manifest
    scored = [ref for ref in summaries.refs if ref.number in scoring.numbers]
    references = [manifest.notes(scoring.reference_file(ref.number)) for ref in scored]
    noise_floor = _mean([notes.get("noise") for notes in references])

    rows = {variant.name: _variant_row(summaries, variant, scored) for variant in scoring.variants}
    for name, tied_with in tied_rows(rows, noise_floor).items():
        rows[name]["tied_with"] = tied_with

    meshes = _by_frame(summaries.refs, lambda ref: mesh_scores(summaries.job, manifest, ref))
    table = {
        "reference": scoring.reference.name,
        "noise_floor": noise_floor,
        "size": list(scoring.size),
        "frames": [ref.number for ref in scored],
        "methods": rows,
        "meshes": {
            "watertight": all(row["watertight"] for row in meshes),
            "volume_ratio": _mean([row["volume_ratio"] for row in meshes]),
            "triangles": _mean([row["triangles"] for row in meshes]),
            "frames": meshes,
        },
        "solver": _by_frame(summaries.refs, lambda ref: _solver_health(manifest, ref)),
    }
    if scoring.first_source:
        table["sources"] = {row["label"]: row for row in rows.values()}
    return table


def _mean(values: list[float | None]) -> float | None:
    """Return the mean of the values that are known, or None if none is."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _by_frame(refs: list[FrameRef], notes_of: Callable[[FrameRef], Notes]) -> list[Notes]:
    """Return a row for each frame that has any notes."""
    rows = []
    for ref in refs:
        notes = notes_of(ref)
        if notes:
            rows.append({"frame": ref.number} | notes)
    return rows


def _solver_health(manifest: Manifest, ref: FrameRef) -> Notes:
    notes = manifest.notes(particles_file(ref.number))
    return {name: value for name, value in notes.items() if name != SOLVER_VERSION_NOTE}


def _flicker(summaries: SummaryWriter, variant: MethodVariant) -> float | None:
    refs = summaries.refs
    windows = (refs[start : start + _FLICKER_WINDOW] for start in flicker_starts(len(refs)))
    return flicker(list(read_pictures(summaries, variant, window)) for window in windows)


def _variant_row(
    summaries: SummaryWriter, variant: MethodVariant, scored: list[FrameRef]
) -> dict[str, Any]:
    """Return a variant's mean scores and timings, and its scores on each of the `scored` frames."""
    scores = [summaries.manifest.notes(error_map_file(variant.name, ref.number)) for ref in scored]
    names = scores[0] if scores else ()
    means = {name: _mean([of_frame[name] for of_frame in scores]) for name in names}
    frames = [
        {"frame": ref.number, "time": ref.time} | of_frame
        for ref, of_frame in zip(scored, scores, strict=True)
    ]
    return means | {
        "flicker": _flicker(summaries, variant),
        "ms_per_frame": median_milliseconds(summaries, variant),
        "ms_drawing": median_milliseconds(summaries, variant, "ms_drawing"),
        "label": variant.label,
        "frames": frames,
    }

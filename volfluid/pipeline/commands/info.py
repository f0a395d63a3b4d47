"""The `info` command: a source's first frame, and a run folder's solver and outdated files.

Its results are JSON objects, which docs/formats.md describes.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from volfluid.core.errors import InputError, log
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.formats.particles.sequences import notice_gaps
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.notices import other_settings
from volfluid.pipeline.cache.scene_file import stored_settings
from volfluid.pipeline.cache.updating import outdated_names
from volfluid.pipeline.importing.hints import import_hints
from volfluid.pipeline.importing.phases import PhaseFiles
from volfluid.pipeline.importing.reading import SequenceReader, first_statement
from volfluid.pipeline.importing.statements import with_stated_axes
from volfluid.pipeline.importing.survey import look_at_samples
from volfluid.pipeline.layout.paths import particles_file
from volfluid.pipeline.layout.records import Setup
from volfluid.pipeline.migrations.solver_versions import version_spans
from volfluid.pipeline.request import Request
from volfluid.pipeline.runs.opening import names_particle_files, open_job, run_folder_of
from volfluid.pipeline.sources.files import inspected_files, particle_files
from volfluid.pipeline.sources.source import InspectedFrame
from volfluid.scene.axes import Axes
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene

JsonObject = dict[str, Any]


def describe(request: Request) -> JsonObject:
    """Describe a source: the number of its frames, their times, and what the first one holds."""
    if names_particle_files(request.source):
        return _describe_files(request)

    source = open_job(request).source
    refs, frames, why_empty = source.inspect()
    description = _describe_frames(frames, len(refs), source.scene.fluid.spacing, why_empty)
    times = None if source.survey.lacks_times else [ref.time for ref in refs]
    return description | _axes_of(source.scene) | {"times": times}


def inventory(request: Request) -> JsonObject:
    """Return a run folder's solver and its files with other settings. Other sources have none."""
    folder = run_folder_of(request.source)
    if folder is None:
        return {}
    job = open_job(request)
    manifest = Manifest(folder)

    outdated = outdated_names(manifest, job.keys.frames_and_settings)
    present = [name for name in outdated if (folder / name).is_file()]
    setup = Setup(stored_settings(job.scene, folder), job.size, job.source.backend)
    found: JsonObject = {"other_settings": other_settings(manifest, present, setup)}

    solver = job.source.traits.solver
    if solver is not None:
        versions = {
            ref.number: manifest.solver_version_of(particles_file(ref.number))
            for ref in job.refs
            if manifest.record_of(particles_file(ref.number))
        }
        found["solver"] = {"name": solver, "versions": version_spans(versions)}
    return found


def _axes_of(scene: Scene) -> JsonObject:
    """Say which unit and upward axis the rest of a description is in."""
    return {"unit": scene.input.unit, "up": scene.input.up}


def _count_and_bounds(frame: InspectedFrame) -> JsonObject:
    if len(frame.particles) == 0:
        return {"count": 0, "min": None, "max": None}
    low, high = frame.particles.positions.aminmax(dim=0)
    return {"count": len(frame.particles), "min": low.tolist(), "max": high.tolist()}


def _attribute_names(frame: InspectedFrame) -> list[str]:
    if frame.attribute_names is not None:
        return frame.attribute_names
    standard = ["id"] if frame.particles.velocities is None else ["id", "velocity"]
    return [*standard, *frame.particles.attributes]


def _describe_frames(
    frames: Iterator[InspectedFrame],
    count: int,
    spacing: float | None,
    why_empty: str | None = None,
) -> JsonObject:
    """Describe the first of some frames. If it is empty, add the first that is not."""
    first = next(frames)
    description = {"frames": count, **_count_and_bounds(first), "spacing": spacing}
    description["attributes"] = _attribute_names(first)
    if len(first.particles):
        return description

    filled = next((frame for frame in frames if len(frame.particles)), None)
    if filled is None and why_empty is not None:
        return description | {"first_filled": None, "note": why_empty}

    shown = filled or first
    number = filled.number if filled else None
    first_filled = {"frame": number, **_count_and_bounds(shown)}
    first_filled["attributes"] = _attribute_names(shown)
    note = "no frame holds a particle"
    if filled:
        note = f"it starts empty, and frame {number} is the first with particles"
    return description | {"first_filled": first_filled, "note": note}


def _describe_files(request: Request) -> JsonObject:
    """Describe particle files from a few of them. Opening them as a source would hash them all."""
    label = str(request.source)
    scene = load_scene(request.scene, request.overrides)
    entries = particle_files(label, scene.input)
    notice_gaps([entry.number for entry in entries])
    stated = first_statement(entries, PhaseFiles(scene.input))
    reader = SequenceReader(with_stated_axes(scene, stated), stated)

    look = look_at_samples(entries, reader)
    frames = inspected_files(entries, reader, look.conventions)
    description = _describe_frames(frames, len(entries), look.spacing)
    for notice in _hints_from_ends(entries, reader, look.spacing) + look.notices:
        log.warning(f"{label}: " + notice)
    return description | _axes_of(reader.scene) | {"times": _stated_times(entries, reader)}


def _hints_from_ends(
    entries: list[SequenceEntry], reader: SequenceReader, spacing: float | None
) -> list[str]:
    """Return the notices that the first and the last frame give rise to."""
    settings = reader.scene.input
    cloud, first = reader.read(entries[0])
    with contextlib.suppress(InputError):  # a later command names an unreadable frame
        last = reader.read(entries[-1]).particles
        if spacing and len(first) and len(last):
            axes = Axes.of(settings)
            first_points = axes.points(first.positions)
            last_points = axes.points(last.positions)
            return import_hints(settings, cloud, first_points, last_points, axes.length(spacing))
    return [cloud.notice] if cloud.notice else []


def _stated_times(entries: list[SequenceEntry], reader: SequenceReader) -> list[float] | None:
    """Return the time of each frame, if the files give all of them."""
    times = []
    for entry in entries:
        time = entry.time
        if time is None:
            with contextlib.suppress(InputError):
                time = reader.read(entry).cloud.time
        if time is None:
            return None
        times.append(time)
    return times

"""What `info` says of a source: its first frame, as the source itself has it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from volfluid.core.errors import InputError, log
from volfluid.core.particles import Particles
from volfluid.formats.particles.conventions import Conventions
from volfluid.formats.particles.numbering import Entry
from volfluid.formats.particles.sequences import steps_from_first
from volfluid.formats.particles.statement import Statement
from volfluid.pipeline.cache.manifest import is_run_folder
from volfluid.pipeline.cache.store import frame_name, read_arrays, unpacked
from volfluid.pipeline.inputs.importing import (
    axis_notices,
    conventions_in,
    load,
    look_at,
    read_entry,
)
from volfluid.pipeline.inputs.phases import first_statement
from volfluid.pipeline.inputs.simulating import start
from volfluid.pipeline.inputs.sources import names_scene, open_source, particle_files
from volfluid.pipeline.inputs.statements import statement_in, with_stated_axes
from volfluid.pipeline.request import Request
from volfluid.scene.axes import Axes
from volfluid.scene.layers import layer_of, smoke_grid
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene

_CPU = torch.device("cpu")


def _facts(
    frames: int, first: Particles, spacing: float | None, names: list[str] | None = None
) -> dict[str, Any]:
    low, high = (
        (end.tolist() for end in first.positions.aminmax(dim=0)) if len(first) else (None, None)
    )
    own = ["id", *["velocity"] * (first.velocities is not None), *first.attributes]
    facts = {"frames": frames, "count": len(first), "min": low, "max": high, "spacing": spacing}
    return facts | {"attributes": own if names is None else names}


def _described(
    frames: Iterator[tuple[int, Particles, list[str] | None]], count: int, spacing: float | None
) -> dict[str, Any]:
    """Describe the first of some numbered frames. If it is empty, add the first that is not."""
    _, first, names = next(frames)
    facts = _facts(count, first, spacing, names)
    if len(first) == 0:
        number, later, names = next((row for row in frames if len(row[1])), (None, first, names))
        filled = _facts(count, later, spacing, names)
        facts["first_filled"] = {"frame": number} | {
            key: filled[key] for key in ("count", "min", "max", "attributes")
        }
        facts["note"] = "no frame holds a particle"
        if number is not None:
            facts["note"] = f"it starts empty, and frame {number} is the first with particles"
    return facts


def _axes_facts(scene: Scene) -> dict[str, Any]:
    """Say which unit and upward axis the other facts are in."""
    return {"unit": scene.input.unit, "up": scene.input.up}


def _starts_empty(scene: Scene) -> str:
    """Say where the content of a scene that has no particles at first comes from."""
    if scene.emitter:
        began = min(emitter.start for emitter in scene.emitter)
        return f"it starts empty, and its emitters add liquid from {began:g} s on"
    if (layer := layer_of(scene)).points is None:
        return f"{layer.name} lies on a grid of {' x '.join(map(str, smoke_grid(scene)[0]))} cells"
    return f"it starts empty, and the shape dissolves into {layer.name}"


def _read(
    entries: list[Entry], scene: Scene, stated: Statement | None, conventions: Conventions
) -> Iterator[tuple[int, Particles, list[str] | None]]:
    for entry in entries:
        cloud, particles = load(entry, scene, stated, conventions, None)
        yield entry.number, particles, list(cloud.attributes)


def _stated_times(entries: list[Entry], scene: Scene, stated: Statement) -> list[float] | None:
    """Return the time of each frame, if the files give all of them."""
    times = []
    for entry in entries:
        time = entry.time
        with contextlib.suppress(InputError):
            time = read_entry(entry, scene, stated)[0].time if time is None else time
        if time is None:
            return None
        times.append(time)
    return times


def _describe_files(request: Request) -> dict[str, Any]:
    source, scene = str(request.source), load_scene(request.scene, request.overrides)
    steps_from_first(entries := particle_files(source, scene))
    stated = first_statement(entries, scene)
    scene = with_stated_axes(scene, stated)
    spacing, conventions, notices = look_at(entries, scene, stated)
    facts = _described(_read(entries, scene, stated, conventions), len(entries), spacing)
    axes = Axes.of(scene.input)
    cloud, first = read_entry(entries[0], scene, stated)
    more = [cloud.notice] if cloud.notice else []
    with contextlib.suppress(InputError):  # a later command names an unreadable frame
        _, last = read_entry(entries[-1], scene, stated)
        ends = [axes.points(one.positions) for one in (first, last)]
        if spacing and all(map(len, ends)):
            more = axis_notices(scene, cloud, ends[0], ends[1], axes.length(spacing))
    for notice in more + notices:
        log.warning(f"{source}: {notice}")
    return facts | _axes_facts(scene) | {"times": _stated_times(entries, scene, stated)}


def describe(request: Request) -> dict[str, Any]:
    if not names_scene(request.source) and not is_run_folder(Path(str(request.source))):
        return _describe_files(request)
    source = open_source(request)
    scene, refs, spacing = source.scene, source.refs, source.scene.fluid.spacing
    files = {}
    if source.home is not None:
        named = ((ref.number, frame_name("particles", ref.number, "npz")) for ref in refs)
        files = {n: source.home / name for n, name in named if (source.home / name).is_file()}
    if files:
        to_files = Axes.of(scene.input).inverse.particles
        stored = ((n, unpacked(read_arrays(file), _CPU)) for n, file in files.items())
        facts = _described(
            ((n, to_files(one, None), None) for n, one in stored), len(files), spacing
        )
    elif not source.simulated:
        entries = [ref.entry for ref in refs]
        frames = _read(entries, scene, statement_in(source.survey), conventions_in(source.survey))
        facts = _described(frames, len(refs), spacing)
    else:
        fluid = start(scene, _CPU, source.backend).instant().fluid
        first = fluid if isinstance(fluid, Particles) else Particles([])
        facts = _described(iter([(0, first, None)]), len(refs), spacing)
    if source.simulated and facts.get("first_filled", {}).get("frame", 0) is None:
        facts |= {"first_filled": None, "note": _starts_empty(scene)}
    are_known = source.simulated or None not in source.survey.get("times", {}).values()
    times = [ref.time for ref in refs if ref.number in files or not files]
    return facts | _axes_facts(scene) | {"times": times if are_known else None}

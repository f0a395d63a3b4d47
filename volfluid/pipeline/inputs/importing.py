"""Particle files as frames in the world, and the first pass that surveys them."""

from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.particles import Particles
from volfluid.core.spacing import require_uncrowded
from volfluid.formats.files import cached_by_file
from volfluid.formats.particles.cloud import Cloud
from volfluid.formats.particles.reader import blaming, read_cloud
from volfluid.formats.particles.sequences import Entry
from volfluid.framing import extent_of
from volfluid.pipeline.request import Progress
from volfluid.scene.axes import Axes
from volfluid.scene.schema import Scene

_SPACING_SAMPLES = 5
_read = cached_by_file(1)(read_cloud)


def load(entry: Entry, scene: Scene, spacing: float | None = None) -> tuple[Cloud, Particles]:
    """Return the particles that `[input]` keeps, in the file's axes.

    With a `spacing` in the file's unit, particles that crowd in one place are refused.
    """
    cloud = _read(entry.path, entry.place)
    with blaming(entry.path if entry.place is None else f"{entry.path}, frame {entry.place}"):
        cloud = cloud.keep(scene.input.keep) if scene.input.keep else cloud
        particles = cloud.particles()
        if spacing:
            require_uncrowded(particles.positions, spacing)
    return cloud, particles


def spread_picks(count: int) -> list[int]:
    """Return the positions, among `count` frames, of those that the spacing is estimated from."""
    return [round(at) for at in np.linspace(0, count - 1, _SPACING_SAMPLES).tolist()]


def _sampled(entries: list[Entry], scene: Scene) -> Iterator[Particles]:
    """Yield a few frames of more than one particle, evenly spread if there are such."""
    picks, found, errors = spread_picks(len(entries)), 0, []
    for turn, index in enumerate(dict.fromkeys([*picks, *range(len(entries))])):
        if found and turn >= _SPACING_SAMPLES:
            return
        try:
            particles = load(entries[index], scene)[1]
        except InputError as error:
            errors.append(error)
            continue
        if len(particles) > 1:
            found += 1
            yield particles
    if len(errors) == len(entries):
        raise errors[0]


def sequence_spacing(entries: list[Entry], scene: Scene) -> float | None:
    """Return one spacing for all frames, in the files' unit."""
    estimates = [found for particles in _sampled(entries, scene) if (found := particles.spacing)]
    return float(f"{median(estimates):.4g}") if estimates else None


def _piling(heights: Tensor, spacing: float) -> float:
    """Return how much more of the liquid lies in its lowest layer than in its highest."""
    low, high = heights.aminmax()
    return int((heights < low + spacing).sum() - (heights > high - spacing).sum()) / len(heights)


def _notices(scene: Scene, cloud: Cloud, first: Tensor, last: Tensor, spacing: float) -> list[str]:
    """Say what looks wrong about the axes or the unit, from two frames in the world."""
    notices, files = [cloud.notice] if cloud.notice else [], scene.input
    flat = ((last.amax(0) - last.amin(0)) < 1e-3 * spacing).tolist()
    if sum(flat) == 1 and len(last) > 3:
        notices.append("the particles lie in a plane, and are drawn as a slab one spacing thick")
    fall = (first.median(0).values - last.median(0).values).tolist()
    falls = fall[2] > 2 * spacing + 3 * abs(fall[1])
    piles = _piling(last[:, 2], spacing) > 0.03 + 3 * abs(_piling(last[:, 1], spacing))
    from_dualsphysics = "Idp" in cloud.attributes
    can_tell = "up" not in files.model_fields_set and not flat[2] and len(last) > 50
    if can_tell and (falls or piles or flat[1] or from_dualsphysics):
        notices.append("z looks like the upward axis; if it is, add --up z")
    if cloud.unit in ("m", "cm", "mm") and cloud.unit != files.unit:
        notices.append(
            f"the header gives lengths in {cloud.unit}; add --set input.unit={cloud.unit}"
        )
    elif spacing > 1.5 and "unit" not in files.model_fields_set:
        notices.append(
            f"particles lie {spacing:.3g} m apart; for millimetres add --set input.unit=mm"
        )
    return notices


def survey(source: str, entries: list[Entry], scene: Scene, progress: Progress) -> dict[str, Any]:
    """Read every file once. Return the extent, and each file's time or its fault."""
    given = scene.fluid.spacing or sequence_spacing(entries, scene)
    axes, times, faults = Axes.of(scene.input), {}, {}
    ends: list[tuple[Cloud, Tensor]] = []

    def frames() -> Iterator[Tensor]:
        for index, entry in enumerate(entries):
            try:
                cloud, particles = load(entry, scene, given)
            except InputError as error:
                faults[str(entry.number)] = str(error)
            else:
                times[str(entry.number)] = cloud.time if entry.time is None else entry.time
                points = axes.points(particles.positions)
                if len(points):
                    ends[1:] = [(cloud, points[:: 1 + len(points) // 100_000])]
                yield points
            progress("reading", index + 1, len(entries))

    extent = extent_of(frames(), axes.length(given or 0.02))
    if not times:
        raise InputError(next(iter(faults.values())))
    if ends and given is None:
        raise InputError(
            f"{source}: the spacing cannot be estimated, since no two particles lie apart; give "
            "it with --set fluid.spacing=LENGTH"
        )
    notices = _notices(scene, ends[0][0], ends[0][1], ends[-1][1], extent.spacing) if ends else []
    if not ends:
        notices.append("no frame holds a particle" + ", after input.keep" * bool(scene.input.keep))
    for notice in notices:
        log.warning(f"{source}: {notice}")
    return {"extent": list(extent), "times": times, "faults": faults}

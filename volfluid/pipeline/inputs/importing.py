"""Particle files as frames in the world, and the first pass that surveys them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from volfluid.core.crowding import require_uncrowded
from volfluid.core.errors import InputError, log
from volfluid.core.particles import Particles
from volfluid.core.ranges import Ranges, widen
from volfluid.formats.labels import first_named
from volfluid.formats.particles.cloud import Cloud
from volfluid.formats.particles.conventions import Conventions, FirstLook, conformed, first_look
from volfluid.formats.particles.numbering import Entry
from volfluid.formats.particles.reader import blaming, frame_label
from volfluid.formats.particles.statement import Statement
from volfluid.framing import surveyed_extent
from volfluid.pipeline.inputs.phases import read_phases
from volfluid.pipeline.request import Progress
from volfluid.scene.axes import Axes
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene

_SPACING_SAMPLES = 5
_KINDS = "particletype", "tag"  # by which JAX-SPH and learned simulators mark their walls


def read_entry(entry: Entry, scene: Scene, stated: Statement | None) -> tuple[Cloud, Particles]:
    """Return the particles that `[input]` keeps, in the axes that the first frame `stated`."""
    cloud = read_phases(entry, scene, stated)
    with blaming(frame_label(entry.path, entry.place)):
        return cloud, cloud.particles()


def load(
    entry: Entry,
    scene: Scene,
    stated: Statement | None,
    conventions: Conventions,
    spacing: float | None,
) -> tuple[Cloud, Particles]:
    """As `read_entry`, by a sequence's `conventions` and its `spacing` in the file's unit."""
    cloud, particles = read_entry(entry, scene, stated)
    with blaming(frame_label(entry.path, entry.place)):
        particles = conformed(particles, conventions, spacing)
        if spacing:
            require_uncrowded(particles.positions, spacing)
    return cloud, particles


def conventions_in(surveyed: dict[str, Any]) -> Conventions:
    return Conventions(*surveyed.get("conventions", ()))


def spread_picks(count: int) -> list[int]:
    """Return the positions, among `count` frames, of those that the spacing is estimated from."""
    return [round(at) for at in np.linspace(0, count - 1, _SPACING_SAMPLES).tolist()]


def _sampled(entries: list[Entry], scene: Scene, stated: Statement | None) -> Iterator[Particles]:
    """Yield a few frames of more than one particle, evenly spread if there are such."""
    picks, found, errors = spread_picks(len(entries)), 0, []
    for turn, index in enumerate(dict.fromkeys([*picks, *range(len(entries))])):
        if found and turn >= _SPACING_SAMPLES:
            return
        try:
            particles = read_entry(entries[index], scene, stated)[1]
        except InputError as error:
            errors.append(error)
            continue
        if len(particles) > 1:
            found += 1
            yield particles
    if len(errors) == len(entries):
        raise errors[0]


def look_at(entries: list[Entry], scene: Scene, stated: Statement | None) -> FirstLook:
    """Return one spacing for all frames, in the files' unit, and their conventions."""
    look = first_look(_sampled(entries, scene, stated), needs_spacing=not scene.fluid.spacing)
    return look._replace(spacing=scene.fluid.spacing or look.spacing)


def _piling(heights: Tensor, spacing: float) -> float:
    """Return how much more of the liquid lies in its lowest layer than in its highest."""
    low, high = heights.aminmax()
    return int((heights < low + spacing).sum() - (heights > high - spacing).sum()) / len(heights)


def axis_notices(
    scene: Scene, cloud: Cloud, first: Tensor, last: Tensor, spacing: float
) -> list[str]:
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
    kinds = first_named(cloud.attributes, _KINDS)
    if (
        kinds
        and not (files.keep or files.phase)
        and len(found := np.unique(cloud.attributes[kinds])) > 1
    ):
        notices.append(
            f"its '{kinds}' has the values {', '.join(f'{one:g}' for one in found[:8])}; if some "
            f"mark walls, keep only the liquid's with --set input.keep.{kinds}=VALUE"
        )
    if can_tell and (falls or piles or flat[1] or from_dualsphysics):
        notices.append("z looks like the upward axis; if it is, add --up z")
    if spacing > 1.5 and "unit" not in files.model_fields_set:
        notices.append(
            f"the files state no unit, and particles lie {spacing:.3g} m apart; for millimetres "
            "add --set input.unit=mm"
        )
    return notices


def is_shuffled(before: Particles, after: Particles) -> bool:
    """Tell whether particles that are only numbered by their order have changed that order.

    They then seem to move about as far as lies between any two, besides their common drift.
    """
    count = min(len(before), len(after))
    if count < 2 or not torch.equal(after.ids, torch.arange(len(after))):
        return False
    a, b = (one.positions[: count : 1 + count // 2000].double() for one in (before, after))
    moves, apart = (one - one.median(0).values for one in (b - a, b))
    return len(after) < len(before) or bool(
        moves.norm(dim=1).quantile(0.9) > apart.norm(dim=1).median() / 2
    )


def survey(
    source: str, entries: list[Entry], scene: Scene, stated: Statement | None, progress: Progress
) -> dict[str, Any]:
    """Read every file once. Return the extent, and each file's time or its fault."""
    given, conventions, said = look_at(entries, scene, stated)
    axes, times, faults = Axes.of(scene.input), {}, {}
    ends: list[tuple[Cloud, Tensor]] = []
    ranges: Ranges = {}
    shuffles: list[bool] = []

    def frames() -> Iterator[Tensor]:
        before = None
        for index, entry in enumerate(entries):
            try:
                cloud, particles = load(entry, scene, stated, conventions, given)
            except InputError as error:
                faults[str(entry.number)] = str(error)
            else:
                times[str(entry.number)] = cloud.time if entry.time is None else entry.time
                points = axes.points(particles.positions)
                widen(ranges, particles)
                shuffles.append(before is not None and is_shuffled(before, particles))
                before = particles
                if len(points):
                    ends[1:] = [(cloud, points[:: 1 + len(points) // 100_000])]
                yield points
            progress("reading", index + 1, len(entries))

    extent = surveyed_extent(frames(), axes.length(given or 0.02))
    if not times:
        raise InputError(next(iter(faults.values())))
    if ends and given is None:
        raise InputError(
            f"{source}: the spacing cannot be estimated, since no two particles lie apart; give "
            "it with --set fluid.spacing=LENGTH"
        )
    notices = (
        axis_notices(scene, ends[0][0], ends[0][1], ends[-1][1], extent.spacing) if ends else []
    )
    if not ends:
        notices.append("no frame holds a particle" + ", after input.keep" * bool(scene.input.keep))
    for notice in said + notices:
        log.warning(f"{source}: {notice}")
    found = {"extent": list(extent), "times": times, "faults": faults, "conventions": conventions}
    return found | {"ranges": ranges, "shuffled": any(shuffles)}


def with_equal_droplets(scene: Scene) -> Scene:
    """Return the scene for particles that are shuffled, whose droplets' sizes would flicker."""
    is_set = "droplets" in scene.surface.model_fields_set
    return scene if is_set else load_scene(scene, {"surface.droplets": 0.0})

"""The first pass over particle files, which finds what holds for all of their frames."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.options import setting, with_flags
from volfluid.core.particles import Particles
from volfluid.core.statistics.ranges import Ranges, widen_ranges
from volfluid.formats.particles.conventions import FrameSurvey, survey_frames
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.pipeline.importing.hints import import_hints
from volfluid.pipeline.importing.reading import SequenceReader
from volfluid.pipeline.layout.records import Survey
from volfluid.pipeline.request import Progress
from volfluid.resolving.framing import FALLBACK_SPACING, surveyed_extent
from volfluid.scene.axes import Axes
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene

# These sizes of samples trade a steadier estimate against time.
_SAMPLED_FRAMES = 5
_POINTS_FOR_HINTS = 100_000
_POINTS_FOR_SHUFFLING = 2000


def sampled_positions(count: int) -> list[int]:
    """Return a few evenly spread positions among `count` frames, in order and each once."""
    spread = np.linspace(0, count - 1, _SAMPLED_FRAMES).tolist()
    return sorted({round(position) for position in spread})


def _sampled_frames(entries: list[SequenceEntry], reader: SequenceReader) -> Iterator[Particles]:
    """Yield a few frames of more than one particle, evenly spread if there are such."""
    positions = dict.fromkeys([*sampled_positions(len(entries)), *range(len(entries))])
    has_found = False
    errors = []
    for attempt, position in enumerate(positions):
        if has_found and attempt >= _SAMPLED_FRAMES:
            return
        try:
            particles = reader.read(entries[position]).particles
        except InputError as error:
            errors.append(error)
            continue
        if len(particles) > 1:
            has_found = True
            yield particles
    if len(errors) == len(entries):
        raise errors[0]


def look_at_samples(entries: list[SequenceEntry], reader: SequenceReader) -> FrameSurvey:
    """Return one spacing for all frames, in the files' unit, and their conventions."""
    given = reader.scene.fluid.spacing
    look = survey_frames(_sampled_frames(entries, reader), needs_spacing=not given)
    return look._replace(spacing=given or look.spacing)


def is_shuffled(before: Particles, after: Particles) -> bool:
    """Tell whether particles that are only numbered by their order have changed that order.

    They then seem to move about as far as lies between any two, besides their common drift.
    """
    count = min(len(before), len(after))
    if count < 2 or not torch.equal(after.ids, torch.arange(len(after))):
        return False
    if len(after) < len(before):  # those behind a removed particle have moved up
        return True

    sample = slice(0, count, 1 + count // _POINTS_FOR_SHUFFLING)
    start = before.positions[sample].double()
    end = after.positions[sample].double()
    moves = _distances_from_median(end - start)
    spread = _distances_from_median(end)
    return bool(moves.quantile(0.9) > spread.median() / 2)


def _distances_from_median(vectors: Tensor) -> Tensor:
    distances: Tensor = (vectors - vectors.median(0).values).norm(dim=1)
    return distances


def with_equal_droplets(scene: Scene) -> Scene:
    """Return the scene for particles that are shuffled, whose droplets' sizes would flicker."""
    if "droplets" in scene.surface.model_fields_set:
        return scene
    return load_scene(scene, {"surface.droplets": 0.0})


class _SurveyPass:
    """Reads each frame once, and gathers all that a `Survey` holds besides the extent."""

    def __init__(self, reader: SequenceReader, look: FrameSurvey) -> None:
        self._reader = reader
        self._look = look
        self._axes = Axes.of(reader.scene.input)
        self._previous: Particles | None = None

        self.times: dict[int, float | None] = {}
        self.faults: dict[int, str] = {}
        self.ranges: Ranges = {}
        self.shuffled = False
        # Of the first and the last frame that hold particles. The points are in the world.
        self.first: tuple[PointCloud, Tensor] | None = None
        self.last_points = torch.zeros((0, 3))

    def positions(self, entries: list[SequenceEntry], progress: Progress) -> Iterator[Tensor]:
        """Yield the (N, 3) positions in the world of each frame that can be read."""
        for done, entry in enumerate(entries, start=1):
            try:
                frame = self._reader.read_conformed(
                    entry, self._look.conventions, self._look.spacing
                )
            except InputError as error:
                self.faults[entry.number] = with_flags(error.message)  # it is stored as plain text
            else:
                yield self._add(entry, frame.cloud, frame.particles)
            progress("reading", done, len(entries))

    def _add(self, entry: SequenceEntry, cloud: PointCloud, particles: Particles) -> Tensor:
        """Take note of one frame, and return its positions in the world."""
        self.times[entry.number] = cloud.time if entry.time is None else entry.time
        widen_ranges(self.ranges, particles)
        if self._previous is not None and is_shuffled(self._previous, particles):
            self.shuffled = True
        self._previous = particles

        points = self._axes.points(particles.positions)
        if len(points):
            self.last_points = points[:: 1 + len(points) // _POINTS_FOR_HINTS]
            if self.first is None:
                self.first = cloud, self.last_points
        return points


def survey_files(
    label: str, entries: list[SequenceEntry], reader: SequenceReader, progress: Progress
) -> Survey:
    """Read every file once, and give any notices about them under the source's `label`."""
    settings = reader.scene.input
    look = look_at_samples(entries, reader)
    found = _SurveyPass(reader, look)
    spacing = Axes.of(settings).length(look.spacing or FALLBACK_SPACING)
    extent = surveyed_extent(found.positions(entries, progress), spacing)
    if not found.times:
        raise InputError(next(iter(found.faults.values())))

    if found.first is None:
        hints = ["no frame holds a particle" + (", after input.keep" if settings.keep else "")]
    elif look.spacing is None:
        raise InputError(
            f"{label}: the spacing cannot be estimated, since no two particles lie apart; give "
            "it with " + setting("fluid.spacing", "LENGTH")
        )
    else:
        first_cloud, first_points = found.first
        hints = import_hints(settings, first_cloud, first_points, found.last_points, extent.spacing)
    for notice in look.notices + hints:
        log.warning(f"{label}: " + notice)

    return Survey().updated(
        extent=extent,
        times=found.times,
        faults=found.faults,
        conventions=look.conventions,
        ranges=found.ranges,
        shuffled=found.shuffled,
    )

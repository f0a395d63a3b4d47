"""Read one frame of particle files, as `[input]` asks for it. It stays in the files' axes."""

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.statistics.crowding import require_uncrowded
from volfluid.formats.checks import errors_naming
from volfluid.formats.particles.conventions import Conventions, apply_conventions
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.reader import frame_label, read_cloud
from volfluid.formats.particles.stated_units import StatedUnits
from volfluid.pipeline.importing.phases import PhaseFiles
from volfluid.pipeline.importing.selection import phase_shares
from volfluid.pipeline.importing.statements import in_run_axes
from volfluid.scene.schema import Scene


class FileFrame(NamedTuple):
    """One frame of particle files."""

    cloud: PointCloud  # with the files' own columns, their time and any notice
    particles: Particles


def first_statement(entries: list[SequenceEntry], phase_files: PhaseFiles) -> StatedUnits:
    """Return what the first frame that can be read states of its units and its upward axis."""
    for entry in entries:
        with contextlib.suppress(InputError):  # which importing that frame will report
            files = phase_files.of_frame(entry)
            clouds = (read_cloud(file.path, file.place, phase_files.selection) for file in files)
            return functools.reduce(StatedUnits.filled_from, (cloud.stated for cloud in clouds))
    return StatedUnits()


@dataclass(frozen=True)
class SequenceReader:
    """Reads the frames of one sequence of particle files."""

    scene: Scene
    stated: StatedUnits | None  # by the first frame. With None, numbers are taken as they are

    @functools.cached_property
    def _phase_files(self) -> PhaseFiles:
        return PhaseFiles(self.scene.input)

    def read(self, entry: SequenceEntry) -> FileFrame:
        """Return the particles of all of a frame's files that `[input]` keeps."""
        own_files = self._phase_files.of_each_phase(entry)
        parts = [self._read_file(file, own_files) for file in self._phase_files.of_frame(entry)]
        cloud = parts[0] if len(parts) == 1 else PointCloud.merged(PointCloud.numbered_apart(parts))
        with errors_naming(frame_label(entry.path, entry.place)):
            return FileFrame(cloud, cloud.particles())

    def read_conformed(
        self, entry: SequenceEntry, conventions: Conventions, spacing: float | None
    ) -> FileFrame:
        """As `read`, by the sequence's `conventions` and its `spacing` in the files' unit."""
        cloud, particles = self.read(entry)
        with errors_naming(frame_label(entry.path, entry.place)):
            particles = apply_conventions(particles, conventions, spacing)
            if spacing:
                require_uncrowded(particles.positions, spacing)
        return FileFrame(cloud, particles)

    def _read_file(self, file: SequenceEntry, own_files: list[SequenceEntry | None]) -> PointCloud:
        """Read one of a frame's files. `own_files` has each phase's file for that frame."""
        settings = self.scene.input
        cloud = read_cloud(file.path, file.place, self._phase_files.selection)
        cloud = in_run_axes(cloud, self.stated, settings)
        with errors_naming(frame_label(file.path, file.place)):
            if settings.keep:
                cloud = cloud.keep(settings.keep)
            is_eligible = [own is None or own.path.samefile(file.path) for own in own_files]
            shares = phase_shares(cloud, self.scene, is_eligible)
        return replace(cloud, attributes=cloud.attributes | shares)

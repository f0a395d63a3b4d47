"""Read one frame of particle files, as `[input]` asks for it. It stays in the files' axes."""

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.statistics.crowding import require_uncrowded
from volfluid.formats.checks import errors_naming
from volfluid.formats.particles.conventions import Conventions, apply_conventions
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.formats.particles.point_cloud import Arrays, PointCloud
from volfluid.formats.particles.reader import frame_label, read_cloud
from volfluid.formats.particles.stated_units import StatedUnits
from volfluid.pipeline.importing.phases import PhaseFiles
from volfluid.pipeline.importing.statements import in_run_axes
from volfluid.scene.mixing import source_shares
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
            shares = self._phase_shares(cloud, file, own_files)
        return replace(cloud, attributes=cloud.attributes | shares)

    def _phase_shares(
        self, cloud: PointCloud, file: SequenceEntry, own_files: list[SequenceEntry | None]
    ) -> Arrays:
        """Return an attribute for each phase with a material: 1 for its particles, and else 0.

        A particle belongs to the first phase that matches it.
        """
        unclaimed = np.ones(len(cloud.positions), bool)
        shares = Arrays()
        phases = zip(self.scene.input.phase, own_files, source_shares(self.scene), strict=False)
        for phase, own_file, share_name in phases:
            members = np.zeros_like(unclaimed)
            if own_file is None or own_file.path.samefile(file.path):
                members = unclaimed & cloud.matching(phase.keep, "input.phase.keep")
            unclaimed &= ~members
            if share_name:
                shares[share_name] = members.astype(np.float32)
        return shares

"""Read any source's frames by position, for a program or for the viewer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from volfluid.core.errors import InputError
from volfluid.core.statistics.ranges import Ranges
from volfluid.frame import Frame
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.layout.paths import particles_file, whitewater_file
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.request import Request
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.opening import open_job
from volfluid.pipeline.runs.producer import FrameProducer


class ReaderHandover(NamedTuple):
    """What a reader in another process needs. It can be pickled."""

    job: Job
    ranges: Ranges
    folders: list[Path]  # in which earlier readers have stored frames


class FrameReader:
    """Gives the frames of a request's source. Those that must be stored first go to its output.

    Attributes:
        job: the opened request.
    """

    def __init__(self, request: Request) -> None:
        job = open_job(request, draws=True)
        job.source.start()
        self._set_up(job, job.source.ranges(), ())

    def _set_up(self, job: Job, ranges: Ranges, earlier_folders: Sequence[Path]) -> None:
        self.job = job
        self._ranges = ranges
        self._manifest = Manifest(job.folder)
        self._outputs = [*map(Manifest, earlier_folders), self._manifest]
        self._producer = FrameProducer(job, self._manifest, Clock())

    def handover(self) -> ReaderHandover:
        folders = [manifest.folder for manifest in self._outputs]
        job = replace(self.job, request=Request(self.job.name))  # an overlay may not be picklable
        return ReaderHandover(job, self._ranges, folders)

    @classmethod
    def taking_over(cls, handover: ReaderHandover, output: Path) -> Self:
        """Return a reader that takes the frames of an earlier one, and stores its own elsewhere."""
        reader = cls.__new__(cls)
        reader._set_up(replace(handover.job, folder=output), handover.ranges, handover.folders)
        return reader

    @property
    def reads_directly(self) -> bool:
        """Whether any frame can be read at once, with no simulating and no storing."""
        return self.job.source.traits.reads_directly

    @property
    def pending_work(self) -> str:
        """What must be done to have a frame that cannot be read directly, in words."""
        return "simulating" if self.job.source.traits.is_sequential else "adding whitewater"

    def is_stored(self, position: int) -> bool:
        """Tell whether a run folder held a frame when it was last read."""
        return self._folder_with(self.job.refs[position]) is not None

    def is_written(self, folder: Path, position: int) -> bool:
        """Tell whether another process has finished writing a frame to `folder`."""
        last_file = whitewater_file if self.job.scene.whitewater.enabled else particles_file
        return (folder / last_file(self.job.refs[position].number)).is_file()

    def read(self, position: int) -> Frame:
        """Return a frame: from a run folder, or straight from the source, or after storing it."""
        ref = self.job.refs[position]
        folder = self._folder_with(ref)
        if folder is not None:
            return self.read_from(folder, position)
        if self.reads_directly:
            return self._with_ranges(self.job.source.read(ref))

        with self._manifest.writing():
            if not list(self._producer.store([ref])):
                raise InputError(self._producer.faults[-1])
        return self.read_from(self.job.folder, position)

    def read_from(self, folder: Path, position: int) -> Frame:
        """Return a frame that is known to be in a run folder."""
        source = self.job.source
        frame = source.stored_frames(folder).read(self.job.refs[position].number, source.device)
        return self._with_ranges(frame)

    def _with_ranges(self, frame: Frame) -> Frame:
        frame.ranges = self._ranges
        return frame

    def _folder_with(self, ref: FrameRef) -> Path | None:
        """Return a run folder that holds a frame, and its whitewater if it has any."""
        for manifest in (*self.job.source.own_manifests, *self._outputs):
            if not manifest.has(particles_file(ref.number), ref.cache_keys):
                continue
            if not self.job.scene.whitewater.enabled:
                return manifest.folder
            if manifest.has(whitewater_file(ref.number), self.job.keys.with_whitewater(ref)):
                return manifest.folder
        return None

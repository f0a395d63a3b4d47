"""Get a source's frames, and their whitewater, into a run folder."""

from collections.abc import Iterator, Mapping, Sequence

from volfluid.core.errors import log
from volfluid.core.limits import explaining_gpu_memory
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.keys.names import CacheKeys
from volfluid.pipeline.keys.stages import solver_version
from volfluid.pipeline.layout.frames import write_whitewater
from volfluid.pipeline.layout.paths import particles_file, whitewater_file
from volfluid.pipeline.layout.records import SOLVER_VERSION_NOTE, FrameRef
from volfluid.pipeline.migrations.solver_versions import notice_joined_versions, version_spans
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.simulating import EarlierWhitewater, whitewater_after
from volfluid.pipeline.sources.source import OnFrameStep, StoreTarget, UnreadableFrameError

_WHITEWATER_SOLVER = "whitewater"


def _no_step_progress(number: int, share: float, step: int, steps: int) -> None:
    """Show nothing."""


class FrameProducer:
    """Stores the frames that a run folder lacks. Its manifest must be held for `writing`.

    Attributes:
        faults: why each frame that it has skipped could not be read.
    """

    def __init__(self, job: Job, manifest: Manifest, clock: Clock) -> None:
        self._job = job
        self._source = job.source
        self._manifest = manifest
        self._clock = clock
        self._has_whitewater = job.scene.whitewater.enabled
        self._noticed_solvers: set[str] = set()  # whose change of version the user has been told of
        self.faults: list[str] = []

    def needed(self, chosen: Sequence[FrameRef]) -> Sequence[FrameRef]:
        """Return the frames that must be stored in order to have the `chosen` ones."""
        if self._source.traits.is_sequential or self._has_whitewater:
            return [ref for ref in self._source.refs if ref.number <= chosen[-1].number]
        return chosen

    def file_names(self, chosen: Sequence[FrameRef]) -> Iterator[str]:
        """Yield the name of each file that storing the `chosen` frames may write."""
        for ref in self.needed(chosen):
            yield particles_file(ref.number)
            if self._has_whitewater:
                yield whitewater_file(ref.number)
        yield from self._source.state_files

    def store(
        self, chosen: Sequence[FrameRef], on_step: OnFrameStep = _no_step_progress
    ) -> Iterator[FrameRef]:
        """Store the `chosen` frames and all that they need, and yield each once it is there."""
        needed = self.needed(chosen)
        self._notice_solver_versions(needed)

        wanted = {ref.number for ref in chosen}
        target = StoreTarget(self._manifest, self._clock, on_step, needed[-1].number)
        previous = None
        for ref in needed:
            if not self._store_particles(ref, target):
                continue
            if self._has_whitewater:
                self._store_whitewater(previous, ref)
            if ref.number in wanted:
                yield ref
            previous = ref

    def _store_particles(self, ref: FrameRef, target: StoreTarget) -> bool:
        """Store a frame unless it is there. Return false if it cannot be read, and is skipped."""
        if self._manifest.has(particles_file(ref.number), ref.cache_keys):
            return True
        try:
            self._source.store(ref, target)
        except UnreadableFrameError as error:
            if len(self._source.refs) == 1:
                raise
            log.error(f"frame {ref.number} is skipped: " + error.message)
            self.faults.append(error.message)
            return False
        return True

    @explaining_gpu_memory("lower whitewater.limit")
    def _store_whitewater(self, previous: FrameRef | None, ref: FrameRef) -> None:
        """Carry the whitewater on from the `previous` frame to this one, unless it is there."""
        name = whitewater_file(ref.number)
        cache_keys = self._job.keys.with_whitewater(ref)
        if self._manifest.has(name, cache_keys):
            return

        source = self._source
        stored = source.stored_frames(self._manifest.folder)
        with self._clock.stage("whitewater"):
            before = None
            if previous is not None:
                particles = stored.read_whitewater(previous.number, source.device)
                before = EarlierWhitewater(particles, previous.time)
            frame = stored.read_without_whitewater(ref.number, source.device)
            whitewater = whitewater_after(before, frame)

            self._manifest.claim(name)
            sha256 = write_whitewater(
                self._manifest.folder / name, whitewater, ref.time, source.extent.spacing
            )
            notes = {SOLVER_VERSION_NOTE: solver_version(_WHITEWATER_SOLVER)}
            self._manifest.record(name, cache_keys, notes, sha256=sha256)

    def _notice_solver_versions(self, refs: Sequence[FrameRef]) -> None:
        """Say so if these frames, once they are stored, come from two versions of a solver."""
        solver = self._source.traits.solver
        if solver is not None:
            files = {ref.number: (particles_file(ref.number), ref.cache_keys) for ref in refs}
            self._notice_versions(solver, files, [self._manifest, *self._source.own_manifests])
        if self._has_whitewater:  # which is never copied from another folder
            keys_of = self._job.keys.with_whitewater
            files = {ref.number: (whitewater_file(ref.number), keys_of(ref)) for ref in refs}
            self._notice_versions(_WHITEWATER_SOLVER, files, [self._manifest])

    def _notice_versions(
        self, solver: str, files: Mapping[int, tuple[str, CacheKeys]], manifests: list[Manifest]
    ) -> None:
        """Judge by each frame's file and cache keys. One that no manifest has is yet to be made."""
        if solver in self._noticed_solvers:
            return
        versions = {}
        for number, (name, cache_keys) in files.items():
            holder = next((one for one in manifests if one.has(name, cache_keys)), None)
            versions[number] = holder.solver_version_of(name) if holder else solver_version(solver)

        spans = version_spans(versions)
        if len(spans) > 1:
            self._noticed_solvers.add(solver)
            notice_joined_versions(self._job.home or self._job.folder, solver, spans)

"""Carry out a plan in a run folder: make only what is missing, and never mix two settings."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from volfluid.core.errors import InputError, log
from volfluid.core.options import option
from volfluid.core.particles import Particles
from volfluid.pipeline.cache.assets import is_output, store_asset, store_files
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.notices import notice_moves
from volfluid.pipeline.cache.scene_file import store_scene
from volfluid.pipeline.cache.updating import (
    ReplacedKinds,
    is_outdated,
    make_way,
    replaced_kinds,
    take_back_fitting,
)
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.execution.executors import Executor, executor
from volfluid.pipeline.execution.tasks import Task
from volfluid.pipeline.keys.names import PROBES_KEY, CacheKeys, merged
from volfluid.pipeline.layout import paths
from volfluid.pipeline.layout.records import FrameRef, RunRecord, SceneData, Setup
from volfluid.pipeline.request import Progress
from volfluid.pipeline.results import Outcome
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.plan import Plan
from volfluid.pipeline.runs.producer import FrameProducer
from volfluid.pipeline.runs.summaries import SummaryWriter
from volfluid.renderers.renderer import Renderer
from volfluid.scene.loader import load_scene, scene_data
from volfluid.scene.tables.fields import files_of
from volfluid.solids.shapes import geometry_of
from volfluid.solvers.whitewater.step import require_velocities

_ALMOST_WHOLE = 0.999  # of a frame: the bar must not count one as done before its files are


class Run:
    """One command's work in a run folder. It owns the manifest, the clock and the producer.

    Making one checks the job, so that a faulty one is refused before any result moves. The work
    is done in `making`.

    Attributes:
        job: as it was given, but with copies of any of the scene's files that the run may replace.
        renderer: keeps the sky and the solids' meshes, from the checks to the last frame.
        probes: how probes.csv is made, or None if the run has none.
    """

    def __init__(self, job: Job) -> None:
        request = job.request
        if request.workers is not None and (request.workers < 1 or request.scheduler):
            raise InputError(
                "expected "
                + option("workers")
                + " of 1 or more, or else "
                + option("scheduler")
                + ", but not both"
            )
        _ = job.requested_refs  # which refuses a choice of no frames

        self.clock = Clock()
        self.renderer = Renderer()
        self.manifest = Manifest(job.folder)
        self.manifest.require_free(paths.SCENE_FILE)
        _ = job.source.device  # which refuses one that is not there
        for solid in job.source.settings.boundaries.solids:
            geometry_of(solid)  # which refuses a mesh that cannot be read

        self.job = _with_inputs_copied(job, self.manifest)
        self.job.source.start()
        self._producer = FrameProducer(self.job, self.manifest, self.clock)
        if job.scene.whitewater.enabled:
            particles = self.sample()
            if particles is not None:
                require_velocities(particles, job.name)
        self.probes = self.job.source.probe_reader(job.name, self.sample)

    @property
    def _manifests(self) -> list[Manifest]:
        """All run folders that may hold the source's frames."""
        return [self.manifest, *self.job.source.own_manifests]

    def sample(self) -> Particles | None:
        """Return particles with the attributes that the frames have, without storing any."""
        return self.job.source.sample(self._manifests)

    def particle_count(self) -> int:
        """Return the number of particles that the source starts with."""
        return self.job.source.particle_count(self._manifests)

    def is_outdated(self, name: str) -> bool:
        """Tell whether a file in the folder was made with other settings than this command's."""
        return is_outdated(self.manifest, name, self.job.keys.frames_and_settings)

    def copy_inputs(self, files: Sequence[Path]) -> str:
        """Copy some of a user's files into one folder in assets/, and return its name."""
        with self.manifest.writing():
            return store_files(self.manifest, {path.name: path for path in files})

    def outcome(self) -> Outcome:
        return Outcome(self.job.folder, list(self._producer.faults), dict(self.clock.seconds))

    def require_room(self, plan: Plan) -> None:
        """Refuse now if a file that is not volfluid's stands where one of its own will go."""
        if not self.job.folder.exists():
            return
        for name in (*self._producer.file_names(plan.refs), *self._planned_files(plan)):
            self.manifest.require_free(name)

    def make(self, plan: Plan) -> None:
        """Carry out a plan that has no summaries but cameras.json."""
        with self.making(plan):
            pass

    @contextlib.contextmanager
    def making(self, plan: Plan) -> Iterator[SummaryWriter]:
        """Make each frame's files, probes.csv and cameras.json. The block writes other summaries.

        What stands in the way of the plan is set aside first. The folder is locked throughout.
        """
        self.require_room(plan)
        request = self.job.request
        manifest = self.manifest
        performer = executor(request.workers, request.scheduler, self.renderer)
        with performer as perform_all, manifest.writing():
            settings = scene_data(self.job.scene, functools.partial(store_asset, manifest))
            setup = Setup(settings, self.job.size, self.job.source.backend)
            try:
                spared = self._prepare_folder(plan, setup)
                notice_moves(manifest, setup)
                refs = self._make_frames(plan, perform_all)

                summaries = SummaryWriter(self.job, manifest, self.clock, refs, settings, spared)
                if self.probes is not None:
                    summaries.write_probes(self.probes)
                if paths.CAMERAS in plan.summaries:
                    summaries.write_cameras()
                yield summaries
            finally:
                notice_moves(manifest, setup)

    # Preparing the folder

    def _planned_files(self, plan: Plan) -> dict[str, CacheKeys]:
        """Return the files that a plan makes from the frames, with the keys that are known yet."""
        files = {one.name: one.cache_keys for ref in plan.refs for one in plan.outputs(ref)}
        files |= {name: {} for name in plan.summaries}
        if self.probes is not None:
            files[paths.PROBES] = self.job.keys.named(*self.probes.key_names)
        return files

    def _prepare_folder(self, plan: Plan, setup: Setup) -> set[str]:
        """Make way for the plan's files, and note its settings. Return the summaries to spare."""
        manifest = self.manifest
        cache_keys = merged(self.job.keys.frames_and_settings, plan.cache_keys)
        own_record = self._run_record(setup.settings)  # first, since the frames may move
        files = self._planned_files(plan)
        spared = self._summaries_to_spare(files)

        manifest.use_setup(setup)
        make_way(manifest, cache_keys, self._replaced_kinds(files, spared))
        if not plan.keeps_settings:
            store_scene(manifest, setup.settings)
        manifest.set_run(plan.record_after(manifest.run, own_record))

        count = take_back_fitting(manifest, cache_keys)
        if count:
            log.warning(f"took {count:,} file(s) back from {manifest.folder / paths.PREVIOUS}")
        manifest.save()
        return spared

    def _run_record(self, settings: SceneData) -> RunRecord:
        """Return what the folder must remember of this command's source, to be a source itself."""
        job = self.job
        provenance = job.source.provenance(job.folder, self._manifests)
        return RunRecord(
            name=job.name,
            extent=job.extent,
            size=job.size,
            backend=job.source.backend,
            files=provenance.files,
            survey=job.source.survey,
            pattern=provenance.pattern,
            origin=job.origin,
            settings=settings,
            defaults=provenance.defaults,
        )

    def _summaries_to_spare(self, files: dict[str, CacheKeys]) -> set[str]:
        """Return the files that any command writes, but that now belong to results that stay.

        A command that draws nothing leaves the pictures their cameras, and a report its probes.
        """
        if any(name.startswith(paths.PICTURES) for name in files):
            return set()

        manifest = self.manifest
        spared = set()
        if manifest.names(paths.PICTURES) and self.is_outdated(paths.CAMERAS):
            spared.add(paths.CAMERAS)
        stored_probes = manifest.cache_keys(paths.PROBES).get(PROBES_KEY)
        has_same_probes = stored_probes == self.job.keys.settings[PROBES_KEY]
        if manifest.names(paths.REPORT) and has_same_probes and self.is_outdated(paths.PROBES):
            spared.add(paths.PROBES)
        return spared

    def _replaced_kinds(self, files: dict[str, CacheKeys], spared: set[str]) -> ReplacedKinds:
        replaced = {name: cache_keys for name, cache_keys in files.items() if name not in spared}
        if self.job.scene.whitewater.enabled:
            replaced[paths.WHITEWATER] = {}
        return replaced_kinds(replaced)

    # Making each frame's files

    def _make_frames(self, plan: Plan, perform_all: Executor) -> list[FrameRef]:
        """Store the plan's frames and make their files. Return those that could be read."""
        progress = _FrameProgress(self.job.request.progress, plan.refs)
        stored = []

        def tasks() -> Iterator[Task]:
            for ref in self._producer.store(plan.refs, progress.on_step):
                stored.append(ref)
                task = self._claim_missing(plan, ref)
                if task.outputs:
                    yield task
                else:
                    progress.finish_frame()

        for task, result in perform_all(tasks()):
            for output, notes in zip(task.outputs, result.notes, strict=True):
                self.manifest.record(output.name, output.cache_keys, notes)
            self.clock.add(result.seconds)
            progress.finish_frame()

        if not stored:
            raise InputError(self._producer.faults[0])
        return stored

    def _claim_missing(self, plan: Plan, ref: FrameRef) -> Task:
        """Claim the files of a frame that the folder lacks, and return the task that makes them."""
        missing = [
            output
            for output in plan.outputs(ref)
            if not self.manifest.has_or_takes_back(output.name, output.cache_keys)
        ]
        for output in missing:
            self.manifest.claim(output.name)
        return Task(self.job.work_inputs, ref.number, missing)


class _FrameProgress:
    """Turns finished frames, and a simulation's steps, into progress over the chosen frames."""

    def __init__(self, progress: Progress, chosen: Sequence[FrameRef]) -> None:
        self._progress = progress
        self._numbers = [ref.number for ref in chosen]
        self._finished = 0
        progress("frames", 0, len(chosen))

    def finish_frame(self) -> None:
        self._finished += 1
        self._progress("frames", self._finished, len(self._numbers))

    def on_step(self, number: int, share: float, step: int, steps: int) -> None:
        """Show that a `share` of the way to the frame `number` has been simulated."""
        detail = f"step {step:,} of about {steps:,} in frame {number}"
        first = self._numbers[0]
        if number <= first:
            self._progress("simulating", number - 1 + share, first, detail)
            return

        stride = self._numbers[1] - first
        share_of_stride = ((number - first - 1) % stride + share) / stride
        done = self._finished + _ALMOST_WHOLE * share_of_stride
        self._progress("frames", done, len(self._numbers), detail)


def _with_inputs_copied(job: Job, manifest: Manifest) -> Job:
    """Point a job's scene at copies of its files, if the job might itself replace one of those."""
    files = (path for name in job.scene.files for path in files_of(name))
    endangered = [path for path in files if is_output(manifest, path)]
    if not endangered:
        return job

    with manifest.writing():
        data = scene_data(job.scene, lambda path: str(job.folder / store_asset(manifest, path)))
    log.warning(f"{endangered[0]}: is one of this run's outputs, so the run uses a copy of it")
    return replace(job, source=job.source.with_scene(load_scene(None, data)))

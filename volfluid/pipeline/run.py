"""One command's work in a run folder: only what is missing, and no mixing of two settings."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from volfluid.core.errors import InputError, log, notice_no_effect
from volfluid.core.runtime import select_device
from volfluid.formats.files import write_json
from volfluid.pipeline.cache.assets import is_output, store_asset
from volfluid.pipeline.cache.changes import notice_moves
from volfluid.pipeline.cache.keys import CacheKeys, changed_key, merged
from volfluid.pipeline.cache.kinds import CAMERAS, PICTURES, REPORT, WHITEWATER
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.records import PREVIOUS, SCENE_FILE
from volfluid.pipeline.cache.scene_file import relative, store_scene
from volfluid.pipeline.cache.store import (
    CHECKPOINT,
    frame_name,
    read_frame,
    read_readings,
    read_whole_frame,
)
from volfluid.pipeline.cache.updating import make_way, replaced_kinds, take_back_fitting
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.execution.cluster import Executor, executor
from volfluid.pipeline.execution.tasks import Output, Task
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.inputs.producer import FrameProducer
from volfluid.pipeline.inputs.source_keys import setting_keys
from volfluid.pipeline.inputs.sources import Source
from volfluid.pipeline.outputs.probe_table import PROBES, Columns, imported_row, write_probes
from volfluid.pipeline.outputs.work import Notes
from volfluid.pipeline.request import Request, chosen_positions
from volfluid.pipeline.results import Outcome as Outcome
from volfluid.renderers.camera import camera_matrices
from volfluid.scene.axes import world_scene
from volfluid.scene.fields import files_of
from volfluid.scene.loader import load_scene, scene_data
from volfluid.scene.schema import probe_columns
from volfluid.solids.shapes import geometry_of
from volfluid.solvers.whitewater.model import require_velocities

_OF_A_COMPARISON = "drawn", "sources", "command"  # the facts that say nothing of the settings
Outputs = Callable[[FrameRef], list[Output]]


class Run:
    """Makes a command's files. It checks the request at once, and works only within `making`."""

    def __init__(self, request: Request, source: Source) -> None:
        if request.workers is not None and (request.workers < 1 or request.scheduler):
            raise InputError("expected --workers of 1 or more, or else --scheduler, but not both")
        self.request, self.source, self.clock = request, source, Clock()
        self.chosen: Sequence[int] = chosen_positions(request.frames, len(source.refs))
        self.refs: list[FrameRef] = []  # the chosen ones that are stored so far
        self.facts: dict[str, Any] = {}  # for the manifest, besides the source's
        self.stores_settings = True  # or else the folder keeps those that it has
        self._spared: set[str] = set()
        self.manifest = Manifest(source.folder)
        self.manifest.require_free(SCENE_FILE)
        device = select_device(request.device)
        for solid in source.scene.solid:
            geometry_of(solid)  # which reads its mesh
        self._secure_own_files()
        self.producer = FrameProducer(source, self.manifest, device, self.clock)
        if source.scene.whitewater.enabled and (particles := self.producer.sample()):
            require_velocities(particles, source.name)
        self._setting_keys = setting_keys(source)
        self.surface_keys = self._keys_named("surface")
        self.mesh_keys = self._keys_named("mesh")
        self.render_keys = self._keys_named("look", "size")
        self.probe_keys = self._keys_named("gauges")
        if source.simulated:
            self.has_probes = bool(probe_columns(source.scene))
        else:
            self.has_probes = self._can_probe()
            self.probe_keys |= self.surface_keys  # whose height they measure

    def _keys_named(self, *names: str) -> dict[str, str]:
        return {name: self._setting_keys[name] for name in names}

    def mesh_keys_of(self, ref: FrameRef) -> dict[str, str]:
        return merged(self.producer.keys_of(ref), self.surface_keys, self.mesh_keys)

    def _can_probe(self) -> bool:
        """Tell whether imported frames have any readings, and say which they cannot have."""
        scene, name = self.source.scene, self.source.name
        lost = [f"probe '{one.name}'" for one in scene.probe if one.kind == "pressure"]
        notice_no_effect(lost, "only a simulation gives a pressure")
        moving = [one.name for one in scene.probe if one.kind == "velocity"]
        if moving and (particles := self.producer.sample()) and particles.velocities is None:
            raise InputError(f"probe '{moving[0]}': {name} has no velocities; remove that probe")
        return len(lost) < len(scene.probe)

    def _secure_own_files(self) -> None:
        """Point the scene at copies of those of its files that this very run might replace."""
        manifest, source = self.manifest, self.source
        files = (path for name in source.scene.files for path in files_of(name))
        if own := [path for path in files if is_output(manifest, path)]:
            with manifest.writing():
                data = scene_data(
                    source.scene, lambda path: str(source.folder / store_asset(manifest, path))
                )
            source.scene = load_scene(None, data)
            log.warning(f"{own[0]}: is one of this run's outputs, so the run uses a copy of it")

    def relative(self, path: Path) -> str:
        """Return a path as the run folder names it: relative to itself, if it lies within."""
        return relative(path, self.source.folder)

    def require_room(self, outputs: Outputs, summaries: Iterable[str]) -> None:
        """Refuse now if a file that is not volfluid's stands where one of its own will go."""
        if not self.source.folder.exists():
            return
        refs, whitewater = self.source.refs, self.source.scene.whitewater.enabled
        layers = ["particles", *["whitewater"] * whitewater]
        needed = (refs[position].number for position in self.producer.needed(self.chosen))
        stored = (frame_name(layer, number, "npz") for number in needed for layer in layers)
        made = (output.name for position in self.chosen for output in outputs(refs[position]))
        own = [CHECKPOINT] * self.source.simulated + [PROBES] * self.has_probes
        for name in itertools.chain(stored, made, summaries, own):
            self.manifest.require_free(name)

    def is_outdated(self, name: str) -> bool:
        """Tell whether a file in the folder was made with other settings than this command's."""
        every = self.producer.cache_keys | self._setting_keys
        return changed_key(self.manifest.cache_keys(name), every) is not None

    def _by_products_to_spare(self, *, draws: bool) -> set[str]:
        """Return the files that any command writes, but that now belong to results that stay."""
        manifest = self.manifest
        spared = set()
        if not draws and manifest.names(PICTURES) and self.is_outdated(CAMERAS):
            spared.add(CAMERAS)
        has_same_probes = manifest.cache_keys(PROBES).get("gauges") == self.probe_keys["gauges"]
        if not draws and manifest.names(REPORT) and has_same_probes and self.is_outdated(PROBES):
            spared.add(PROBES)
        return spared

    def _replaced(self, outputs: Outputs, summaries: Iterable[str]) -> dict[str, set[str]]:
        """Return the kinds of file that this command makes, with the names of their cache keys."""
        refs = (self.source.refs[position] for position in self.chosen)
        files: dict[str, CacheKeys] = {
            output.name: output.cache_keys for ref in refs for output in outputs(ref)
        }
        draws = any(name.startswith(PICTURES) for name in files)
        self._spared = self._by_products_to_spare(draws=draws)
        files |= {name: {} for name in summaries}
        if self.has_probes:
            files[PROBES] = self.probe_keys
        if self.source.scene.whitewater.enabled:
            files[WHITEWATER] = {}
        return replaced_kinds({name: files[name] for name in files if name not in self._spared})

    def _prepare(self, outputs: Outputs, cache_keys: CacheKeys, summaries: Iterable[str]) -> None:
        """Make way for this command's files, and note its settings."""
        manifest = self.manifest
        every = merged(self.producer.cache_keys, self._setting_keys, cache_keys)
        defaults = self.producer.defaults()
        self.facts["settings"] = scene_data(
            self.source.scene, functools.partial(store_asset, manifest)
        )
        self.facts = self.source.facts() | self.facts | {"defaults": defaults}
        manifest.use_setup(self.facts)
        make_way(manifest, every, self._replaced(outputs, summaries))
        if self.stores_settings:
            store_scene(manifest, self.facts["settings"])
            if manifest.facts.get("origin") != self.facts["origin"]:
                manifest.facts.pop("sources", None)  # they were compared with another source
            manifest.facts |= self.facts
        else:
            manifest.facts |= {k: v for k, v in self.facts.items() if k in _OF_A_COMPARISON}
        if count := take_back_fitting(manifest, every):
            log.warning(f"took {count:,} file(s) back from {manifest.folder / PREVIOUS}")
        manifest.save()

    @contextlib.contextmanager
    def making(
        self, outputs: Outputs, cache_keys: CacheKeys, summaries: Sequence[str] = ()
    ) -> Iterator[None]:
        """Make each chosen frame's `outputs`. The block then writes the `summaries`.

        Files of those kinds that the source or the further `cache_keys` contradict are set aside
        first, with the files that show them. The folder stays locked throughout.
        """
        request = self.request
        self.require_room(outputs, summaries)
        with executor(request.workers, request.scheduler) as perform_all, self.manifest.writing():
            try:
                self._prepare(outputs, cache_keys, summaries)
                notice_moves(self.manifest, self.facts)
                self._make(outputs, perform_all)
                if self.has_probes:
                    self._write_probes()
                yield
            finally:
                notice_moves(self.manifest, self.facts)

    def _tasks(self, outputs: Outputs, tick: Callable[[], None]) -> Iterator[Task]:
        source, world, self.refs = self.source, world_scene(self.source.scene), []
        for ref in self.producer.frames(self.chosen):
            self.refs.append(ref)
            missing = [
                one for one in outputs(ref) if not self.manifest.finds(one.name, one.cache_keys)
            ]
            for output in missing:
                self.manifest.claim(output.name)
            if missing:
                where = source.folder.resolve(), ref.number, source.scene
                load = functools.partial(
                    read_whole_frame, *where[:2], world, backend=source.backend
                )
                yield Task(*where, self.request.device, load, missing)
            else:
                tick()

    def _make(self, outputs: Outputs, perform_all: Executor) -> None:
        """Store the chosen frames, and make each one's `outputs`, in their order."""
        progress, chosen, finished = self.request.progress, self.chosen, 0

        def tick() -> None:
            nonlocal finished
            finished += 1
            progress("frames", finished, len(chosen))

        def on_step(number: int, share: float, step: int, steps: int) -> None:
            detail = f"step {step:,} of about {steps:,} in frame {number}"
            if number <= chosen[0]:
                progress("simulating", number - 1 + share, chosen[0], detail)
            else:
                gap = chosen[1] - chosen[0]
                ahead = ((number - chosen[0] - 1) % gap + share) / gap
                progress("frames", finished + 0.999 * ahead, len(chosen), detail)

        self.producer.on_step = on_step
        progress("frames", 0, len(chosen))
        for task, done in perform_all(self._tasks(outputs, tick)):
            for output, notes in zip(task.outputs, done.notes, strict=True):
                self.manifest.record(output.name, output.cache_keys, notes)
            for stage, seconds in done.seconds.items():
                self.clock.seconds[stage] += seconds
            tick()
        if not self.refs:
            raise InputError(self.producer.faults[0])

    def held(self, has: Callable[[FrameRef], object]) -> list[FrameRef]:
        """Return the frames that the folder holds, chosen or not, for which `has` is true."""
        stored = set(self.manifest.names("particles/"))
        refs = (r for r in self.source.refs if frame_name("particles", r.number, "npz") in stored)
        return [ref for ref in refs if has(ref)]

    def summary(
        self,
        name: str,
        refs: list[FrameRef],
        cache_keys: CacheKeys,
        stage: str,
        write: Callable[[Path], Notes | None],
    ) -> None:
        """Make a file from some frames, unless it is there."""
        if name in self._spared and self.manifest.record_of(name):
            return
        shows_whitewater = "look" in cache_keys
        frames = (self.producer.keys_of(ref, whitewater=shows_whitewater) for ref in refs)
        every = merged(*frames, cache_keys)
        if not self.manifest.finds(name, every):
            with self.clock.stage(stage):
                self.manifest.write(name, every, write)

    def write_cameras(self) -> None:
        """Write the camera of every frame that the folder holds."""
        refs, size = self.held(lambda _: True), self.source.size

        def write(path: Path) -> None:
            camera = world_scene(self.source.scene).camera
            moves = bool(camera.orbit or camera.keyframes)
            matrices = functools.cache(lambda time: camera_matrices(camera, time, size))
            frames = [
                {"frame": ref.number, "time": ref.time} | matrices(ref.time * moves) for ref in refs
            ]
            write_json(path, {"size": size, "frames": frames})

        self.summary(CAMERAS, refs, self._keys_named("camera"), "storing", write)

    def _write_probes(self) -> None:
        """Write the readings of every frame that the folder holds."""
        source, refs = self.source, self.held(lambda _: True)
        world, host = world_scene(source.scene), torch.device("cpu")

        def rows(ref: FrameRef) -> Columns:
            if source.simulated:
                return read_readings(source.folder, ref.number)
            return imported_row(read_frame(source.folder, ref.number, world, host, source.backend))

        self.summary(
            PROBES, refs, self.probe_keys, "storing", lambda to: write_probes(to, map(rows, refs))
        )

    def outcome(self) -> Outcome:
        return Outcome(self.source.folder, self.producer.faults, dict(self.clock.seconds))


# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.pipeline.results

    Outcome = volfluid.pipeline.results.Outcome
else:

    def __getattr__(name):
        import importlib

        moved = {"Outcome": ("volfluid.pipeline.results", "Outcome")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])

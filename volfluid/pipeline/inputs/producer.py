"""Get a source's frames into the run folder, by simulating, importing or copying them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import numpy as np
import torch

from volfluid.core.errors import InputError, log
from volfluid.core.limits import explaining_gpu_memory
from volfluid.core.particles import Particles
from volfluid.formats.files import copy_file
from volfluid.pipeline.cache.keys import SOLVER_VERSION, SOLVER_VERSIONS
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.store import (
    CHECKPOINT,
    frame_name,
    packed,
    read_arrays,
    read_frame,
    read_whole_frame,
    unpacked,
    write_arrays,
    write_instant,
)
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.inputs.frame_refs import FrameRef
from volfluid.pipeline.inputs.simulating import COARSER, start, whitewater_after
from volfluid.pipeline.inputs.source_keys import frame_keys
from volfluid.pipeline.inputs.sources import Source
from volfluid.pipeline.inputs.upgrades import (
    defaults_to_store,
    notice_joined_solvers,
    solver_name,
    stored_version,
    version_spans,
)
from volfluid.pipeline.outputs.work import Notes
from volfluid.scene.axes import Axes, world_scene
from volfluid.solvers.stepper import FrameStats, Instant

_PER_FRAME = "frame ", "whitewater "  # how the names of each frame's cache keys begin


class FrameProducer:
    """Stores the frames that a run folder lacks.

    Making one starts the simulation, so that a faulty scene is refused before any change.
    """

    def __init__(
        self, source: Source, manifest: Manifest, device: torch.device, clock: Clock
    ) -> None:
        self._source, self._manifest, self._device, self._clock = source, manifest, device, clock
        self._world = world_scene(source.scene)
        self._home = Manifest(source.home) if source.home else None
        self.faults: list[str] = []  # of the frames that could not be read
        # Is told the frame that is being simulated, the share of it that is done, and its steps.
        self.on_step: Callable[[int, float, int, int], None] = lambda *_: None
        self.cache_keys = frame_keys(source)
        self._joined: set[str] = set()  # the solvers whose change of version has been noticed
        if source.simulated:
            self._stepper = start(source.scene, device, source.backend)

    def keys_of(self, ref: FrameRef, *, whitewater: bool = False) -> dict[str, str]:
        names = [f"{kind}{ref.number}" for kind in _PER_FRAME[: 1 + whitewater]]
        return {name: self.cache_keys[name] for name in names if name in self.cache_keys}

    def is_stored(self, manifest: Manifest, ref: FrameRef) -> bool:
        """Tell whether a run folder holds a frame, and its whitewater if it has any."""
        layers = ["particles", "whitewater"][: 1 + self._source.scene.whitewater.enabled]
        return all(
            manifest.has(
                frame_name(layer, ref.number, "npz"), self.keys_of(ref, whitewater=bool(i))
            )
            for i, layer in enumerate(layers)
        )

    def sample(self) -> Particles | None:
        """Return particles with the attributes that the frames have, without storing any."""
        if self._source.simulated:
            fluid = self._stepper.instant().fluid
            if not isinstance(fluid, Particles):
                return None
            # One particle, since an emitter's scene starts with none.
            one = np.zeros((1, 3))
            return Particles(one, one, attributes=dict.fromkeys(fluid.attributes, one))
        for ref in self._source.refs:
            name, places = frame_name("particles", ref.number, "npz"), (self._manifest, self._home)
            stored = [one.folder for one in places if one and one.has(name, self.keys_of(ref))]
            with contextlib.suppress(InputError):
                if stored:
                    particles = unpacked(read_arrays(stored[0] / name), torch.device("cpu"))
                else:
                    particles = self._source.read(ref)
                if len(particles):
                    return particles
        return None

    def first_count(self) -> int:
        """Return the number of particles that the source starts with."""
        fluid = self._stepper.instant().fluid if self._source.simulated else self.sample()
        return len(fluid) if isinstance(fluid, Particles) else 0

    def needed(self, chosen: Sequence[int]) -> Sequence[int]:
        """Return the positions of the frames that must be stored for the `chosen` ones."""
        in_turn = self._source.simulated or self._source.scene.whitewater.enabled
        return range(chosen[-1] + 1) if in_turn else chosen

    def defaults(self) -> dict[str, Any]:
        """Return the defaults of the physics that the run folder must remember."""
        if not self._source.simulated:
            return {}
        places = filter(None, [self._manifest, self._home])
        return defaults_to_store(self._source.scene, self.cache_keys["physics"], places)

    def _notice_versions(self, layer: str, solver: str, positions: Sequence[int]) -> None:
        """Say so if the frames at `positions`, once stored, come from two versions of a solver."""
        if solver in self._joined:
            return
        places = [self._manifest]
        if self._home and layer == "particles":  # whitewater is not copied from there
            places.append(self._home)
        versions = {}
        for position in positions:
            ref = self._source.refs[position]
            name = frame_name(layer, ref.number, "npz")
            cache_keys = self.keys_of(ref, whitewater=layer == "whitewater")
            holder = next((one for one in places if one.has(name, cache_keys)), None)
            version = stored_version(holder, name) if holder else SOLVER_VERSIONS[solver]
            versions[ref.number] = version
        if len(spans := version_spans(versions)) > 1:
            self._joined.add(solver)
            notice_joined_solvers(self._source.home or self._source.folder, solver, spans)

    def frames(self, chosen: Sequence[int]) -> Iterator[FrameRef]:
        """Store the frames at the `chosen` positions and all that they need, and yield them."""
        if self._source.simulated:
            self._notice_versions("particles", solver_name(self._source.scene), self.needed(chosen))
        if self._source.scene.whitewater.enabled:
            self._notice_versions("whitewater", "whitewater", self.needed(chosen))
        source, before, wanted = self._source, None, set(chosen)
        for position in self.needed(chosen):
            ref = source.refs[position]
            if self._store(ref):
                if source.scene.whitewater.enabled:
                    self._store_whitewater(before, ref)
                if position in wanted:
                    yield ref
                before = ref

    def _store(self, ref: FrameRef) -> bool:
        name, cache_keys = frame_name("particles", ref.number, "npz"), self.keys_of(ref)
        scene = self._source.scene
        if self._manifest.has(name, cache_keys):
            return True
        if self._home and self._home.has(name, cache_keys):
            self._manifest.write(name, cache_keys, lambda path: self._copy(name, path))
        elif ref.file is None:
            self._manifest.write(name, cache_keys, lambda path: self._simulate(ref, path))
        else:
            try:
                with self._clock.stage("reading"):
                    particles = self._source.read(ref)
            except InputError as error:
                if len(self._source.refs) == 1:
                    raise
                log.error(f"frame {ref.number} is skipped: {error}")
                self.faults.append(str(error))
                return False
            particles = Axes.of(scene.input).particles(particles, None)
            instant = Instant(particles, np.zeros((0, 4, 4)))
            self._manifest.write(name, cache_keys, lambda path: self._write(path, instant, ref))
        return True

    def _write(self, path: Path, instant: Instant, ref: FrameRef) -> None:
        with self._clock.stage("storing"):
            write_instant(path, instant, ref.time, self._source.extent.spacing)

    def _copy(self, name: str, path: Path) -> Notes:
        assert self._home is not None
        copy_file(self._home.folder / name, path)
        return self._home.notes(name)

    @explaining_gpu_memory(COARSER)
    def _simulate(self, ref: FrameRef, path: Path) -> Notes:
        stepper, manifest, cache_keys = self._stepper, self._manifest, {"physics": ref.cache_key}
        checkpoint, latest, saved = manifest.folder / CHECKPOINT, -1, {}
        if manifest.has(CHECKPOINT, cache_keys):
            with contextlib.suppress(InputError):  # a damaged one only costs time
                saved = read_arrays(checkpoint)
        if saved and stepper.frame < (latest := int(saved["frame"])) <= ref.number:
            stepper.restore(saved)
            steps, iterations, error, energy, retired = saved["health"].tolist()
            stepper.health = FrameStats(int(steps), iterations, error, energy, int(retired))
            stepper.frame = latest
        with self._clock.stage("simulating"):
            while stepper.frame < ref.number:
                stepper.advance(functools.partial(self.on_step, stepper.frame + 1))
        if stepper.frame > latest:  # before the frame, so that no kill leaves it behind for good
            state = stepper.save() | {"frame": stepper.frame, "health": astuple(stepper.health)}
            with self._clock.stage("storing"):
                if latest < 0:
                    manifest.write(CHECKPOINT, cache_keys, lambda path: write_arrays(path, state))
                else:
                    write_arrays(checkpoint, state)
        self._write(path, stepper.instant(), ref)
        version = SOLVER_VERSIONS[solver_name(self._source.scene)]
        return asdict(stepper.health) | {SOLVER_VERSION: version}

    @explaining_gpu_memory("lower whitewater.limit")
    def _store_whitewater(self, before: FrameRef | None, ref: FrameRef) -> None:
        name = frame_name("whitewater", ref.number, "npz")
        cache_keys = self.keys_of(ref, whitewater=True)
        if self._manifest.has(name, cache_keys):
            return
        folder, rest = self._manifest.folder, (self._world, self._device, self._source.backend)
        with self._clock.stage("whitewater"):
            earlier = None if before is None else read_whole_frame(folder, before.number, *rest)
            arrays = packed(whitewater_after(earlier, read_frame(folder, ref.number, *rest)))
            scalars = {"spacing": self._source.extent.spacing, "time": ref.time}
            self._manifest.claim(name)
            write_arrays(folder / name, arrays | scalars)
            self._manifest.record(name, cache_keys, {SOLVER_VERSION: SOLVER_VERSIONS["whitewater"]})

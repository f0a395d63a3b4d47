"""The frames of a scene, each simulated from the one before or from a checkpoint."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_FRAMES, explaining_gpu_memory
from volfluid.core.particles import Particles
from volfluid.core.runtime.devices import CPU
from volfluid.core.statistics.ranges import Ranges
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.keys.digests import matches
from volfluid.pipeline.keys.names import PHYSICS_KEY, PROBES_KEY, CacheKeys
from volfluid.pipeline.keys.stages import StageKeys, solver_version
from volfluid.pipeline.layout.frames import read_probe_columns, write_layers
from volfluid.pipeline.layout.paths import CHECKPOINT, PARTICLES, particles_file
from volfluid.pipeline.layout.records import SOLVER_VERSION_NOTE, FrameRef
from volfluid.pipeline.migrations.physics import (
    StoredSimulation,
    defaults_to_store,
    with_stored_physics,
)
from volfluid.pipeline.migrations.version_1 import frames_key
from volfluid.pipeline.simulating import MEMORY_ADVICE, notice_faster_solver, start
from volfluid.pipeline.sources.checkpoint import StoredCheckpoint
from volfluid.pipeline.sources.source import (
    FrameSource,
    InspectedFrame,
    Inspection,
    ProbeReader,
    SourceOptions,
    SourceProvenance,
    SourceTraits,
    StoreTarget,
)
from volfluid.resolving.framing import scene_extent
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import Stage
from volfluid.solvers.registry import simulator_name
from volfluid.solvers.simulator import RunningSimulation

_VIDEO_RATES = 0.01, 1000  # all that a video can have: the scene's own rate is the user's choice


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulationSource(FrameSource):
    """Simulates a scene. All its frames have one cache key, that of the physics."""

    @functools.cached_property
    def _started(self) -> RunningSimulation[object]:
        return start(self.scene, self.device, self.backend)

    @property
    def _simulation(self) -> RunningSimulation[object]:
        """The running simulation, which starts anew if an advance of it has been interrupted."""
        if self._started.is_lost:
            del vars(self)["_started"]
        return self._started

    @functools.cached_property
    def _advice(self) -> None:
        """Given once, when the first frame must be made, and not where all are only read."""
        notice_faster_solver(self._simulation)

    @property
    def _physics_key(self) -> str:
        return self.refs[0].cache_key

    @property
    def _solver(self) -> str:
        """The name under which the version of what simulates the scene is listed."""
        settings = self.settings
        if settings.dissolve and not settings.cubes:
            return "melting"  # which has a version apart from its liquid's solver
        return simulator_name(settings.smoke or settings.cubes or settings.simulation)

    @property
    def traits(self) -> SourceTraits:
        """A simulation knows its times, its solids and its spacing exactly."""
        return SourceTraits(
            solver=self._solver,
            is_sequential=True,
            reads_directly=False,
            has_times=True,
            has_own_solids=True,
            has_exact_spacing=True,
            video_rates=_VIDEO_RATES,
        )

    @property
    def state_files(self) -> dict[str, CacheKeys]:
        return {CHECKPOINT: {PHYSICS_KEY: self._physics_key}}

    def start(self) -> None:
        _ = self._simulation

    @explaining_gpu_memory(MEMORY_ADVICE)
    def store(self, ref: FrameRef, target: StoreTarget) -> None:
        """Simulate up to a frame, from the checkpoint if that is on the way, and write it."""
        manifest = target.manifest
        name = particles_file(ref.number)
        manifest.claim(name)

        simulation = self._simulation
        if simulation.frame == 0:
            _ = self._advice
        checkpoint = StoredCheckpoint(manifest, self.state_files[CHECKPOINT])
        if simulation.frame < checkpoint.frame <= ref.number:
            checkpoint.resume(simulation)

        with target.clock.stage("simulating"):
            while simulation.frame < ref.number:
                simulation.advance(functools.partial(target.on_step, simulation.frame + 1))

        with target.clock.stage("storing"):
            # The checkpoint comes first, so that no kill leaves it behind the frames for good.
            is_last = ref.number == target.last_number
            if simulation.frame > checkpoint.frame and (is_last or checkpoint.is_due(simulation)):
                checkpoint.write(simulation)
            path = manifest.folder / name
            sha256 = write_layers(path, simulation.layers(), ref.time, self.extent.spacing)

        notes = asdict(simulation.health) | {SOLVER_VERSION_NOTE: solver_version(self._solver)}
        manifest.record(name, ref.cache_keys, notes, sha256=sha256)

    def sample(self, manifests: Sequence[Manifest]) -> Particles | None:
        """Return one made-up particle, since a scene with an emitter starts with none."""
        layers = self._simulation.layers()
        if layers.smoke is not None:
            return None
        names = () if layers.liquid is None else layers.liquid.attributes
        zero = np.zeros((1, 3))
        return Particles(zero, zero, attributes=dict.fromkeys(names, zero))

    def particle_count(self, manifests: Sequence[Manifest]) -> int:
        liquid = self._simulation.layers().liquid
        return 0 if liquid is None else len(liquid)

    def ranges(self) -> Ranges:
        return {}

    def probe_reader(self, name: str, sample: Callable[[], Particles | None]) -> ProbeReader | None:
        """Each stored frame holds the readings of the steps that led to it."""
        if not self.settings.simulation.probe_columns:
            return None
        return ProbeReader(
            (PROBES_KEY,), lambda folder, ref: read_probe_columns(folder, ref.number)
        )

    def notice_ignored(self, keys: Sequence[str]) -> None:
        """Add nothing. The simulation names what it ignores when it starts."""

    def provenance(self, folder: Path, manifests: Sequence[Manifest]) -> SourceProvenance:
        """Return the defaults under which this simulation was begun, earlier or now."""
        for stored in filter(None, map(_stored_simulation, manifests)):
            if matches(stored.cache_key, self._physics_key):
                return SourceProvenance(files=None, pattern=None, defaults=stored.defaults)
        return SourceProvenance(files=None, pattern=None, defaults=defaults_to_store(self.scene))

    def inspect(self) -> Inspection:
        return Inspection(self.refs, self._first_frame(), self._why_empty())

    def _first_frame(self) -> Iterator[InspectedFrame]:
        """Yield frame 0. As a generator, it starts the simulation only if that frame is wanted."""
        liquid = start(self.scene, CPU, self.backend).layers().liquid
        yield InspectedFrame(0, Particles([]) if liquid is None else liquid)

    def _why_empty(self) -> str:
        """Say where the content of a scene that has no particles at first comes from."""
        settings = self.settings
        if settings.simulation.emitters:
            first_start = min(emitter.start for emitter in settings.simulation.emitters)
            return f"it starts empty, and its emitters add liquid from {first_start:g} s on"
        if settings.smoke:
            cells = " x ".join(map(str, settings.smoke.shape))
            return f"{settings.layer.name} lies on a grid of {cells} cells"
        return f"it starts empty, and the shape dissolves into {settings.layer.name}"


def open_simulation(scene: Scene, options: SourceOptions, manifest: Manifest) -> SimulationSource:
    """Return the source for a scene. If the `manifest` has begun it, it keeps that physics."""
    stored = _stored_simulation(manifest)
    if stored is not None:
        scene = with_stored_physics(scene, stored, options.backend)

    extent = scene_extent(scene)
    size = options.size_for(scene)
    resolved = options.resolved(scene, extent, size)
    return SimulationSource(
        given_scene=scene,
        scene=resolved,
        extent=extent,
        size=size,
        refs=_frames_of(resolved, options.backend),
        backend=options.backend,
        device_name=options.device,
    )


def _frames_of(scene: Scene, backend: str) -> list[FrameRef]:
    time = scene.time
    if time.duration * time.fps >= MOST_FRAMES:
        raise InputError(
            f"time.duration x time.fps gives {time.duration * time.fps:.3g} frames, and the limit "
            f"is {MOST_FRAMES:,}; lower one of them. A run can be lengthened later"
        )
    physics_key = frames_key(StageKeys(scene), Stage.SIMULATION, backend)
    return [FrameRef(number, number / time.fps, physics_key) for number in range(time.frames)]


def _stored_simulation(manifest: Manifest) -> StoredSimulation | None:
    """Return the simulation that a run folder holds frames of, if it holds any."""
    run = manifest.run
    if run is None or run.files:
        return None
    for name in manifest.names(PARTICLES):
        for key in manifest.cache_keys(name).values():
            return StoredSimulation(manifest.folder, key, run.defaults)
    return None

"""What files and arrays have in common: their frames exist beforehand, in axes of their own."""

import abc
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from volfluid.core.errors import InputError, notice_no_effect
from volfluid.core.layers import FrameLayers
from volfluid.core.particles import Particles, with_spacing
from volfluid.core.runtime.devices import CPU
from volfluid.frame import Frame
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.keys.names import PROBES_KEY, SURFACE_KEY
from volfluid.pipeline.keys.settings import non_default_settings
from volfluid.pipeline.layout.frames import read_particles, write_layers
from volfluid.pipeline.layout.paths import particles_file
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.outputs.probe_table import ProbeColumns, measured_row
from volfluid.pipeline.sources.source import (
    FrameSource,
    ProbeReader,
    SourceTraits,
    StoreTarget,
    UnreadableFrameError,
)
from volfluid.scene.axes import Axes
from volfluid.scene.tables.fields import Stage

# Another simulator's frames may be microseconds or hours apart. Their video must stay watchable.
_VIDEO_RATES = 2, 60


@dataclass(frozen=True, kw_only=True, eq=False)
class ImportedSource(FrameSource):
    """A source whose frames are particles that some other program has made."""

    @abc.abstractmethod
    def particles(self, ref: FrameRef) -> Particles:
        """Return a frame's particles, in the axes and the unit of `[input]`."""

    @property
    def traits(self) -> SourceTraits:
        """Whitewater is carried from frame to frame, so with it the frames must be stored."""
        return SourceTraits(
            solver=None,
            is_sequential=False,
            reads_directly=not self.scene.whitewater.enabled,
            has_times=bool(self.survey.times) and not self.survey.lacks_times,
            has_own_solids=False,
            has_exact_spacing=False,
            video_rates=_VIDEO_RATES,
        )

    def _frame_of(self, ref: FrameRef, particles: Particles) -> Frame:
        spaced = with_spacing(particles, self.scene.fluid.spacing)
        return Frame(spaced, self.scene, number=ref.number, time=ref.time, backend=self.backend)

    def store(self, ref: FrameRef, target: StoreTarget) -> None:
        """Read a frame, take it into the world, and write it."""
        try:
            with target.clock.stage("reading"):
                particles = self.particles(ref)
        except InputError as error:
            raise UnreadableFrameError(error.message) from None
        layers = FrameLayers(liquid=Axes.of(self.scene.input).particles(particles, None))

        manifest = target.manifest
        name = particles_file(ref.number)
        manifest.claim(name)
        with target.clock.stage("storing"):
            sha256 = write_layers(manifest.folder / name, layers, ref.time, self.extent.spacing)
        manifest.record(name, ref.cache_keys, sha256=sha256)

    def sample(self, manifests: Sequence[Manifest]) -> Particles | None:
        """Return the first frame that holds particles."""
        for ref in self.refs:
            name = particles_file(ref.number)
            holder = next((one for one in manifests if one.has(name, ref.cache_keys)), None)
            with contextlib.suppress(InputError):
                if holder is None:
                    particles = self.particles(ref)
                else:
                    particles = read_particles(holder.folder, ref.number)
                if len(particles):
                    return particles
        return None

    def particle_count(self, manifests: Sequence[Manifest]) -> int:
        particles = self.sample(manifests)
        return 0 if particles is None else len(particles)

    def probe_reader(self, name: str, sample: Callable[[], Particles | None]) -> ProbeReader | None:
        """Heights and velocities are measured in each stored frame. A height needs its surface."""
        probes = self.settings.simulation.probes
        pressures = [f"probe '{probe.name}'" for probe in probes if probe.kind == "pressure"]
        notice_no_effect(pressures, "only a simulation gives a pressure")

        velocities = [probe.name for probe in probes if probe.kind == "velocity"]
        particles = sample() if velocities else None
        if particles is not None and particles.velocities is None:
            raise InputError(
                f"probe '{velocities[0]}': {name} has no velocities; remove that probe"
            )

        if len(pressures) == len(probes):
            return None
        return ProbeReader((PROBES_KEY, SURFACE_KEY), self._measure_probes)

    def _measure_probes(self, folder: Path, ref: FrameRef) -> ProbeColumns:
        frame = self.stored_frames(folder).read_without_whitewater(ref.number, CPU)
        return measured_row(frame, self.settings.simulation)

    def notice_ignored(self, keys: Sequence[str]) -> None:
        settings = non_default_settings(self.scene)
        physics = {one.key for one in settings if one.stages == Stage.SIMULATION}
        ignored = [key for key in keys if key in physics and key.startswith("fluid.")]
        notice_no_effect(ignored, "particle files are read, and not simulated")

"""The files that are made from many frames, such as a video or cameras.json."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from volfluid.formats.files import write_json
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.keys.names import CAMERA_KEY, LOOK_KEY, CacheKeys, merged
from volfluid.pipeline.layout.paths import CAMERAS, PARTICLES, PROBES, particles_file
from volfluid.pipeline.layout.records import FrameRef, Notes, SceneData
from volfluid.pipeline.outputs.probe_table import write_probes
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.sources.source import ProbeReader
from volfluid.renderers.cameras.placement import camera_matrices


@dataclass(frozen=True)
class SummaryWriter:
    """A run folder in which each frame's files are done. It is valid within `Run.making`.

    Attributes:
        refs: the command's frames, without those that could not be read.
        settings: the command's scene, as the folder stores it.
        spared: the summaries that stay as they are, since they belong to results that stay.
    """

    job: Job
    manifest: Manifest
    clock: Clock
    refs: list[FrameRef]
    settings: SceneData
    spared: Collection[str]

    def held_refs(self) -> list[FrameRef]:
        """Return the frames that the folder holds, whether this command chose them or not."""
        stored = set(self.manifest.names(PARTICLES))
        return [ref for ref in self.job.refs if particles_file(ref.number) in stored]

    def has(self, output: Output) -> bool:
        return self.manifest.has(output.name, output.cache_keys)

    def write(
        self,
        name: str,
        refs: Sequence[FrameRef],
        cache_keys: CacheKeys,
        writer: Callable[[Path], Notes | None],
        stage: str = "storing",
    ) -> None:
        """Make a file from the frames `refs`, unless it is there. Its time counts under `stage`."""
        if name in self.spared and self.manifest.record_of(name):
            return

        if LOOK_KEY in cache_keys:  # it shows the frames, and so their whitewater too
            frame_keys = [self.job.keys.with_whitewater(ref) for ref in refs]
        else:
            frame_keys = [ref.cache_keys for ref in refs]
        all_keys = merged(*frame_keys, cache_keys)
        if not self.manifest.has_or_takes_back(name, all_keys):
            with self.clock.stage(stage):
                self.manifest.write(name, all_keys, writer)

    def write_cameras(self) -> None:
        """Write the camera of every frame that the folder holds."""
        refs = self.held_refs()
        writer = functools.partial(_write_cameras, self.job, refs)
        self.write(CAMERAS, refs, self.job.keys.named(CAMERA_KEY), writer)

    def write_probes(self, probes: ProbeReader) -> None:
        """Write the readings of every frame that the folder holds."""
        refs = self.held_refs()
        readings = (probes.read(self.job.folder, ref) for ref in refs)
        writer = functools.partial(write_probes, frames=readings)
        self.write(PROBES, refs, self.job.keys.named(*probes.key_names), writer)


def _write_cameras(job: Job, refs: list[FrameRef], path: Path) -> None:
    """Write cameras.json. A camera that stands still is computed only once."""
    camera = job.source.settings.camera
    is_moving = bool(camera.orbit or camera.keyframes)
    matrices_at = functools.cache(lambda time: camera_matrices(camera, time, job.size))

    frames = []
    for ref in refs:
        matrices = matrices_at(ref.time if is_moving else 0.0)
        frames.append({"frame": ref.number, "time": ref.time} | matrices)
    write_json(path, {"size": job.size, "frames": frames})

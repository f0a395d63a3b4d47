"""`FrameSource`: all that the pipeline may ask about where its frames come from."""

import abc
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import NamedTuple, Self

import torch

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.runtime import select_device
from volfluid.core.statistics.ranges import Ranges
from volfluid.frame import Frame
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.keys.names import CacheKeys, KeyName
from volfluid.pipeline.keys.stages import StageKeys
from volfluid.pipeline.layout.frames import StoredFrames
from volfluid.pipeline.layout.records import FrameRef, Survey
from volfluid.pipeline.migrations.physics import Defaults
from volfluid.pipeline.outputs.probe_table import ProbeColumns
from volfluid.pipeline.request import Progress
from volfluid.renderers.api.plates import default_size
from volfluid.renderers.api.sizes import checked_size
from volfluid.renderers.cameras.view import Size
from volfluid.resolving import resolve
from volfluid.resolving.framing import Extent
from volfluid.scene.axes import world_scene
from volfluid.scene.schema import Scene
from volfluid.scene.settings import Settings

# Is told the frame that is being simulated, the share of it that is done, its steps so far, and
# about how many it will take.
OnFrameStep = Callable[[int, float, int, int], None]


class UnreadableFrameError(InputError):
    """One frame cannot be read. A command skips it, and goes on with the others."""


@dataclass(frozen=True)
class SourceOptions:
    """What a command asks of any source that it opens."""

    size: Size | None  # of the pictures, if not the scene's default
    all_around: bool  # the liquid is seen from all sides, so the camera must not fit it from one
    backend: str
    device: str
    progress: Progress

    def size_for(self, scene: Scene) -> Size:
        return checked_size(self.size or default_size(scene))

    def resolved(self, scene: Scene, extent: Extent, size: Size) -> Scene:
        """Give each automatic default of a scene, such as the camera, one value for a whole run."""
        if self.all_around:
            extent = extent._replace(bulk=None)
        width, height = size
        return extent.resolve(scene, width / height)


class SourceTraits(NamedTuple):
    """How a source's frames may be used."""

    solver: str | None  # the name of the one that makes the frames, if any does
    is_sequential: bool  # a frame can be made only after all the earlier ones
    reads_directly: bool  # `read` gives a whole frame, so none need be stored first
    has_times: bool  # its times are real ones, and not counted from a default rate
    has_own_solids: bool  # its frames hold the poses of its own scene's solids
    has_exact_spacing: bool  # and not an estimate
    video_rates: tuple[float, float]  # the fewest and the most frames a second for its videos


class StoreTarget(NamedTuple):
    """Where a source stores a frame, and whom it tells of the work."""

    manifest: Manifest
    clock: Clock
    on_step: OnFrameStep
    last_number: int  # of the frames that it will be asked for in this pass


class SourceProvenance(NamedTuple):
    """The fields of a `RunRecord` by which a run folder can make its missing frames later."""

    files: list[FrameRef] | None
    pattern: str | None
    defaults: Defaults


class ProbeReader(NamedTuple):
    """How the rows of probes.csv come from a source's stored frames."""

    key_names: tuple[KeyName, ...]  # of the settings that they depend on
    read: Callable[[Path, FrameRef], ProbeColumns]  # from a run folder and one of its frames


class InspectedFrame(NamedTuple):
    """A frame as the source itself has it."""

    number: int
    particles: Particles  # in the files' axes
    attribute_names: list[str] | None = None  # as a file spells them


class Inspection(NamedTuple):
    """The frames that `info` describes."""

    refs: list[FrameRef]
    frames: Iterator[InspectedFrame]  # from the first on, as far as they need no simulating
    why_empty: str | None = None  # explains it, if none of those holds a particle


@dataclass(frozen=True, kw_only=True, eq=False)
class FrameSource(abc.ABC):
    """A list of frames under one resolved scene, and the means to store any of them.

    Its fields never change. What it computes from them, such as a running simulation, is its own,
    and is left behind when it is pickled.

    Attributes:
        given_scene: as the user gave it, with what its files or its run folder add to that.
        scene: the same with every automatic default filled in. Both are in the files' axes.
        extent: of the liquid over all frames.
        size: of the pictures that the camera is framed for.
        refs: its frames, in the order of their numbers.
        survey: what a pass over all frames found, if they exist beforehand.
    """

    given_scene: Scene
    scene: Scene
    extent: Extent
    size: Size
    refs: list[FrameRef]
    backend: str
    device_name: str
    survey: Survey = field(default_factory=Survey)

    # The same for every source

    @functools.cached_property
    def settings(self) -> Settings:
        """The records that the stages read, in the world."""
        return resolve(self.scene)

    @functools.cached_property
    def world(self) -> Scene:
        """The scene in metres with y up, as a `Frame` has it."""
        return world_scene(self.scene)

    @functools.cached_property
    def stage_keys(self) -> StageKeys:
        return StageKeys(self.scene)

    @functools.cached_property
    def device(self) -> torch.device:
        return select_device(self.device_name)

    def stored_frames(self, folder: Path) -> StoredFrames:
        """Return a reader of this source's frames in a run folder."""
        return StoredFrames(folder, self.world, self.backend)

    def with_scene(self, scene: Scene) -> Self:
        """Return this source under a resolved scene that gives the same frames."""
        return replace(self, scene=scene)

    def __getstate__(self) -> dict[str, object]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    # What a kind of source may add

    @property
    def own_manifests(self) -> list[Manifest]:
        """The run folders that hold some of its frames already, and are only read."""
        return []

    @property
    def state_files(self) -> dict[str, CacheKeys]:
        """The files that `store` writes besides the frames, with their cache keys."""
        return {}

    def read(self, ref: FrameRef) -> Frame:
        """Return a frame without storing it. This is for a source that `reads_directly`."""
        raise NotImplementedError

    # What each kind of source must answer

    @property
    @abc.abstractmethod
    def traits(self) -> SourceTraits: ...

    @abc.abstractmethod
    def start(self) -> None:
        """Get ready to make frames. A faulty scene is refused here, before any file changes."""

    @abc.abstractmethod
    def store(self, ref: FrameRef, target: StoreTarget) -> None:
        """Write a frame's particles into a run folder, or raise `UnreadableFrameError`."""

    @abc.abstractmethod
    def sample(self, manifests: Sequence[Manifest]) -> Particles | None:
        """Return some particles with the attributes that the frames have, if those have any.

        Nothing is stored. They may be read from one of the `manifests`.
        """

    @abc.abstractmethod
    def particle_count(self, manifests: Sequence[Manifest]) -> int:
        """Return the number of particles that the source starts with."""

    @abc.abstractmethod
    def ranges(self) -> Ranges:
        """Return each attribute's range over all frames, as far as that is known beforehand."""

    @abc.abstractmethod
    def probe_reader(self, name: str, sample: Callable[[], Particles | None]) -> ProbeReader | None:
        """Return how to read the scene's probes, or None if there is nothing to read.

        A probe that this source cannot serve is noticed or refused, under the source's `name`.
        """

    @abc.abstractmethod
    def notice_ignored(self, keys: Sequence[str]) -> None:
        """Say which of the scene `keys` that a command sets mean nothing to this source."""

    @abc.abstractmethod
    def provenance(self, folder: Path, manifests: Sequence[Manifest]) -> SourceProvenance:
        """Return what the run in `folder` must record. The `manifests` may hold its beginning."""

    @abc.abstractmethod
    def inspect(self) -> Inspection:
        """Return its frames for a description, with no simulating and no storing."""

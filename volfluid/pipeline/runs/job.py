"""A request with its source opened: all that a command knows before it changes anything."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.outputs.work import WorkInputs
from volfluid.pipeline.request import Request, chosen_positions
from volfluid.pipeline.runs.keys import RunKeys
from volfluid.pipeline.sources.source import FrameSource
from volfluid.renderers.cameras.view import Size
from volfluid.resolving.framing import Extent
from volfluid.scene.loader import varied
from volfluid.scene.schema import Scene


@dataclass(frozen=True, eq=False)
class Job:
    """What a command works on. It never changes."""

    request: Request
    source: FrameSource
    name: str  # of the source
    folder: Path  # the run folder to write
    home: Path | None  # the run folder that the request names as its source, if it names one
    origin: str | None  # a digest that tells the source from another of the same name
    chosen_keys: list[str]  # the scene keys that this command sets

    @property
    def scene(self) -> Scene:
        """The resolved scene, in the files' axes."""
        return self.source.scene

    @property
    def extent(self) -> Extent:
        return self.source.extent

    @property
    def size(self) -> Size:
        return self.source.size

    @property
    def refs(self) -> list[FrameRef]:
        """All frames of the source."""
        return self.source.refs

    @functools.cached_property
    def requested_refs(self) -> list[FrameRef]:
        """The frames that the request picks."""
        positions = chosen_positions(self.request.frames, len(self.refs))
        return [self.refs[position] for position in positions]

    @functools.cached_property
    def keys(self) -> RunKeys:
        return RunKeys(self.source)

    @functools.cached_property
    def work_inputs(self) -> WorkInputs:
        """What a task needs, on any machine, to work on one of the stored frames."""
        folder = self.folder.resolve()
        frames = self.source.stored_frames(folder)
        return WorkInputs(folder, frames, self.scene, self.source.settings, self.request.device)

    def notice_ignored_keys(self) -> None:
        """Say which of the keys that the command sets mean nothing to its source."""
        self.source.notice_ignored(self.chosen_keys)

    def varied(self, overrides: Mapping[str, object]) -> Scene:
        """Return the scene with some keys changed, and resolved again for the same run."""
        width, height = self.size
        return self.extent.resolve(varied(self.scene, overrides), width / height)

"""One frame while its files are being made."""

import functools
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from volfluid.core.mesh import Mesh
from volfluid.frame import Frame, device_of, given_surface, restyled, surface_of
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.outputs.panel import Panel
from volfluid.renderers.extensions import surfaced_by
from volfluid.scene.axes import world_scene
from volfluid.scene.schema import Scene

Notes = dict[str, Any]  # what is recorded about a file, such as its scores or its time
_STAGES = {"volume": ["volume"], "mesh": ["volume", "mesh"]}


class FrameWork:
    """A frame, with the volume and the mesh that its outputs share. It is loaded on first use."""

    def __init__(self, folder: Path, number: int, scene: Scene, load: Callable[[], Frame]) -> None:
        self.folder, self.number, self.clock = folder, number, Clock()
        self.scene = scene  # resolved, in the files' axes
        self._load = load
        self._costs: dict[tuple[Hashable, str], float] = {}
        self._frames: dict[Hashable, Frame] = {}
        self.pictures: dict[Hashable, Any] = {}  # those drawn so far, which scoring needs again

    @functools.cached_property
    def frame(self) -> Frame:
        return self._load()

    def _source_frame(self, panel: Panel | None) -> Frame:
        if panel is None or not panel.frames:
            return self.frame
        other = panel.frames[self.number]
        frame = other.load(device_of(self.frame))
        frame.number, frame.time = self.number, self.frame.time  # so that they share the camera
        frame.poses = frame.poses if other.has_poses else self.frame.poses
        return frame

    def frame_for(
        self, scene: Scene, needs: str, panel: Panel | None = None
    ) -> tuple[Frame, float]:
        """Return the frame under `scene`, with its "volume" or "mesh" made, and what those took.

        A `panel` may bring another source's particles, or a user's surface.
        """
        world, own = world_scene(scene), panel.surface if panel else None
        key = world.surface, panel.name if panel and (own or panel.frames) else None
        if key not in self._frames:
            self._frames[key] = restyled(self._source_frame(panel), world)
            if own:
                with self.clock.stage("surfacing"):
                    self._frames[key] = surfaced_by(own, self._frames[key])
            self._costs[key, "own"] = self.clock.last if own else 0.0
        frame, stages = self._frames[key], _STAGES.get(needs, [])
        stages = [] if isinstance(given_surface(frame), Mesh) else stages
        for stage in stages:
            if (key, stage) not in self._costs:
                with self.clock.stage("splatting" if stage == "volume" else "meshing"):
                    _ = frame.volume if stage == "volume" else surface_of(frame)
                self._costs[key, stage] = self.clock.last
        # A user's method computes what it uses itself, and so is charged for just that.
        frame = restyled(frame, world, afresh=needs == "frame")
        frame.whitewater = frame.whitewater if world.whitewater.enabled else None
        return frame, sum(self._costs[key, stage] for stage in ["own", *stages])

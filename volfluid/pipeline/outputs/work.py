"""One frame while its files are being made."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.mesh import Mesh
from volfluid.core.runtime import select_device
from volfluid.frame import Frame
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.layout.frames import StoredFrames
from volfluid.pipeline.layout.records import Notes
from volfluid.pipeline.outputs.variant import MethodVariant
from volfluid.renderers.api.extensions import with_users_surface
from volfluid.renderers.cameras.view import Size
from volfluid.renderers.image import Image
from volfluid.renderers.method import Needs
from volfluid.renderers.renderer import Renderer
from volfluid.scene.axes import Axes
from volfluid.scene.schema import Scene
from volfluid.scene.settings import Settings


@dataclass(frozen=True)
class WorkInputs:
    """What the work on any of a run's stored frames starts from. It can be pickled."""

    folder: Path  # the run folder, as an absolute path
    frames: StoredFrames
    scene: Scene  # resolved, in the files' axes, which the exports have too
    settings: Settings
    device: str

    @property
    def to_files(self) -> Axes:
        """The way from the world to the axes and the unit of the input."""
        return Axes.of(self.scene.input).inverse

    @property
    def file_spacing(self) -> float:
        """The particle spacing in the unit of the input."""
        return self.scene.fluid.spacing or self.to_files.length(self.settings.spacing)


class SurfacedFrame(NamedTuple):
    """A frame that has what a method needs."""

    frame: Frame
    seconds: float  # that its volume and its mesh took, whichever output first asked for them


class DrawnPicture(NamedTuple):
    """A variant's picture of a frame."""

    picture: Image | NDArray[np.uint8]  # or (H, W, 3) sRGB pixels, from a user's file
    timings: Notes  # "ms" with the surface and "ms_drawing" without; none for a user's file


class DrawnView(NamedTuple):
    """One of a ring of views of a frame."""

    frame: Frame  # the renderer keeps the BVH and the lighting for as long as this is held
    turns: float  # about the vertical, from the scene's camera
    image: Image
    depth: Tensor  # (H, W) metres along the camera's axis to the liquid or a solid, and else 0


@dataclass
class _SharedSurface:
    """A frame whose volume and mesh several outputs share, and the seconds that each step took."""

    frame: Frame
    seconds: dict[str, float] = field(default_factory=dict)  # by the clock's stage


class FrameWork:
    """A frame, with all that its outputs share. It is loaded on first use.

    Attributes:
        pictures: those drawn so far, which scoring needs again, by variant, cache key and size.
        last_view: of a dataset, whose picture, mask and depth are three outputs.
    """

    def __init__(self, inputs: WorkInputs, number: int, renderer: Renderer) -> None:
        self.inputs = inputs
        self.number = number
        self.renderer = renderer
        self.clock = Clock()
        self.pictures: dict[tuple[str, str, Size], DrawnPicture] = {}
        self.last_view: DrawnView | None = None
        self._surfaces: dict[tuple[object, str | None], _SharedSurface] = {}

    @functools.cached_property
    def frame(self) -> Frame:
        """The stored frame, under the run's scene."""
        return self.inputs.frames.read(self.number, select_device(self.inputs.device))

    def surfaced(self, needs: Needs, variant: MethodVariant | None = None) -> SurfacedFrame:
        """Return the frame with its volume or its mesh made, if that is what one `needs`.

        A `variant` brings its scene, and maybe another source's particles or a user's surface.
        """
        scene = self.inputs.frames.world if variant is None else variant.scene
        shared = self._shared_surface(scene, variant)
        seconds = shared.seconds.get("surfacing", 0.0)

        data = shared.frame.data
        if not isinstance(data.surface.given, Mesh):
            if needs in ("volume", "mesh"):
                seconds += self._compute_once(shared, "splatting", lambda: data.volume)
            if needs == "mesh":
                seconds += self._compute_once(shared, "meshing", lambda: data.mesh)

        # A user's method computes what it uses itself, and so is charged for just that.
        frame = shared.frame.with_scene(scene, afresh=needs == "frame")
        if not scene.whitewater.enabled:
            frame.whitewater = None
        return SurfacedFrame(frame, seconds)

    def with_mesh(self, mesh: Mesh, variant: MethodVariant) -> Frame:
        """Return the frame under a variant's scene, with a `mesh` in place of its own surface."""
        frame = self.surfaced("particles", replace(variant, surface=None)).frame
        return frame.with_surface(mesh.to(frame.device))

    def _shared_surface(self, scene: Scene, variant: MethodVariant | None) -> _SharedSurface:
        """Return the frame that all variants share whose particles and `[surface]` are the same."""
        has_own_liquid = variant is not None and bool(variant.surface or variant.other_frames)
        key = scene.surface, variant.name if variant and has_own_liquid else None
        if key in self._surfaces:
            return self._surfaces[key]

        frame = self._other_frame(variant) if variant and variant.other_frames else self.frame
        shared = _SharedSurface(frame.with_scene(scene))
        if variant and variant.surface:
            with self.clock.stage("surfacing"):
                shared.frame = with_users_surface(shared.frame, variant.surface)
            shared.seconds["surfacing"] = self.clock.last
        self._surfaces[key] = shared
        return shared

    def _other_frame(self, variant: MethodVariant) -> Frame:
        """Return a further source's frame, at this frame's time so that they share the camera."""
        other = variant.other_frames[self.number]
        frame = other.load(self.frame.device)
        frame.number = self.number
        frame.time = self.frame.time
        if not other.has_poses:
            frame.poses = self.frame.poses
        return frame

    def _compute_once(
        self, shared: _SharedSurface, stage: str, step: Callable[[], object]
    ) -> float:
        """Take a `step` unless it has been taken, and return the seconds that it took."""
        if stage not in shared.seconds:
            with self.clock.stage(stage):
                step()
            shared.seconds[stage] = self.clock.last
        return shared.seconds[stage]

"""One entry of a comparison."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import torch

from volfluid.core.statistics.ranges import Ranges
from volfluid.frame import Frame
from volfluid.pipeline.keys.names import KeyName, Subject, method_key_name
from volfluid.renderers.api.extensions import Extension
from volfluid.renderers.method import Method
from volfluid.scene.schema import Scene

FrameLoad = Callable[[torch.device], Frame]  # reads one stored frame


class OtherFrame(NamedTuple):
    """The frame of a further source that goes with one of the first source's."""

    cache_key: str
    load: FrameLoad
    has_poses: bool  # or else its solids stand where those of the first source do


@dataclass(frozen=True, kw_only=True)
class MethodVariant:
    """A method with its settings, a further source, or a user's own pictures or meshes.

    Attributes:
        name: of its folder, its video and its row of scores.
        label: as a video, a table or a figure shows it.
        spec: what makes it again: "method:key=value", or the folder of external files.
        scene: that it is drawn under, in the world.
        cache_key: of all this.
        method: None for pictures that are read from `files`.
        files: a user's picture or mesh for each frame, by number.
        varied_keys: the scene keys that its `spec` sets.
        surface: a user's function, in place of the splat.
        other_frames: of a further source, by the numbers of the first source's frames.
        has_exact_meshes: its `files` are true surfaces, whose edges are to stay sharp.
        ranges: of the attribute that it colours by, over the whole run.
        has_layers: whether it is drawn with its layers for compositing.
    """

    name: str
    label: str
    spec: str
    scene: Scene
    cache_key: str
    method: Method | None
    files: dict[int, Path] = field(default_factory=dict)
    varied_keys: tuple[str, ...] = ()
    surface: Extension | None = None
    other_frames: dict[int, OtherFrame] = field(default_factory=dict)
    has_exact_meshes: bool = False
    ranges: Ranges = field(default_factory=dict)
    has_layers: bool = False

    @property
    def cache_keys(self) -> dict[KeyName, str]:
        keys = {method_key_name(self.name): self.cache_key}
        for number, frame in self.other_frames.items():
            keys[KeyName(Subject.OTHER_FRAME, self.name, number)] = frame.cache_key
        return keys

    @property
    def draws_surface(self) -> bool:
        """Whether its method draws the liquid's volume or its mesh, and not the particles."""
        return self.method is not None and self.method.needs in ("volume", "mesh")

    def at(self, number: int) -> Self:
        """Return this variant with only one frame's inputs, which is all that a task needs."""
        files = {number: self.files[number]} if number in self.files else {}
        others = {number: self.other_frames[number]} if number in self.other_frames else {}
        return replace(self, files=files, other_frames=others)

"""One entry of a comparison."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import torch

from volfluid.frame import Frame
from volfluid.renderers.context import Method
from volfluid.renderers.extensions import Extension
from volfluid.scene.schema import Scene


class OtherFrame(NamedTuple):
    """The frame of a further source that goes with one of the first source's."""

    cache_key: str
    load: Callable[[torch.device], Frame]
    has_poses: bool  # or else its solids stand where those of the first source do


@dataclass(frozen=True)
class Panel:
    """A method, a variant of one, a further source, or a user's own pictures or meshes."""

    name: str  # of its folder, its video and its row of scores
    label: str
    spec: str  # what makes it again: "method:key=value", or the folder of external files
    scene: Scene
    cache_key: str
    method: Method | None  # None for pictures that are read from `files`
    files: dict[int, Path] = field(default_factory=dict)  # by frame number
    varies: tuple[str, ...] = ()  # the scene keys that a variant sets
    surface: Extension | None = None  # a user's, in place of the splat
    frames: dict[int, OtherFrame] = field(default_factory=dict)  # by the first source's numbers
    is_truth: bool = False  # its `files` are exact meshes, whose edges are to stay sharp
    ranges: dict[str, list[float]] = field(default_factory=dict)  # as `Frame.ranges`
    has_layers: bool = False  # whether it is drawn with its layers for compositing

    @property
    def cache_keys(self) -> dict[str, str]:
        frames = {f"source {self.name} {n}": one.cache_key for n, one in self.frames.items()}
        return {f"method {self.name}": self.cache_key} | frames

    def at(self, number: int) -> "Panel":
        """Return this panel with only one frame's inputs, which is all that a task needs."""
        files = {number: self.files[number]} if number in self.files else {}
        frames = {number: self.frames[number]} if number in self.frames else {}
        return replace(self, files=files, frames=frames)

"""One instant of a run: the public `Frame`, and the plain `FrameData` that renderers draw."""

from typing import Any

from volfluid.frame.frame import Frame
from volfluid.frame.stages import extract_mesh, splat

__all__ = ["Frame", "extract_mesh", "splat"]


def resolved_scene(frame: Frame, aspect: float) -> Any:  # TEMPORARY
    return frame.resolved_scene(aspect)

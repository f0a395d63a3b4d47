"""One instant of a run: the public `Frame`, and the plain `FrameData` that renderers draw."""

from volfluid.frame.frame import Frame
from volfluid.frame.stages import extract_mesh, splat

__all__ = ["Frame", "extract_mesh", "splat"]

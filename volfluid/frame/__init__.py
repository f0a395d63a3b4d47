"""One instant of a run: the public `Frame`, and the plain `FrameData` that renderers draw."""

from typing import TYPE_CHECKING, Any

from volfluid.frame.frame import Frame
from volfluid.frame.stages import extract_mesh, splat

__all__ = ["Frame", "extract_mesh", "splat"]

if TYPE_CHECKING:
    import torch

    from volfluid.core.mesh import Mesh
    from volfluid.core.particles import Particles


# TEMPORARY: all of the functions below
def surface_of(frame: Frame) -> "Mesh":
    return frame.data.mesh


def particles_of(frame: Frame) -> "Particles | None":
    return frame.data.liquid


def device_of(frame: Frame) -> "torch.device":
    return frame.device


def restyled(frame: Frame, scene: Any, *, afresh: bool = False) -> Frame:
    return frame.with_scene(scene, afresh=afresh)


def computed_stage(frame: Frame) -> str:
    return frame.data.surface.stage


def with_surface(frame: Frame, surface: Any) -> Frame:
    return frame.with_surface(surface)


def given_surface(frame: Frame) -> Any:
    return frame.data.surface.given


def frame_extent(frame: Frame) -> Any:
    return frame.extent()


def resolved_scene(frame: Frame, aspect: float) -> Any:
    return frame.resolved_scene(aspect)

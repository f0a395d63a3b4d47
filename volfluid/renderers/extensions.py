"""Users' own render methods, surfaces and depth filters, and the checks of what they return."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.mesh import Mesh
from volfluid.core.particles import as_tensor
from volfluid.core.runtime import floats
from volfluid.frame import Frame, device_of, restyled, with_surface
from volfluid.renderers.camera import held_still
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.image import Image, plain_image
from volfluid.renderers.integrators.adaptive import render_adaptive
from volfluid.renderers.irradiance.layout import unshadowed
from volfluid.volume.volume import Volume

# While a user's method runs: the frame that it was given, and what `render` has drawn since.
nesting: ContextVar[tuple[Frame, list[Image]] | None] = ContextVar("nesting", default=None)


class Extension(NamedTuple):
    """A user's function, with the values of its own parameters."""

    name: str
    function: Callable[..., Any]
    inputs: int  # how many arguments volfluid passes it first
    values: tuple[tuple[str, object], ...] = ()

    @property
    def parameters(self) -> list[inspect.Parameter]:
        every = inspect.signature(self.function).parameters.values()
        by_name = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        return [one for one in list(every)[self.inputs :] if one.kind in by_name]

    def __call__(self, *inputs: object) -> Any:
        return self.function(*inputs, **dict(self.values))


def _checked(
    values: Any, shape: tuple[int, ...], wanted: str, where: Tensor | None = None
) -> Tensor:
    """Return `values` if they are floats of that shape, and finite everywhere or `where`."""
    found = as_tensor(values).detach()
    if tuple(found.shape) == shape and found.is_floating_point():
        found = floats(found if where is None else found.to(where.device))
        if (found if where is None else found[where]).isfinite().all():
            return found
    raise InputError(f"{wanted} of the shape {shape}, got {found.dtype} {tuple(found.shape)}")


def _lent_geometry(context: RenderContext, drawn: list[Image], color: Tensor) -> Image:
    """Return a picture that tells whitewater and transparency where the liquid is."""
    prepared = context.prepared
    if alike := [image for image in drawn if image.color.shape == color.shape]:
        return alike[-1]
    is_cut_out = context.has_layers or context.scene.render.background != "environment"
    if prepared.frame.whitewater is None and not is_cut_out:
        return plain_image(color)
    traceable = prepared.with_liquid(prepared.surface_kind)
    return replace(render_adaptive(context, traceable, unshadowed(prepared)), light=None)


def draw_with(method: Extension, context: RenderContext) -> RawImage:
    """Call a user's method, on a frame whose camera stands where it is at that time."""
    view, given, scene = context.view, context.prepared.frame, context.scene
    still = scene.model_copy(update={"camera": held_still(scene.camera, given.time)})
    frame, drawn = restyled(given, still), list[Image]()
    token = nesting.set((frame, drawn))
    try:
        made = method(frame, (view.width, view.height))
    finally:
        nesting.reset(token)
    wanted = f"method '{method.name}' must return finite linear RGB floats"
    shape = view.height, view.width, 3
    color = _checked(made.color if isinstance(made, Image) else made, shape, wanted)
    if not isinstance(made, Image):
        color = color.to(context.prepared.device)
        made = replace(_lent_geometry(context, drawn, color), noise=None, has_geometry=False)
    return replace(RawImage(**vars(made)), color=color, exposure=context.exposure)


def surfaced_by(surface: Extension, frame: Frame) -> Frame:
    """Return `frame` with the volume or the mesh that a user's function makes of its particles."""
    particles = frame.particles.to(device_of(frame))
    particles._spacing = frame.scene.fluid.spacing or particles.spacing
    made = surface(particles)
    if isinstance(made, Volume):
        return with_surface(frame, made)
    if not hasattr(made, "vertex_normals"):
        raise InputError(
            f"surface '{surface.name}' must return a Volume or a trimesh.Trimesh, got "
            f"{type(made).__name__}"
        )
    if len(made.faces) and made.volume < 0:
        (made := made.copy()).invert()
    return with_surface(frame, Mesh.from_trimesh(made).to(device_of(frame)))


def filter_with(depth_filter: Extension, depth: Tensor, pixel: Tensor) -> Tensor:
    wanted = (
        f"filter '{depth_filter.name}' must return depths that are finite on the liquid, as floats"
    )
    on_liquid: torch.Tensor = depth.isfinite()
    return _checked(depth_filter(depth, pixel), tuple(depth.shape), wanted, on_liquid)

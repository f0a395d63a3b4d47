"""Users' own render methods, surfaces and depth filters, and the checks of what they return."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.mesh import Mesh
from volfluid.core.particles import Values, as_tensor, unchecked_particles
from volfluid.core.runtime import floats
from volfluid.frame import Frame
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.image import Image, plain_image
from volfluid.renderers.integrators.whitted.adaptive import render_adaptive
from volfluid.renderers.irradiance.layout import empty_lighting
from volfluid.scene.settings import SkyPicture
from volfluid.volume.volume import Volume


class Extension(NamedTuple):
    """A user's function, with the values that a variant gives to its own parameters."""

    name: str
    function: Callable[..., Any]
    inputs: int  # how many arguments volfluid passes it first
    values: tuple[tuple[str, object], ...] = ()

    @property
    def parameters(self) -> list[inspect.Parameter]:
        """The function's further parameters that can be given by name."""
        further = list(inspect.signature(self.function).parameters.values())[self.inputs :]
        by_name = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        return [parameter for parameter in further if parameter.kind in by_name]

    def __call__(self, *inputs: object) -> Any:
        return self.function(*inputs, **dict(self.values))


@dataclass
class MethodCall:
    """A user's method while it runs. It may call `vf.render` for a part of its work.

    Attributes:
        frame: the one that it was given. The film adds that frame's whitewater to the method's
            result, so a `render` within the method leaves it out.
        sky: the picture of the sky from `parameters`, which the frame's scene cannot hold.
        drawn: what `render` has returned to the method so far.
    """

    frame: Frame
    sky: SkyPicture | None
    drawn: list[Image] = field(default_factory=list)


running_method: ContextVar[MethodCall | None] = ContextVar("running_method", default=None)


def draw_with(method: Extension, context: RenderContext) -> RawImage:
    """Draw a view by a user's method."""
    frame = context.public_frame()
    call = MethodCall(frame, context.settings.environment.picture)
    token = running_method.set(call)
    try:
        result = method(frame, context.size)
    finally:
        running_method.reset(token)

    demand = f"method '{method.name}' must return finite linear RGB floats"
    shape = context.view.height, context.view.width, 3
    if isinstance(result, Image):
        color = _checked(result.color, shape, demand)
        image = result
    else:
        color = _checked(result, shape, demand).to(context.prepared.device)
        geometry = _stand_in_geometry(context, call.drawn, color)
        image = replace(geometry, noise=None, has_geometry=False)
    return replace(RawImage(**vars(image)), color=color, exposure=context.exposure)


def _stand_in_geometry(context: RenderContext, drawn: list[Image], color: Tensor) -> Image:
    """Return a picture that tells the film where the liquid is, for a method that gave only colour.

    It is the last one of that size that the method drew itself. Failing that it is traced, but only
    if whitewater or a cut-out needs it.
    """
    same_size = [image for image in drawn if image.color.shape == color.shape]
    if same_size:
        return same_size[-1]

    prepared = context.prepared
    is_cut_out = context.has_layers or context.settings.render.background != "environment"
    if prepared.frame.whitewater is None and not is_cut_out:
        return plain_image(color)
    traceable = prepared.with_liquid(prepared.surface_kind)
    traced = render_adaptive(context, traceable, empty_lighting(prepared))
    return replace(traced, light=None)


def with_users_surface(frame: Frame, surface: Extension) -> Frame:
    """Return `frame` with the volume or the mesh that a user's function makes of its particles."""
    own = frame.particles
    spacing = frame.scene.fluid.spacing or own.spacing
    attributes = dict(own.attributes)
    result = surface(
        unchecked_particles(own.positions, own.velocities, spacing, own.ids, attributes)
    )
    if isinstance(result, Volume):
        return frame.with_surface(result)
    if not hasattr(result, "vertex_normals"):  # which saves importing trimesh
        raise InputError(
            f"surface '{surface.name}' must return a Volume or a trimesh.Trimesh, got "
            f"{type(result).__name__}"
        )

    is_inside_out = len(result.faces) > 0 and result.volume < 0
    if is_inside_out:
        result = result.copy()
        result.invert()
    return frame.with_surface(Mesh.from_trimesh(result).to(frame.device))


def filter_with(depth_filter: Extension, depth: Tensor, pixel_width: Tensor) -> Tensor:
    """Smooth an (H, W) `depth` by a user's filter."""
    demand = (
        f"filter '{depth_filter.name}' must return depths that are finite on the liquid, as floats"
    )
    on_liquid = depth.isfinite()
    return _checked(depth_filter(depth, pixel_width), tuple(depth.shape), demand, on_liquid)


def _checked(
    values: Values, shape: tuple[int, ...], demand: str, where: Tensor | None = None
) -> Tensor:
    """Return `values` as float32, if they have that shape and are finite everywhere or `where`."""
    tensor = as_tensor(values).detach()
    if tuple(tensor.shape) == shape and tensor.is_floating_point():
        if where is None:
            tensor = floats(tensor)
            is_finite = tensor.isfinite().all()
        else:
            tensor = floats(tensor.to(where.device))
            is_finite = tensor[where].isfinite().all()
        if is_finite:
            return tensor
    raise InputError(f"{demand} of the shape {shape}, got {tensor.dtype} {tuple(tensor.shape)}")

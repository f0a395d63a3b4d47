"""`scatter`: single scattering in the volume, over a backdrop that has the volume's shadow."""

from dataclasses import replace

from volfluid.core.errors import InputError
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.features import TRIANGLES
from volfluid.renderers.integrators.single_scattering import march_volume
from volfluid.renderers.irradiance.illumination import light_through_medium
from volfluid.renderers.media.density import density_grid
from volfluid.renderers.method import Method
from volfluid.scene.materials import Material


def _draw(context: RenderContext) -> RawImage:
    if context.prepared.surface_kind == TRIANGLES:
        raise InputError("scatter draws a volume, and this surface is a mesh; use raymarch")
    density = density_grid(context.prepared)
    behind, light = backdrop(context, light_through_medium(context.prepared, density))
    image, transmitted = march_volume(context, density)
    return replace(image, color=image.color + transmitted * behind, light=light)


_MEDIUM = [f"material.{key}" for key in Material.model_fields if key != "ior"]
METHOD = Method(_draw, "volume", reads=(*_MEDIUM, "surface", "render.step", "render.sun_step"))

"""`scatter`: single scattering in the volume, over a backdrop that has the volume's shadow."""

from dataclasses import replace

from volfluid.core.errors import InputError
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.features import Features
from volfluid.renderers.integrators.photon_mapping import light_through_medium
from volfluid.renderers.integrators.single_scattering import march_volume
from volfluid.renderers.method import Method
from volfluid.renderers.prepared_media import density_grid
from volfluid.scene.tables.materials import OpticsTable

# It bends no light, so it reads all of `[material]` but the index of refraction.
_MEDIUM_KEYS = [f"material.{key}" for key in OpticsTable.model_fields if key != "ior"]


def _draw(context: RenderContext) -> RawImage:
    prepared = context.prepared
    if prepared.surface_kind == Features.TRIANGLES:
        raise InputError("scatter draws a volume, and this surface is a mesh; use raymarch")

    density = density_grid(prepared)
    behind, light = backdrop(context, light_through_medium(prepared, density))
    scattered, transmittance = march_volume(context, density)
    return replace(scattered, color=scattered.color + transmittance * behind, light=light)


METHOD = Method(
    _draw,
    needs="volume",
    reads=(*_MEDIUM_KEYS, "surface", "render.step", "render.sun_step"),
    version=3,
)

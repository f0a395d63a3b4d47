"""`scatter`: single scattering in the volume, over a backdrop that has the volume's shadow."""

from dataclasses import replace

from volfluid.core.errors import InputError
from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Static, kernel, qd, schedule
from volfluid.renderers.camera import View, pixel_ray
from volfluid.renderers.context import Method, RenderContext
from volfluid.renderers.image import RawImage
from volfluid.renderers.lighting.caustics import few_lights
from volfluid.renderers.lighting.photons import Photons, empty_photons
from volfluid.renderers.lighting.sun import DirectionalLight
from volfluid.renderers.transport.backdrop import backdrop
from volfluid.renderers.transport.single_scattering import march_volume
from volfluid.renderers.world.dense_grid import DenseGrid, grid_span
from volfluid.renderers.world.density import column_density, density_grid, shading_density
from volfluid.renderers.world.features import TRIANGLES, WITHOUT_LIQUID
from volfluid.renderers.world.hit import MISS
from volfluid.renderers.world.intersect import World, intersect_solids
from volfluid.renderers.world.materials import medium_of
from volfluid.renderers.world.media import LIQUID, transmittance
from volfluid.scene.materials import Material


@kernel(shapes=WITHOUT_LIQUID)
def _attenuate_sun(
    world: World, shapes: Static, density: DenseGrid, view: View, step: float, out: Photons
) -> None:
    """Send a photon straight through the medium from each pixel of the sun's `view`."""
    schedule(Cost.HEAVY)
    for photon in range(view.width * view.height):
        o, d = pixel_ray(view, photon % view.width + 0.5, photon // view.width + 0.5)
        hit = intersect_solids(world, shapes, o, d)
        depth = column_density(density, o, d, hit.distance, step)
        enter, _leave = grid_span(density, o, d)
        out.position[photon] = o + qd.select(hit.distance < FAR, hit.distance, 0.0) * d
        out.normal[photon] = hit.normal
        out.power[photon] = transmittance(medium_of(world.materials, LIQUID).extinction, depth)
        out.primitive[photon] = float(qd.select(depth > 1e-3, hit.primitive, MISS))
        out.coverage[photon], out.depth[photon] = float(depth > 1e-3), enter


def _draw(context: RenderContext) -> RawImage:
    if context.prepared.surface_kind == TRIANGLES:
        raise InputError("scatter draws a volume, and this surface is a mesh; use raymarch")
    prepared = context.prepared
    density = density_grid(prepared)
    shading = shading_density(prepared, density)

    def shoot(_: DirectionalLight, view: View) -> Photons:
        photons, step = empty_photons(view, prepared.device), context.scene.render.sun_step / 2
        _attenuate_sun(*prepared.without_liquid, shading, view, step, photons)
        return photons

    sunlit = few_lights(prepared, shoot, 1.5)
    image, transmitted = march_volume(context, density)
    return replace(image, color=image.color + transmitted * backdrop(context, sunlit)[0])


_MEDIUM = [f"material.{key}" for key in Material.model_fields if key != "ior"]
METHOD = Method(_draw, "volume", reads=(*_MEDIUM, "surface", "render.step", "render.sun_step"))

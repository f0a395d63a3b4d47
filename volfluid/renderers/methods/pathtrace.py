"""`pathtrace`: the reference, which converges to the true picture of the surface."""

from dataclasses import replace

from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.film.exposure import exposure_for
from volfluid.renderers.integrators.passes import surface_sampler, volume_sampler
from volfluid.renderers.integrators.progressive import converged
from volfluid.renderers.method import Method


def _draw(context: RenderContext) -> RawImage:
    sampler = surface_sampler if context.scene.material.has_surface else volume_sampler
    geometry, sample = sampler(context)
    if context.scene.render.view != "color":
        return geometry
    camera, settings = context.scene.camera, context.scene.render
    is_blurred, has_surface = bool(camera.shutter or camera.aperture), sampler is surface_sampler
    is_cut_out = is_blurred and has_surface and settings.background == "transparent"
    color, noise, (mask, alpha) = converged(sample, geometry, settings, is_cut_out=is_cut_out)
    if not (is_blurred and has_surface):  # smoke has no first hit to count
        mask = exposure_for(context, geometry)(geometry).mask if is_blurred else geometry.mask
    covered = alpha if has_surface else None
    image = replace(
        geometry, color=color, noise=noise, mask=mask, coverage=covered, is_exposed=True
    )
    return replace(image, alpha=alpha) if is_cut_out else image


_READS = "surface", "material", "render.step", "render.samples", "render.noise", "render.seed"
METHOD = Method(_draw, "volume", reads=_READS, traces_whitewater=True)

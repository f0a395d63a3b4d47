"""`pathtrace`: the reference, which converges to the true picture of the surface."""

from dataclasses import replace

from volfluid.renderers.context import Method, RenderContext
from volfluid.renderers.image import RawImage
from volfluid.renderers.transport.delta_tracking import volume_sampler
from volfluid.renderers.transport.path_tracer import surface_sampler
from volfluid.renderers.transport.progressive import converged


def _draw(context: RenderContext) -> RawImage:
    sampler = surface_sampler if context.scene.material.has_surface else volume_sampler
    geometry, sample = sampler(context)
    if context.scene.render.view != "color":
        return geometry
    color, noise = converged(sample, geometry, context.scene.render)
    return replace(geometry, color=color, noise=noise)


_READS = "surface", "material", "render.step", "render.samples", "render.noise", "render.seed"
METHOD = Method(_draw, "volume", reads=_READS, version=2)

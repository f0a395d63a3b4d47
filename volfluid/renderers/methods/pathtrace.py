"""`pathtrace`: the reference, a path tracer whose caustics come from photons.

Its noise goes to zero, but these biases stay:

- The sun's image, whether direct, mirrored or refracted, is a wide spot whose brightness is capped.
- Caustics are kept in maps. Their texels have a least size, which on the floor grows with the
  distance from the casters, and the floor's outermost map has an edge.
- Plastic casts no caustic.
- A photon or a path that stays trapped, as in the wall of a glass, is dropped after a set number of
  hits. `integrators/photon.py` and `integrators/path/integrator.py` have those limits.
"""

from dataclasses import replace

from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.film.blur import blur_for
from volfluid.renderers.integrators.path.passes import liquid_passes, smoke_passes
from volfluid.renderers.integrators.path.progressive import sample_until_converged
from volfluid.renderers.method import Method


def _draw(context: RenderContext) -> RawImage:
    if context.settings.material.has_surface:
        return _draw_liquid(context)
    return _draw_smoke(context)


def _draw_liquid(context: RenderContext) -> RawImage:
    """Trace paths through a surface. With blur, their first hits give the mask and the alpha."""
    render = context.settings.render
    geometry, run_pass = liquid_passes(context)
    if render.view != "color":
        return geometry

    is_cut_out = context.has_blur and render.background == "transparent"
    picture = sample_until_converged(run_pass, geometry, render, is_cut_out=is_cut_out)
    image = replace(
        geometry,
        color=picture.color,
        noise=picture.noise,
        foreground_share=picture.foreground_share,
        is_blurred=True,
    )
    if context.has_blur:
        image = replace(image, mask=picture.mask)
    if is_cut_out:
        image = replace(image, alpha=picture.foreground_share)
    return image


def _draw_smoke(context: RenderContext) -> RawImage:
    """Trace paths through a medium. It has no first hit to count, so the film blurs its mask."""
    render = context.settings.render
    geometry, run_pass = smoke_passes(context)
    if render.view != "color":
        return geometry

    picture = sample_until_converged(run_pass, geometry, render, is_cut_out=False)
    image = replace(geometry, color=picture.color, noise=picture.noise, is_blurred=True)
    if context.has_blur:
        blur = blur_for(context, geometry)
        image = replace(image, mask=blur(geometry).mask)
    return image


METHOD = Method(
    _draw,
    needs="volume",
    reads=("surface", "material", "render.step", "render.samples", "render.noise", "render.seed"),
    traces_whitewater=True,
    version=3,
)

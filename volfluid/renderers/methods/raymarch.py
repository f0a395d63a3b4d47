"""`raymarch`: Whitted's tracer over the volume's level set, with caustics and ambient light."""

import functools

from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.integrators.photon_mapping import traced_lighting
from volfluid.renderers.integrators.whitted.adaptive import Detail, render_adaptive
from volfluid.renderers.method import TRACED_LIQUID, Method


def _draw(context: RenderContext, detail: Detail = Detail.FULL) -> RawImage:
    prepared = context.prepared
    traceable = prepared.with_liquid(prepared.surface_kind)
    light = traced_lighting(prepared, traceable)
    return render_adaptive(context, traceable, light, detail)


METHOD = Method(
    _draw,
    needs="volume",
    reads=(*TRACED_LIQUID, "render.step"),
    refracts=True,
    traces_whitewater=True,
    has_gradients=True,
    version=3,
)
# A quicker and rougher picture, for the viewer while its camera moves.
DRAFT = METHOD._replace(draw=functools.partial(_draw, detail=Detail.DRAFT), has_gradients=False)

"""`raymarch`: the branching tracer over the volume's level set, with caustics and ambient light."""

import functools

from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.integrators.adaptive import Detail, render_adaptive
from volfluid.renderers.irradiance.illumination import traced_lighting
from volfluid.renderers.method import TRACED_LIQUID, Method


def _draw(context: RenderContext, detail: Detail = Detail.FULL) -> RawImage:
    traceable = context.prepared.with_liquid(context.prepared.surface_kind)
    return render_adaptive(context, traceable, traced_lighting(context.prepared, traceable), detail)


METHOD = Method(
    _draw,
    "volume",
    reads=(*TRACED_LIQUID, "render.step"),
    refracts=True,
    traces_whitewater=True,
    has_gradients=True,
)
DRAFT = METHOD._replace(draw=functools.partial(_draw, detail=Detail.DRAFT))

"""`raymarch`: the branching tracer over the volume's level set, with caustics and ambient light."""

from volfluid.renderers.context import TRACED_LIQUID, Method, RenderContext
from volfluid.renderers.image import RawImage
from volfluid.renderers.transport.adaptive import render_adaptive
from volfluid.renderers.transport.illumination import traced_lighting


def _draw(context: RenderContext) -> RawImage:
    traceable = context.prepared.with_liquid(context.prepared.surface_kind)
    return render_adaptive(context, traceable, traced_lighting(context.prepared, traceable))


METHOD = Method(_draw, "volume", reads=(*TRACED_LIQUID, "render.step"), traces_whitewater=True)

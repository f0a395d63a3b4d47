"""`mesh-trace`: the optics and the light of `raymarch`, over the triangles of the mesh."""

from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.features import TRIANGLES
from volfluid.renderers.integrators.adaptive import render_adaptive
from volfluid.renderers.irradiance.illumination import traced_lighting
from volfluid.renderers.method import TRACED_LIQUID, Method


def _draw(context: RenderContext) -> RawImage:
    traceable = context.prepared.with_liquid(TRIANGLES)
    return render_adaptive(context, traceable, traced_lighting(context.prepared, traceable))


METHOD = Method(_draw, "mesh", reads=TRACED_LIQUID, refracts=True, traces_whitewater=True)

"""`mesh-trace`: the optics and the light of `raymarch`, over the triangles of the mesh."""

from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.features import Features
from volfluid.renderers.integrators.photon_mapping import traced_lighting
from volfluid.renderers.integrators.whitted.adaptive import render_adaptive
from volfluid.renderers.method import TRACED_LIQUID, Method


def _draw(context: RenderContext) -> RawImage:
    traceable = context.prepared.with_liquid(Features.TRIANGLES)
    light = traced_lighting(context.prepared, traceable)
    return render_adaptive(context, traceable, light)


METHOD = Method(
    _draw, needs="mesh", reads=TRACED_LIQUID, refracts=True, traces_whitewater=True, version=3
)

"""TEMPORARY"""

from volfluid.renderers.context import RenderContext


def instant(context: RenderContext, share: float) -> RenderContext:
    return context.at_shutter_time(share)

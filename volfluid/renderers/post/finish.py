"""What follows every method: alpha, the lens and the shutter, whitewater, and overlays."""

from dataclasses import fields, replace

from volfluid.renderers.context import Method, RenderContext
from volfluid.renderers.image import Image, plain_image
from volfluid.renderers.post.alpha import with_alpha
from volfluid.renderers.post.color_bar import with_color_bar
from volfluid.renderers.post.debug_views import debug_view
from volfluid.renderers.post.exposure import exposed
from volfluid.renderers.post.whitewater import with_whitewater


def finished(context: RenderContext, method: Method, *, whitewater: bool) -> Image:
    """Return the method's picture as it is shown."""
    prepared, settings = context.prepared, context.scene.render
    raw, camera = method.draw(context), context.scene.camera
    image = Image(*(getattr(raw, field.name) for field in fields(Image)))
    if settings.view != "color":
        return debug_view(context, image, raw.counts)
    if settings.background == "transparent" and image.alpha is None:
        image = with_alpha(context, image)
    if (
        (camera.shutter or camera.aperture)
        and not raw.is_exposed
        and method.needs not in ("frame", "texture")
    ):
        image = exposed(context, image)
    if whitewater and prepared.frame.whitewater:
        image = with_whitewater(context, image, is_traced=method.traces_whitewater)
    if not image.has_geometry:  # it was only lent for the steps above
        image = replace(plain_image(image.color), exposure=image.exposure, alpha=image.alpha)
    return image if raw.color_bar is None else with_color_bar(image, raw.color_bar)

"""A frame's whitewater, lit once for all views."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from volfluid.renderers.lighting.foam import make_foam, radiances
from volfluid.renderers.lighting.irradiance import Lighting
from volfluid.renderers.lighting.layout import light_view, unshadowed
from volfluid.renderers.lighting.sky import load_sky
from volfluid.renderers.world.prepared import PreparedFrame
from volfluid.renderers.world.streaks import streaks_of


def whitewater_colors(prepared: PreparedFrame) -> Tensor:
    """Return the radiance of each particle of the frame's whitewater."""

    def compute() -> Tensor:
        plain, sky = unshadowed(prepared), load_sky(prepared.scene.environment, prepared.device)
        view = light_view(prepared, plain.sun, 1.5) or plain.sun_view
        skylight = tuple(np.add(sky.irradiance, plain.open_fill).tolist())
        return radiances(prepared, streaks_of(prepared), plain.sun, skylight, view)

    return prepared.cached("whitewater", compute)


def with_foam(prepared: PreparedFrame, light: Lighting) -> Lighting:
    """Add the frame's whitewater, for a tracer."""
    if not prepared.frame.whitewater:
        return light
    foam = prepared.cached(
        "foam", lambda: make_foam(prepared, streaks_of(prepared), whitewater_colors(prepared))
    )
    return replace(light, foam=foam)

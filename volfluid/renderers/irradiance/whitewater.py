"""A frame's whitewater, lit once for all views."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from volfluid.core.pytorch.transfer import constant
from volfluid.renderers.irradiance.foam import make_foam, radiances
from volfluid.renderers.irradiance.layout import light_view, unshadowed
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.lights.sky import load_sky
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.prepared_media import streaks_of

# Metres of liquid that light crosses in foam, as the mean of an exponential distribution. It is
# chosen by eye, and makes coffee's foam tan and wine's pink.
_FILMS = 0.003


def whitewater_colors(prepared: PreparedFrame) -> Tensor:
    """Return the radiance of each particle of the frame's whitewater."""

    def compute() -> Tensor:
        plain, sky = unshadowed(prepared), load_sky(prepared.scene.environment, prepared.device)
        view = light_view(prepared, plain.sun, 1.5) or plain.sun_view
        skylight = tuple(np.add(sky.irradiance, plain.open_fill).tolist())
        white = radiances(prepared, streaks_of(prepared), plain.sun, skylight, view)
        absorption = prepared.material.absorption or (0.0, 0.0, 0.0)
        return white.mul_(constant(tuple(1 / (1 + _FILMS * a) for a in absorption), white.device))

    return prepared.cached("whitewater", compute)


def with_foam(prepared: PreparedFrame, light: Lighting) -> Lighting:
    """Add the frame's whitewater, for a tracer."""
    if not prepared.frame.whitewater:
        return light
    foam = prepared.cached(
        "foam", lambda: make_foam(prepared, streaks_of(prepared), whitewater_colors(prepared))
    )
    return replace(light, foam=foam)

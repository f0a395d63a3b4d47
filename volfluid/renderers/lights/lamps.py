"""A sky's lamps as a light: many directional lights, of which a sample picks one."""

import numpy as np

from volfluid.core.maths.inline import FAR, load_vec
from volfluid.core.runtime import Floats, Vec, func, qd
from volfluid.renderers.lights.directional import HIGHLIGHT_RADIUS
from volfluid.renderers.lights.sample import LightKind, LightSample, LightSources
from volfluid.solids.transforms import Array

_POINT = 6  # floats: a direction and an irradiance


def _parameters(sources: LightSources) -> list[Array]:
    """Return the number of lamp points and then the points, if the sky has any."""
    points = np.hstack([sources.lamps.directions, sources.lamps.irradiances])
    return [np.append(len(points), points)] if len(points) else []


@func
def _sample(table: Floats, first: int, point: Vec, u: float, v: float) -> LightSample:
    """Pick a point by `u`. They are equally bright, so this samples the lamps by their power."""
    count = int(table[first])
    chosen = first + 1 + _POINT * qd.min(int(u * count), count - 1)
    direction = load_vec(table, chosen)
    irradiance = load_vec(table, chosen + 3)
    return LightSample(direction, FAR, irradiance, 1.0 / count, HIGHLIGHT_RADIUS)


KIND = LightKind(_parameters, _sample)

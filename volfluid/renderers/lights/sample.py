"""What every kind of light provides: its parameters on the host, and a sample in a kernel."""

from collections.abc import Callable
from typing import NamedTuple

from volfluid.core.runtime import Floats, Vec, struct
from volfluid.renderers.lights.sky_maps import LampPoints
from volfluid.scene.settings import EnvironmentSettings
from volfluid.solids.transforms import Array


@struct
class LightSample:
    """Light that arrives at a point from one direction, unless something is in the way.

    A surface with the BSDF f reflects f cos θ `radiance` / `pdf`, on average over the samples.
    """

    direction: Vec  # unit, toward the light
    distance: float  # to it; FAR for a light that is infinitely far away
    radiance: Vec  # for a light of no extent, the irradiance on a surface that faces it
    pdf: float  # per steradian, and never 0. For a light of no extent, the chance of this sample
    angular_radius: float  # by which it widens its highlight on a rough surface


class LightSources(NamedTuple):
    """All that a scene's lights are made from."""

    environment: EnvironmentSettings
    lamps: LampPoints  # of its sky
    spacing: float  # a position p in the world is (p - origin) / spacing in a kernel
    origin: Array


class LightKind(NamedTuple):
    """A kind of light. Its module defines one as `KIND`, which `light_set.py` lists."""

    # Returns the parameters of each light of this kind that shines, as a flat array.
    parameters: Callable[[LightSources], list[Array]]
    # A `@func` of (table, first, point, u, v). The light's parameters start at `table[first]`, and
    # u and v are uniform numbers.
    sample: Callable[[Floats, int, Vec, float, float], LightSample]

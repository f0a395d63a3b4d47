"""The light that a turbid liquid scatters into a ray, from the grids of a frame's `Lighting`."""

import math

from volfluid.core.runtime import Vec, func, qd, vec
from volfluid.renderers.irradiance.maps import Lighting, unmapped_skylight
from volfluid.renderers.irradiance.subsurface_light import dense_radiance, unshadowed_entering
from volfluid.renderers.media.dense_grid import grid_vec
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.media.phase import henyey_greenstein
from volfluid.renderers.shapes.hit import Ray

_OPAQUE_DEPTH = 6.0  # an optical depth past which nothing shows
_LONGEST_MARCH = 1e3  # spacings
_MOST_STEPS = 48
_USUAL_FLOOR = 0.35  # its reflectance, for guessing the light from below
_MEAN_COSINE = 0.5  # on the lit side of a ball

# The layers of `Lighting.beams`.
_FLUENCE = 0
_FLOW = 1


@func
def scattered_sun(light: Lighting, medium: Medium, point: Vec, direction: Vec) -> Vec:
    """Return the lights' fluence at a `point` in a haze, times the phase function toward a ray.

    Beams that cross have less flow than fluence, and together they scatter more evenly.
    """
    fluence = grid_vec(light.beams, _FLUENCE, point)
    flow = grid_vec(light.beams, _FLOW, point)
    alignment = qd.min(flow.norm() / (fluence.y + 1e-12), 1.0)
    cosine = -direction.dot(flow.normalized(1e-12))
    return fluence * henyey_greenstein(medium.anisotropy * alignment, cosine)


@func
def dense_light(light: Lighting, ior: float, ray: Ray, normal: Vec) -> Vec:
    """Return the radiance that a dense liquid sends back along a ray that has just entered it."""
    direct = unshadowed_entering(light.subsurface, light.key, light.fill, normal, ior)

    on_floor = light.open_fill + light.key.irradiance * light.key.direction.y
    from_floor = qd.max(_USUAL_FLOOR * on_floor, 0.0) * (0.5 - 0.5 * normal.y)
    ambient_guess = unmapped_skylight(light, normal) + from_floor

    return dense_radiance(light.subsurface, ray, normal, direct, ambient_guess)


@func
def deep_light(light: Lighting, ior: float, sunlit: float) -> Vec:
    """Return the radiance of a white cloud within the liquid, averaged over its sides.

    `sunlit` is the share of the direct light that reaches it.
    """
    on_floor = light.open_fill + light.key.irradiance * qd.max(light.key.direction.y, 0.0)
    from_floor = _USUAL_FLOOR * (light.skylight + on_floor)
    ambient = 0.5 * (light.skylight + from_floor)
    direct = sunlit * _MEAN_COSINE * (light.open_fill + light.key.irradiance)
    return ior**2 * (ambient + direct) / math.pi


@func
def haze_light(light: Lighting, medium: Medium, ray: Ray, distance: float) -> Vec:
    """Return the radiance that a hazy liquid scatters into a ray along a `distance`.

    The lights' beams scatter once, by the phase function. For all other light, scattering forward
    is as good as none and the rest is even, so that fades by the transport coefficient.
    """
    transport = light.subsurface.transport
    length = qd.min(distance, _OPAQUE_DEPTH / transport.min(), _LONGEST_MARCH)
    cells = (
        0.5 * length * (light.beams.scale + light.subsurface.grid.scale)
    )  # the mean of the two grids
    steps = qd.min(int(cells) + 1, _MOST_STEPS)
    single_per_step = transmittance(medium.extinction, length / steps)
    diffuse_per_step = transmittance(transport, length / steps)

    # Each weight is the extinction times the integral of the transmittance over one step.
    single_weight = 1.0 - single_per_step
    diffuse_weight = 1.0 - diffuse_per_step
    single = vec(0.0)
    diffuse = vec(0.0)
    for step in range(steps):
        point = ray.origin + (step + 0.5) * length / steps * ray.direction
        single += single_weight * scattered_sun(light, medium, point, ray.direction)
        diffuse += diffuse_weight * grid_vec(light.subsurface.grid, 0, point)
        single_weight *= single_per_step
        diffuse_weight *= diffuse_per_step

    single /= qd.max(medium.extinction, 1e-12)
    diffuse *= (1.0 - medium.anisotropy) / (4 * math.pi * transport)
    return medium.scattering * (single + diffuse)

"""What the Whitted and the path integrator both work out at a surface."""

from volfluid.core.runtime import Vec, func, qd
from volfluid.renderers.bsdfs.bsdf import BSDF
from volfluid.renderers.lights.sky import MIRRORED, WITH_BLURRED_LAMPS
from volfluid.renderers.shapes.hit import AIR, LIQUID, Hit, Ray, is_glass_medium


@func
def is_on_wet_glass(hit: Hit) -> int:
    """Tell whether a hit is on glass that has the liquid outside it."""
    return int(hit.outside == LIQUID and is_glass_medium(hit.inside))


@func
def is_rough_in_air(ray: Ray, bsdf: BSDF) -> int:
    """Tell whether a surface can have highlights. Under liquid, the lights arrive refracted."""
    return int(bsdf.alpha > 0.0 and ray.medium == AIR)


@func
def normal_against(hit: Hit, direction: Vec) -> Vec:
    """Return the hit's normal, on the side that a ray along `direction` moves away from."""
    return qd.select(hit.normal.dot(direction) < 0.0, hit.normal, -hit.normal)


@func
def added_blur(blur: float, bsdf: BSDF) -> float:
    """Return a ray's angular blur after one more surface: the root of the sum of all their α²."""
    return float(qd.sqrt(blur**2 + bsdf.alpha**2))


@func
def specular_sky_part(blur: float) -> int:
    """Return the version of the sky that a ray sees once it has been reflected or refracted."""
    return int(qd.select(blur > 0.0, WITH_BLURRED_LAMPS, MIRRORED))

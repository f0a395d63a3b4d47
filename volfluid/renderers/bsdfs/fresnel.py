"""Fresnel's equations, and Snell's law."""

from volfluid.core.runtime import Vec, func, qd

_GRAZING_COSINE = 1e-3  # a shading normal may face slightly away from the ray that hit it


@func
def _split_direction(direction: Vec, normal: Vec) -> tuple[float, Vec]:
    """Return the cosine of incidence, and the part of `direction` that lies in the surface."""
    cos_in = qd.math.clamp(-direction.dot(normal), _GRAZING_COSINE, 1.0)
    return cos_in, direction - direction.dot(normal) * normal


@func
def reflect(direction: Vec, normal: Vec) -> Vec:
    """Return the mirror direction. `normal` faces the arriving ray."""
    cos_in, tangential = _split_direction(direction, normal)
    return (tangential + cos_in * normal).normalized()


@func
def fresnel_dielectric(direction: Vec, normal: Vec, eta: float) -> tuple[float, Vec, Vec]:
    """Return the Fresnel reflectance, the mirror direction and the refracted direction.

    `normal` faces the arriving ray, and `eta` is the index before the surface over that behind it.
    The reflectance is exact for unpolarised light, (r_s² + r_p²) / 2, and is 1 under total internal
    reflection.
    """
    cos_in, tangential = _split_direction(direction, normal)
    reflectance = 1.0
    refracted = direction
    cos_out_squared = 1.0 - eta * eta * (1.0 - cos_in * cos_in)
    if cos_out_squared > 0.0:
        cos_out = qd.sqrt(cos_out_squared)
        r_s = (eta * cos_in - cos_out) / (eta * cos_in + cos_out)
        r_p = (cos_in - eta * cos_out) / (cos_in + eta * cos_out)
        reflectance = 0.5 * (r_s * r_s + r_p * r_p)
        refracted = (eta * tangential - cos_out * normal).normalized()
    return reflectance, reflect(direction, normal), refracted


@func
def fresnel_schlick(normal_reflectance: Vec, cosine: float) -> Vec:
    """Return Schlick's (1994) approximation of the reflectance, at the cosine of incidence."""
    grazing = (1.0 - qd.math.clamp(cosine, 0.0, 1.0)) ** 5
    return normal_reflectance + (1.0 - normal_reflectance) * grazing

"""The light that comes back out of a dense mixture, from a stack of layers (Kubelka, 1954).

Diffusion is solved only for one grey liquid, the `grey_stand_in`. That gives the shading of the
surface. The stack along each ray then gives the colour.
"""

import functools
from dataclasses import replace

import numpy as np

from volfluid.core.runtime import Vec, func, qd, struct, vec
from volfluid.renderers.media.dense_grid import grid_span
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.media.mixture import ALBEDO_STEPS, Mixture, absorption_at, scattering_at
from volfluid.renderers.media.turbidity import half_space_optics
from volfluid.renderers.shapes.hit import Ray
from volfluid.scene.settings import MaterialSettings, MixtureSettings
from volfluid.solids.transforms import Array
from volfluid.volume.mixture import deep_reflectance

# Between these depths, in spacings, the light at the surface gives way to the light within.
_SKIN_START = 2.0
_SKIN_END = 6.0
# A cloud's shadow on itself is sampled at these two distances toward the sun.
_NEAR_SHADOW_TAP = 1.5
_FAR_SHADOW_TAP = 4.5
_DIFFUSE_DIMMING = 0.4  # light that diffuses through an optical depth τ falls as 1 / (1 + this x τ)
_LEAST_TRANSMITTANCE = 0.01  # of the layers so far, below which no further one is added
# The stand-in's reduced scattering per spacing is at least this: twice what makes a liquid dense.
_STAND_IN_SCATTERING = 1.5
_STAND_IN_ABSORPTION = 0.01  # at most, over its scattering


@struct
class LayerStack:
    """What a ray finds in a mixture, as deep as light comes back from."""

    transmittance: Vec  # the share that passes unscattered
    skin_factor: Vec  # what comes back from near the surface, over what the stand-in sends
    deep_reflectance: Vec  # of what lies deeper
    sun_visibility: float  # the share of the sun that reaches those deeper layers


@struct
class _Slab:
    """How some layers reflect and transmit diffuse light."""

    front_reflectance: Vec
    back_reflectance: Vec
    transmittance: Vec


def grey_stand_in(mixture: MixtureSettings, spacing: float) -> MaterialSettings | None:
    """Return a grey, dense liquid that spreads light as the whitest one does, if any scatters."""
    whitest = max(mixture.materials, key=lambda material: sum(material.scattering))
    if not whitest.scatters:
        return None

    scattering = float(np.mean(whitest.scattering))
    absorption = min(*whitest.absorption, _STAND_IN_ABSORPTION * scattering)
    reduced_scattering = scattering * spacing * (1 - whitest.anisotropy)
    thickening = max(_STAND_IN_SCATTERING / reduced_scattering, 1.0)
    absorption *= thickening
    scattering *= thickening
    return replace(
        whitest,
        absorption=(absorption, absorption, absorption),
        scattering=(scattering, scattering, scattering),
    )


@functools.lru_cache(maxsize=8)
def albedo_table(anisotropy: float, ior: float) -> Array:
    """Return the albedo of a half space under a refracting surface.

    The entries are for even steps, from 0 to 1, of the reflectance that it has with no surface.
    """
    s = np.linspace(1, 0, 1000)  # van de Hulst's similarity parameter
    s = np.interp(np.linspace(0, 1, ALBEDO_STEPS), deep_reflectance(s), s).clip(1e-3)
    single_scattering_albedos = (1 - s**2) / (1 - anisotropy * s**2)
    return half_space_optics(tuple(single_scattering_albedos), anisotropy, ior).albedo


@func
def _half_space_reflectance(absorption: Vec, transport: Vec) -> Vec:
    """The twin of `volume.mixture.deep_reflectance`."""
    s = qd.sqrt(qd.max((absorption + 1e-9) / (transport + 1e-9), 1e-4))
    return (1.0 - s) * (1.0 - 0.139 * s) / (1.0 + 1.17 * s)


@func
def _uniform_layer(absorption: Vec, transport: Vec, thickness: float) -> _Slab:
    half_space = _half_space_reflectance(absorption, transport)
    absorbed = qd.max(absorption / (transport + 1e-9), 1e-4)
    decay = transport * qd.sqrt(3.0 * absorbed / (1.0 + 2.0 * absorbed))  # as `Turbidity.decay`
    fading = transmittance(decay, thickness)

    interreflection = 1.0 / (1.0 - (half_space * fading) ** 2)
    reflectance = half_space * (1.0 - fading * fading) * interreflection
    return _Slab(reflectance, reflectance, fading * (1.0 - half_space**2) * interreflection)


@func
def _add_layer(slab: _Slab, layer: _Slab) -> tuple[_Slab, Vec]:
    """Put a uniform `layer` behind `slab`. Also return what the front's reflectance gains."""
    interreflection = 1.0 / (1.0 - slab.back_reflectance * layer.front_reflectance)
    front_gain = slab.transmittance**2 * layer.front_reflectance * interreflection
    back_gain = layer.transmittance**2 * slab.back_reflectance * interreflection
    both = _Slab(
        front_reflectance=slab.front_reflectance + front_gain,
        back_reflectance=layer.back_reflectance + back_gain,
        transmittance=slab.transmittance * layer.transmittance * interreflection,
    )
    return both, front_gain


@func
def _sun_visibility(mixture: Mixture, anisotropy: float, point: Vec, toward_sun: Vec) -> float:
    """Estimate the share of the sun that diffuses to a point through the cloud around it."""
    scattering = 0.0
    tap = 0
    while tap < 2:  # a `for` would become slow SIMD gathers
        distance = qd.select(tap, _FAR_SHADOW_TAP, _NEAR_SHADOW_TAP)
        scattering += scattering_at(mixture, point + distance * toward_sun).y
        tap += 1
    optical_depth = scattering * (1.0 - anisotropy) * (_FAR_SHADOW_TAP - _NEAR_SHADOW_TAP)
    return 1.0 / (1.0 + _DIFFUSE_DIMMING * optical_depth)


@func
def _relative_albedo(mixture: Mixture, reflectance: Vec) -> Vec:
    """Interpolate `mixture.albedos` at each channel's reflectance."""
    place = qd.math.clamp(reflectance, 0.0, 0.999) * (ALBEDO_STEPS - 1)
    albedo = vec(0.0)
    for channel in qd.static(range(3)):
        row = int(place[channel])
        fraction = place[channel] - row
        albedo[channel] = qd.math.mix(mixture.albedos[row], mixture.albedos[row + 1], fraction)
    return albedo


@func
def stack_layers(
    mixture: Mixture, medium: Medium, ray: Ray, distance: float, toward_sun: Vec
) -> LayerStack:
    """Stack the layers along a ray that has just entered the liquid, up to `distance`.

    What diffuses through all of them meets a half space of their mean. So a uniform liquid gets
    the colour of a half space, and it is the stand-in that says how much light a thin part loses.
    """
    _enter, leave = grid_span(mixture.grid, ray.origin, ray.direction)
    end = qd.min(distance, leave)
    cell = 1.0 / mixture.grid.scale

    slab = _Slab(vec(0.0), vec(0.0), vec(1.0))
    absorption_depth = vec(0.0)
    transport_depth = vec(0.0)
    deep_part = vec(0.0)  # of the slab's reflectance
    sunlit_deep_part = 0.0  # summed over the channels
    t = 0.0
    while t < end and slab.transmittance.max() > _LEAST_TRANSMITTANCE:
        thickness = qd.min(qd.select(t < _SKIN_START, 0.5 * cell, cell), end - t)
        point = ray.origin + (t + 0.5 * thickness) * ray.direction
        absorption = absorption_at(mixture, point)
        transport = absorption + (1.0 - medium.anisotropy) * scattering_at(mixture, point)
        slab, gain = _add_layer(slab, _uniform_layer(absorption, transport, thickness))
        absorption_depth += absorption * thickness
        transport_depth += transport * thickness
        t += thickness

        deep_gain = gain * qd.math.smoothstep(_SKIN_START, _SKIN_END, t)
        if deep_gain.sum() > 1e-4:
            visibility = _sun_visibility(mixture, medium.anisotropy, point, toward_sun)
            deep_part += deep_gain
            sunlit_deep_part += deep_gain.sum() * visibility

    unscattered = qd.select(t >= end, transmittance(transport_depth, 1.0), 0.0)
    scattered = 1.0 - unscattered
    backing = _half_space_reflectance(absorption_depth, transport_depth)
    from_backing = slab.transmittance**2 * backing / (1.0 - slab.back_reflectance * backing)
    reflectance = (slab.front_reflectance + from_backing) * scattered
    deep_share = deep_part / (slab.front_reflectance + 1e-9)
    albedo = _relative_albedo(mixture, reflectance / qd.max(scattered, 1e-6))
    return LayerStack(
        transmittance=unscattered,
        skin_factor=scattered * albedo * (1.0 - deep_share),
        deep_reflectance=reflectance * deep_share,
        sun_visibility=sunlit_deep_part / (deep_part.sum() + 1e-9),
    )

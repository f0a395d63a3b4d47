"""A liquid whose absorption and scattering change from place to place. Lengths are in spacings."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import lattice
from volfluid.core.neighbours.interpolation import interpolate
from volfluid.core.runtime import Floats, Vec, func, qd, struct, vec
from volfluid.core.transfer import blank, upload
from volfluid.renderers.media.dense_grid import DenseGrid, grid_span, grid_vec, no_grid
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.media.turbidity import LEAST_REACH, deep_body
from volfluid.renderers.shapes.hit import Ray
from volfluid.renderers.textures.images import soften
from volfluid.scene.defaults import mixed_materials
from volfluid.scene.materials import Material
from volfluid.scene.schema import Scene
from volfluid.solids.shapes import Array
from volfluid.volume.mixture import coefficients, deep_reflectance

_ABSORPTION, _SCATTERING = range(2)  # the grid's layers
_STRIDE = 1.0  # cells between a ray's samples
_OPAQUE = 12.0  # an optical depth
_SKIN = 2.0, 6.0  # the depths between which the surface's light gives way to that within
_TOWARD_SUN = 1.5, 4.5  # where a cloud's shadow on itself is sampled
_SOFT_SHADOW = 0.4  # light that diffuses through an optical depth τ falls as 1 / (1 + this x τ)
_ALBEDOS = 33
_LEAST_DENSE = 1.5  # reduced scattering


@dataclass
class Mixture:
    """The liquid's coefficients. For one material, the grid is `no_grid`."""

    grid: DenseGrid  # absorption, and then scattering
    albedos: Floats  # the `albedo_table` over the albedo of the `stand_in`


@struct
class Column:
    """What a ray finds in a mixture, as far as light comes back along it."""

    left: Vec  # the share that passes unscattered
    near: Vec  # what comes back from near the surface, over what the stand-in would send
    deep: Vec  # the reflectance of what lies deeper
    sunlit: float  # the share of the sun that reaches that


def one_material(device: torch.device) -> Mixture:
    return Mixture(no_grid(device), blank((_ALBEDOS,), device))


def stand_in(scene: Scene, spacing: float) -> Material | None:
    """Return a grey, dense liquid that spreads light as the whitest one does, if any scatters."""
    whitest = max(mixed_materials(scene), key=lambda one: sum(one.scattering or ()))
    if not whitest.scatters:
        return None
    scattering, absorption = np.mean(whitest.scattering or 0), min(whitest.absorption or ())
    denser = max(_LEAST_DENSE / (scattering * spacing * (1 - whitest.anisotropy)), 1.0)
    grey = min(absorption, 0.01 * scattering) * denser, scattering * denser
    return whitest.model_copy(
        update={"absorption": (float(grey[0]),) * 3, "scattering": (float(grey[1]),) * 3}
    )


@functools.lru_cache(maxsize=8)
def albedo_table(g: float, ior: float) -> Array:
    """Return a deep body's albedo under a surface, for even steps of its reflectance with none."""
    s = np.linspace(1, 0, 1000)
    s = np.interp(np.linspace(0, 1, _ALBEDOS), deep_reflectance(s), s).clip(1e-3)
    return deep_body((1 - s**2) / (1 - g * s**2), g, ior)[1]


def mixture_grid(grid: DenseGrid, x: Tensor, shares: Tensor, scene: Scene) -> DenseGrid:
    """Fill `grid` from the shares of the particles at `x`. They go on past the surface."""
    counts = grid.nx, grid.ny, grid.nz
    nodes = lattice(counts, x.device).float() / grid.scale + upload(grid.corner, x.device)
    parts = []
    for some in shares.split(3, 1):
        found, far = interpolate(x, torch.nn.functional.pad(some, (0, 3 - some.shape[1])), nodes)
        parts.append(found[:, : some.shape[1]])
    sums = torch.cat([*parts, torch.ones_like(nodes[:, :1])], 1) * ~far[:, None]
    for _ in range(2):  # or single particles would show
        sums = soften(soften(sums.view(*counts, -1)).view(grid.nx, 1, -1)).view(len(nodes), -1)
    means = (sums[:, :-1] + 1e-4 * shares.mean(0)) / (sums[:, -1:] + 1e-4)
    absorption, scattering = coefficients(means, scene)
    transport = absorption + scattering * (1 - scene.material.anisotropy)
    decay = (3 * absorption * transport).sqrt().minimum(transport).amin(1, keepdim=True)
    thinning = (decay * LEAST_REACH).clamp_min(1) ** (scattering.sum(1, keepdim=True) > 0)
    return replace(grid, values=(torch.stack([absorption, scattering]) / thinning).view(-1))


@func
def is_mixed(mixture: Mixture) -> int:
    return int(mixture.grid.nx > 2)


@func
def local_medium(mixture: Mixture, medium: Medium, point: Vec) -> Medium:
    """Return `medium` with the coefficients at a point."""
    scattering = grid_vec(mixture.grid, _SCATTERING, point)
    extinction = grid_vec(mixture.grid, _ABSORPTION, point) + scattering
    return Medium(medium.ior, extinction, scattering, medium.anisotropy)


@func
def fly(
    mixture: Mixture, medium: Medium, ray: Ray, limit: float, channel: Vec, depth: float
) -> tuple[float, Medium, Vec]:
    """Follow a ray until `channel` · ∫ scattering reaches `depth`, or else to its `limit`.

    Return that distance, or FAR; the mean medium on the way; and the scattering at its end. The
    coefficients are linear between samples, so a flight is as likely one way as the other.
    """
    _enter, leave = grid_span(mixture.grid, ray.origin, ray.direction)
    end, t, stride, found = qd.min(limit, leave), 0.0, 0.0, FAR
    extinction, scattering, before = vec(0.0), vec(0.0), medium
    while True:
        after = local_medium(mixture, medium, ray.origin + (t + stride) * ray.direction)
        first, last = before.scattering.dot(channel), after.scattering.dot(channel)
        share, left = 1.0, depth - scattering.dot(channel)
        if 0.5 * (first + last) * stride > left:
            root = qd.sqrt(qd.max(first * first + 2.0 * (last - first) * left / stride, 0.0))
            share = 2.0 * left / ((first + root) * stride + 1e-20)
            found = t + share * stride
        after.extinction = qd.math.mix(before.extinction, after.extinction, share)
        after.scattering = qd.math.mix(before.scattering, after.scattering, share)
        extinction += 0.5 * share * stride * (before.extinction + after.extinction)
        scattering += 0.5 * share * stride * (before.scattering + after.scattering)
        t, before = t + share * stride, after
        stride = qd.min(_STRIDE / mixture.grid.scale, end - t)
        if found < FAR or stride < 1e-4 or (depth == FAR and extinction.min() > _OPAQUE):
            break
    mean = before
    if t > 1e-6:
        mean = Medium(medium.ior, extinction / t, scattering / t, medium.anisotropy)
    return found, mean, before.scattering


@func
def mean_medium(mixture: Mixture, medium: Medium, ray: Ray, distance: float) -> Medium:
    """Return the even medium that is as opaque over a `distance`."""
    _flight, mean, _last = fly(mixture, medium, ray, distance, vec(0.0), FAR)
    return mean


@func
def _deep_reflectance(absorption: Vec, transport: Vec) -> Vec:
    """`deep_reflectance` in a kernel."""
    s = qd.sqrt(qd.max((absorption + 1e-9) / (transport + 1e-9), 1e-4))
    return (1.0 - s) * (1.0 - 0.139 * s) / (1.0 + 1.17 * s)


@func
def look_into(mixture: Mixture, medium: Medium, ray: Ray, distance: float, sun: Vec) -> Column:
    """Stack the layers along a ray from the surface, as Kubelka (1954) does.

    What diffuses through all of them meets a deep body of their mean. So an even liquid gets a deep
    body's colour, and the stand-in's glow says how much light a thin part loses.
    """
    _enter, leave = grid_span(mixture.grid, ray.origin, ray.direction)
    end, stride, t = qd.min(distance, leave), _STRIDE / mixture.grid.scale, 0.0
    absorbed, depth, passed = vec(0.0), vec(0.0), vec(1.0)
    front, back, deep, sunlit = vec(0.0), vec(0.0), vec(0.0), 0.0
    while t < end and passed.max() > 0.01:
        step = qd.min(stride * qd.select(t < _SKIN[0], 0.5, 1.0), end - t)
        point = ray.origin + (t + 0.5 * step) * ray.direction
        absorption = grid_vec(mixture.grid, _ABSORPTION, point)
        transport = absorption + (1.0 - medium.anisotropy) * grid_vec(
            mixture.grid, _SCATTERING, point
        )
        whole, share = _deep_reflectance(absorption, transport), absorption / (transport + 1e-9)
        share = qd.max(share, 1e-4)
        e = transmittance(transport * qd.sqrt(3.0 * share / (1.0 + 2.0 * share)), step)
        echo = 1.0 / (1.0 - (whole * e) ** 2)
        reflected, through = whole * (1.0 - e * e) * echo, e * (1.0 - whole**2) * echo
        echo = 1.0 / (1.0 - back * reflected)
        gained = passed**2 * reflected * echo
        front, back = front + gained, reflected + through**2 * back * echo
        passed, t = passed * through * echo, t + step
        absorbed, depth = absorbed + absorption * step, depth + transport * step
        gained *= qd.math.smoothstep(_SKIN[0], _SKIN[1], t)
        if gained.sum() > 1e-4:
            above, tap = 0.0, 0
            while tap < 2:
                way = qd.select(tap, _TOWARD_SUN[1], _TOWARD_SUN[0])
                above += grid_vec(mixture.grid, _SCATTERING, point + way * sun).y
                tap += 1
            above *= (1.0 - medium.anisotropy) * (_TOWARD_SUN[1] - _TOWARD_SUN[0])
            deep, sunlit = deep + gained, sunlit + gained.sum() / (1.0 + _SOFT_SHADOW * above)
    left, below = transmittance(depth, 1.0), _deep_reflectance(absorbed, depth)
    left *= float(t >= end)
    total = (front + passed**2 * below / (1.0 - back * below)) * (1.0 - left)
    share = deep / (front + 1e-9)
    at, near = (
        qd.math.clamp(total / qd.max(1.0 - left, 1e-6), 0.0, 0.999) * (_ALBEDOS - 1),
        1.0 - left,
    )
    for k in qd.static(range(3)):
        row = int(at[k])
        near[k] *= qd.math.mix(mixture.albedos[row], mixture.albedos[row + 1], at[k] - row)
    return Column(left, near * (1.0 - share), total * share, sunlit / (deep.sum() + 1e-9))

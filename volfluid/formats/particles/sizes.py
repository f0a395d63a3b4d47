"""Each particle's own size, from the attribute that a file gives for it.

Tools disagree on what a radius means. So the values count only relative to each other, and their
scale comes from the number density.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.particles import RELATIVE_SIZE, Particles
from volfluid.core.statistics.spacing import neighbourhoods, plane_of
from volfluid.formats.labels import first_named, plain_name

_LENGTHS = (
    plain_name(RELATIVE_SIZE), "particlespacing", "radius", "radii", "particleradius", "pscale",
    "widths", "width", "diameter",
)  # fmt: skip
_VOLUMES = "volume", "volumes", "vol", "particlevolume", "volumetricmeasure"
_MASSES = "mass", "masses", "m"
_DENSITIES = "density", "rho", "rhop", "restdensity", "rho0"
_ALIKE = 1.1  # sizes within this ratio are one size
_NEIGHBOURS = 64  # over which the room of a particle is measured
_BALANCED = 0.06  # of a neighbourhood's radius: an offset of its centroid that still counts as none
_SAME_VOLUME = 0.03  # the spread of log volumes below which nothing can be told


class Sizes(NamedTuple):
    """What a frame says of its particles' sizes."""

    name: str  # of the attribute
    lengths: NDArray[Any]  # (N,) in a unit of their own

    @property
    def differ(self) -> bool:
        return bool(self.lengths.max(initial=0) > _ALIKE * self.lengths.min(initial=np.inf))

    def usual_range(self) -> tuple[float, float]:
        """Return the finest size that is common, and the coarsest that has 5 % of the volume."""
        ordered = np.sort(self.lengths[self.lengths > 0])
        volume_so_far = np.cumsum(ordered**3)
        finest = ordered[len(ordered) // 20]
        coarsest = ordered[volume_so_far >= 0.95 * volume_so_far[-1]][0]
        return float(finest), float(coarsest)


def _volumes_by_mass(mass: NDArray[Any], density: NDArray[Any] | None) -> NDArray[Any]:
    """Use the median density of each mass, since SPH's own falls at the surface."""
    if density is None or not ((mass > 0) & (density > 0)).all():
        return mass
    kinds, kind = np.unique((20 * np.log(mass)).round(), return_inverse=True)  # in steps of 5 %
    usual = np.array([np.median(density[kind == k]) for k in range(len(kinds))])
    return np.asarray(mass / usual[kind])


def stated_sizes(particles: Particles) -> Sizes | None:
    """Return the sizes in a radius, a volume or a mass, if the particles have a sound one."""
    scalars = {
        name: rows for name, rows in particles.attributes.items() if rows.shape[1:] in ((), (1,))
    }

    def values(name: str) -> NDArray[Any]:
        return scalars[name].detach().cpu().double().numpy().ravel()

    name = first_named(scalars, _LENGTHS + _VOLUMES + _MASSES)
    if name is None:
        return None
    found = values(name)
    if not (np.isfinite(found) & (found >= 0)).all() or not found.any():
        return None
    if plain_name(name) in _MASSES:
        density = first_named(scalars, _DENSITIES)
        found = _volumes_by_mass(found, None if density is None else values(density))
    low, high = particles.positions.detach().aminmax(dim=0)
    dimensions = 2 if bool(torch.eq(low, high).any()) else 3
    return Sizes(name, found if plain_name(name) in _LENGTHS else found ** (1 / dimensions))


def follow_the_spacing(particles: Particles, sizes: Sizes) -> bool:
    """Tell whether larger particles lie farther apart, unless nothing shows either way.

    Within the liquid, the room that a particle has must rise with the mean stated volume around it.
    """
    has_size = sizes.lengths > 0
    points = particles.positions.detach().cpu().double().numpy()[has_size]
    lengths = sizes.lengths[has_size]
    if len(points) <= _NEIGHBOURS:
        return True

    near = neighbourhoods(points)
    dimensions = 3 if plane_of(near) is None else 2
    radius = near.distance[:, _NEIGHBOURS]
    weight = np.clip(1 - (near.distance / (radius[:, None] + 1e-300)) ** 2, 0, None) ** 2
    total_weight = weight.sum(1)
    weight /= total_weight[:, None]

    # At the surface the neighbours lie to one side, and the room cannot be measured.
    centroid_offset = np.linalg.norm(np.einsum("nk,nkc->nc", weight, near.offsets), axis=1)
    allowed_offset = max(np.quantile(centroid_offset / radius, 0.25), _BALANCED)
    inside = (centroid_offset <= allowed_offset * radius) & (radius > 0)

    log_room = np.log(radius[inside] ** dimensions / total_weight[inside])
    log_volume = np.log((weight * lengths[near.members] ** dimensions).sum(1)[inside])
    if not inside.any() or log_volume.std() < _SAME_VOLUME:
        return True
    # The slope of the regression is 1 for true sizes, and 0 for sizes that mean something else.
    slope = np.cov(log_room, log_volume, bias=True)[0, 1] / log_volume.var()
    return bool(slope > 0.5)

"""Each particle's own size, from the attribute that a file gives for it.

Tools disagree on what a radius means. So the values count only relative to each other, and their
scale comes from the number density.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.particles import RELATIVE_SIZE, Particles
from volfluid.core.spacing import neighbourhoods, plane_of
from volfluid.formats.labels import first_named, plain

_LENGTHS = (
    plain(RELATIVE_SIZE), "particlespacing", "radius", "radii", "particleradius", "pscale",
    "widths", "width", "diameter",
)  # fmt: skip
_VOLUMES = "volume", "volumes", "vol", "particlevolume", "volumetricmeasure"
_MASSES, _DENSITIES = ("mass", "masses", "m"), ("density", "rho", "rhop", "restdensity", "rho0")
_ALIKE = 1.1  # sizes within this ratio are one size
_NEAREST = 32


class Sizes(NamedTuple):
    """What a frame says of its particles' sizes."""

    name: str  # of the attribute
    lengths: NDArray[Any]  # (N,) in a unit of their own

    @property
    def differ(self) -> bool:
        return bool(self.lengths.max(initial=0) > _ALIKE * self.lengths.min(initial=np.inf))

    def ends(self) -> tuple[float, float]:
        """Return the finest size that is common, and the coarsest that has 5 % of the volume."""
        ordered = np.sort(self.lengths[self.lengths > 0])
        share = np.cumsum(ordered**3)
        return float(ordered[len(ordered) // 20]), float(ordered[share >= 0.95 * share[-1]][0])


def _volumes_by_mass(mass: NDArray[Any], density: NDArray[Any] | None) -> NDArray[Any]:
    """Use the median density of each mass, since SPH's own falls at the surface."""
    if density is None or not ((mass > 0) & (density > 0)).all():
        return mass
    kinds, kind = np.unique((20 * np.log(mass)).round(), return_inverse=True)
    usual = np.array([np.median(density[kind == k]) for k in range(len(kinds))])
    return np.asarray(mass / usual[kind])


def stated_sizes(particles: Particles) -> Sizes | None:
    """Return the sizes in a radius, a volume or a mass, if the particles have a sound one."""
    scalars = {
        name: rows for name, rows in particles.attributes.items() if rows.shape[1:] in ((), (1,))
    }

    def values(name: str) -> NDArray[Any]:
        return scalars[name].detach().cpu().double().numpy().ravel()

    if (name := first_named(scalars, _LENGTHS + _VOLUMES + _MASSES)) is None:
        return None
    found = values(name)
    if not (np.isfinite(found) & (found >= 0)).all() or not found.any():
        return None
    if plain(name) in _MASSES:
        density = first_named(scalars, _DENSITIES)
        found = _volumes_by_mass(found, None if density is None else values(density))
    low, high = particles.positions.detach().aminmax(dim=0)
    dimensions = 2 if bool(torch.eq(low, high).any()) else 3
    return Sizes(name, found if plain(name) in _LENGTHS else found ** (1 / dimensions))


def fit_the_density(particles: Particles, sizes: Sizes) -> bool:
    """Tell whether larger particles lie farther apart, unless nothing shows either way.

    Within the liquid, the room that a particle has must rise with the mean volume around it.
    """
    points, lengths = particles.positions.detach().cpu().double().numpy(), sizes.lengths
    points, lengths = points[lengths > 0], lengths[lengths > 0]
    if len(points) <= 2 * _NEAREST:
        return True
    near = neighbourhoods(points)
    dimensions, radius = 3 if plane_of(near) is None else 2, near.distance[:, 2 * _NEAREST]
    weight = np.clip(1 - (near.distance / (radius[:, None] + 1e-300)) ** 2, 0, None) ** 2
    weight /= (total := weight.sum(1))[:, None]
    lopsided = np.linalg.norm(np.einsum("nk,nkc->nc", weight, near.offsets), axis=1)
    inside = (lopsided <= max(np.quantile(lopsided / radius, 0.25), 0.06) * radius) & (radius > 0)
    room = np.log(radius[inside] ** dimensions / total[inside])
    claimed = np.log((weight * lengths[near.members] ** dimensions).sum(1)[inside])
    if not inside.any() or claimed.std() < 0.03:
        return True
    return bool(np.cov(room, claimed, bias=True)[0, 1] > 0.5 * claimed.var())

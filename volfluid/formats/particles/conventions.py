"""What holds for all frames of a sequence: the spacing, the unit of sizes, and parking places."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import torch

from volfluid.core.crowding import Place, describe_parked, is_at, parked_places
from volfluid.core.particles import RELATIVE_SIZE, Particles, mapped, sizes_of
from volfluid.core.spacing import estimate_spacing
from volfluid.formats.particles.sizes import fit_the_density, stated_sizes

_COARSEST = 2.0  # spacings: the splat's blur reaches no farther than such a particle needs


class Conventions(NamedTuple):
    """How a simulator writes its particles."""

    parked: Sequence[Place] = ()
    size_scale: float | None = None  # the stated size of a particle that is one unit of length wide


class FirstLook(NamedTuple):
    """What a few frames show."""

    spacing: float | None
    conventions: Conventions
    notices: list[str]


def _in_use(particles: Particles, parked: Sequence[Place]) -> Particles:
    points = particles.positions.detach().cpu().numpy()
    if not (unused := is_at(points, [*parked, *parked_places(points)])).any():
        return particles
    kept = torch.from_numpy(~unused).to(particles.positions.device)
    return mapped(particles, lambda rows: rows[kept])


def conformed(particles: Particles, conventions: Conventions, spacing: float | None) -> Particles:
    """Leave out the parked particles, and give the others their sizes in units of `spacing`."""
    particles, scale = _in_use(particles, conventions.parked), conventions.size_scale
    if scale and spacing and (sizes := stated_sizes(particles)):
        relative = torch.from_numpy(sizes.lengths / (scale * spacing)).float()
        particles = mapped(particles, lambda rows: rows)
        particles.attributes[RELATIVE_SIZE] = relative.to(particles.positions.device)
    return particles


def first_look(frames: Iterable[Particles], *, needs_spacing: bool = True) -> FirstLook:
    """Find the conventions of some frames, one at a time."""
    parked, notices, ignored = list[Place](), dict[str, str](), None
    spacings, scales, ends = [], [], []
    for given in frames:
        points = given.positions.detach().cpu().numpy()
        if places := [place for place in parked_places(points) if place not in parked]:
            said = f"{describe_parked(points, places)}; they are taken as unused, and left out"
            parked += places
            notices.setdefault("parked", said)
        particles = _in_use(given, parked)
        is_ready = particles._spacing is not None and sizes_of(particles) is not None
        sizes = None if is_ready else stated_sizes(particles)
        if sizes and sizes.differ and not fit_the_density(particles, sizes):
            ignored = f"its '{sizes.name}' is not used, since it does not follow the spacing"
        elif sizes and sizes.differ:
            ends.append(sizes.ends())
            relative = torch.from_numpy(sizes.lengths / ends[-1][0])
            if finest := estimate_spacing(particles.positions, relative):
                scales.append(ends[-1][0] / finest)
                notices["sizes"] = f"the particles differ in size, and each gets its '{sizes.name}'"
                continue
        if needs_spacing and (spacing := particles.spacing):
            spacings.append(spacing)
    if scales:
        finest, coarsest = min(low for low, _ in ends), max(high for _, high in ends)
        spacings = [max(finest, coarsest / _COARSEST) / median(scales)]
    elif ignored:
        notices["sizes"] = ignored
    spacing = float(f"{median(spacings):.4g}") if spacings else None
    scale = float(f"{median(scales):.6g}") if scales else None
    return FirstLook(spacing, Conventions(parked, scale), list(notices.values()))

"""What holds for all frames of a sequence: the spacing, the unit of sizes, and parking places.

Some simulators write a fixed number of particles, and park the unused ones at a single point.
"""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import torch

from volfluid.core.particles import RELATIVE_SIZE, Particles, known_spacing, map_tensors, sizes_of
from volfluid.core.statistics.crowding import Place, describe_parked, is_at, parked_places
from volfluid.core.statistics.spacing import estimate_spacing
from volfluid.formats.particles.sizes import follow_the_spacing, stated_sizes

_COARSEST = 2.0  # spacings: the splat's blur reaches no farther than such a particle needs


class Conventions(NamedTuple):
    """How a simulator writes its particles."""

    parked: Sequence[Place] = ()
    size_scale: float | None = None  # the stated size of a particle that is one unit of length wide


class FrameSurvey(NamedTuple):
    """What a sample of a sequence's frames shows."""

    spacing: float | None
    conventions: Conventions
    notices: list[str]


def _without_parked(particles: Particles, parked: Sequence[Place]) -> Particles:
    """Leave out the particles at the known parking places, and at any others of this frame."""
    points = particles.positions.detach().cpu().numpy()
    is_parked = is_at(points, [*parked, *parked_places(points)])
    if not is_parked.any():
        return particles
    kept = torch.from_numpy(~is_parked).to(particles.positions.device)
    return map_tensors(particles, lambda rows: rows[kept])


def apply_conventions(
    particles: Particles, conventions: Conventions, spacing: float | None
) -> Particles:
    """Leave out the parked particles, and give the others their sizes in units of `spacing`."""
    particles = _without_parked(particles, conventions.parked)
    if not conventions.size_scale or not spacing:
        return particles
    sizes = stated_sizes(particles)
    if sizes is None:
        return particles
    relative = torch.from_numpy(sizes.lengths / (conventions.size_scale * spacing)).float()
    sized = map_tensors(particles, lambda rows: rows)  # a copy that shares the tensors
    sized.attributes[RELATIVE_SIZE] = relative.to(sized.positions.device)
    return sized


class _Surveyor:
    """Collects what frames show of their conventions, one frame at a time."""

    def __init__(self) -> None:
        self._parked: list[Place] = []
        self._spacings: list[float] = []  # of the frames whose particles have one size
        # Of the other frames: the finest and the coarsest size, and the size of a unit of length.
        self._size_ranges: list[tuple[float, float]] = []
        self._size_scales: list[float] = []
        self._notices: dict[str, str] = {}  # by topic
        self._unused_sizes: str | None = None  # an attribute that is not taken for the sizes

    def add(self, frame: Particles, *, needs_spacing: bool) -> None:
        self._add_parking_places(frame)
        particles = _without_parked(frame, self._parked)
        has_mixed_sizes = self._add_sizes(particles)
        if needs_spacing and not has_mixed_sizes and particles.spacing:
            self._spacings.append(particles.spacing)

    def _add_parking_places(self, frame: Particles) -> None:
        points = frame.positions.detach().cpu().numpy()
        places = [place for place in parked_places(points) if place not in self._parked]
        if places:
            self._parked += places
            notice = f"{describe_parked(points, places)}; they are taken as unused, and left out"
            self._notices.setdefault("parked", notice)

    def _add_sizes(self, particles: Particles) -> bool:
        """Measure the sizes that the particles state. Tell whether they differ, and can be used."""
        if known_spacing(particles) is not None and sizes_of(particles) is not None:
            return False  # they are relative to a known spacing already
        sizes = stated_sizes(particles)
        if sizes is None or not sizes.differ:
            return False
        if not follow_the_spacing(particles, sizes):
            self._unused_sizes = sizes.name
            return False

        finest, coarsest = sizes.usual_range()
        self._size_ranges.append((finest, coarsest))
        relative = torch.from_numpy(sizes.lengths / finest)
        finest_spacing = estimate_spacing(particles.positions, relative)
        if not finest_spacing:
            return False
        self._size_scales.append(finest / finest_spacing)
        self._notices["sizes"] = f"the particles differ in size, and each gets its '{sizes.name}'"
        return True

    def result(self) -> FrameSurvey:
        """Return the medians, rounded so that they read well in a scene file."""
        notices = list(self._notices.values())
        if self._size_scales:
            scale = median(self._size_scales)
            finest = min(low for low, _ in self._size_ranges)
            coarsest = max(high for _, high in self._size_ranges)
            spacing = max(finest, coarsest / _COARSEST) / scale
            conventions = Conventions(self._parked, float(f"{scale:.6g}"))
            return FrameSurvey(float(f"{spacing:.4g}"), conventions, notices)

        if self._unused_sizes:
            notices.append(
                f"its '{self._unused_sizes}' is not used, since it does not follow the spacing"
            )
        usual = float(f"{median(self._spacings):.4g}") if self._spacings else None
        return FrameSurvey(usual, Conventions(self._parked), notices)


def survey_frames(frames: Iterable[Particles], *, needs_spacing: bool = True) -> FrameSurvey:
    """Find the conventions of some frames, with only one of them in memory at a time."""
    surveyor = _Surveyor()
    for frame in frames:
        surveyor.add(frame, needs_spacing=needs_spacing)
    return surveyor.result()

"""The body forces on smoke. Each is found at the cells' centres, and added to the velocity."""

import math

import torch
from torch import Tensor

from volfluid.core.maths.noise import perlin_on_lattice
from volfluid.core.pytorch.transfer import to_device
from volfluid.solvers.smoke.confinement import confinement_force
from volfluid.solvers.smoke.model import SmokeModel, SmokeState
from volfluid.solvers.smoke.staggered import StaggeredGrid, add_from_cells

_UP = 1  # the axis
_SAMPLES_PER_WAVE = 4  # of the noise, which is interpolated between them
# The noise drifts this way through its lattice, in 2D and in 3D. The arbitrary numbers keep
# it off the lattice's lines, as the offset keeps it off the nodes, where Perlin's noise is 0.
_DRIFT_DIRECTIONS = {2: (0.1, 0.0, 1.0), 3: (0.1, -0.3, 1.0)}
_NOISE_OFFSET = 0.37


def add_buoyancy(model: SmokeModel, state: SmokeState, dt: float) -> None:
    """Lift the air in proportion to its smoke: the Boussinesq approximation."""
    settings = model.settings
    add_from_cells(state.velocity, _UP, state.density * (settings.buoyancy / settings.cell * dt))


def add_confinement(model: SmokeModel, state: SmokeState, dt: float) -> None:
    """Spin up the small vortices that advection damps."""
    changes = confinement_force(state.velocity, model.settings.vorticity * dt, model.backend)
    for axis, change in enumerate(changes):
        add_from_cells(state.velocity, axis, change)


def add_turbulence(model: SmokeModel, state: SmokeState, time: float, dt: float) -> None:
    """Stir the air by drifting noise.

    The noise is renewed in twice √(wavelength / acceleration), the time scale of its own eddies.
    """
    settings = model.settings
    drift = time * math.sqrt(settings.turbulence / settings.turbulence_size) / 2
    noise = _vector_noise(model.grid, settings.turbulence_size / settings.cell, drift)
    for axis, component in enumerate(noise):
        change = component.mul_(settings.turbulence / settings.cell * dt)
        add_from_cells(state.velocity, axis, change)


def _vector_noise(grid: StaggeredGrid, wavelength: float, drift: float) -> list[Tensor]:
    """Return Perlin noise at the cells for each axis. It is renewed as `drift` grows by 1."""
    dimensions = len(grid.shape)
    coordinates = []
    for cells, direction in zip((*grid.shape, 1), _DRIFT_DIRECTIONS[dimensions], strict=False):
        count = min(math.ceil(_SAMPLES_PER_WAVE * cells / wavelength) + 1, cells)
        start = direction * drift + _NOISE_OFFSET
        coordinates.append(start + torch.linspace(0, cells / wavelength, count))

    samples = torch.stack([perlin_on_lattice(coordinates, seed) for seed in grid.axes])
    noise = to_device(samples.view(samples.shape[: 1 + dimensions]), grid.device)
    for axis in reversed(grid.axes):  # so that the largest pass copies whole planes
        noise = _stretched(noise, 1 + axis, grid.shape[axis])
    return list(noise)


def _stretched(samples: Tensor, dim: int, count: int) -> Tensor:
    """Interpolate linearly to `count` values along a `dim`, from the first sample to the last.

    A matrix product could do it, but its rounding depends on the number of threads.
    """
    places = torch.linspace(0, samples.shape[dim] - 1, count, device=samples.device)
    below = places.floor().clamp_max_(samples.shape[dim] - 2)
    shares = (places - below).view(-1, *[1] * (samples.ndim - dim - 1))
    rises = samples.diff(dim=dim).index_select(dim, below.long()).mul_(shares)
    return rises.add_(samples.index_select(dim, below.long()))

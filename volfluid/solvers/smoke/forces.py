"""The body forces on smoke. Each is found at the cells' centres, and added to the velocity."""

import math

import torch
from torch import Tensor

from volfluid.core.maths.noise import perlin
from volfluid.solvers.grid.staggered import StaggeredGrid, add_from_cells
from volfluid.solvers.smoke.confinement import confinement_force
from volfluid.solvers.smoke.model import SmokeModel, SmokeState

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
    counts = []
    coordinates = []
    for cells in grid.shape:
        count = min(math.ceil(_SAMPLES_PER_WAVE * cells / wavelength) + 1, cells)
        counts.append(count)
        coordinates.append(torch.linspace(0, cells / wavelength, count))
    points = torch.nn.functional.pad(torch.cartesian_prod(*coordinates), (0, 3 - dimensions))
    points += torch.tensor(_DRIFT_DIRECTIONS[dimensions]) * drift + _NOISE_OFFSET

    samples = torch.stack([perlin(points, seed).view(counts) for seed in grid.axes])
    samples = samples.to(grid.device, non_blocking=True)
    mode = "bilinear" if dimensions == 2 else "trilinear"
    noise = torch.nn.functional.interpolate(
        samples[None], grid.shape, mode=mode, align_corners=True
    )
    return list(noise[0])

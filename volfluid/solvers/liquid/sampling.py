"""What a probe reads from particles, simulated or imported. Lengths are in particle spacings."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, smoothing
from volfluid.core.particles import Particles
from volfluid.core.pytorch.transfer import to_host, upload_like
from volfluid.scene.settings import ProbeSettings, SimulationSettings
from volfluid.solids.motion import tank_displacement
from volfluid.solids.transforms import Array

PROBE_WIDENING = 1.5  # of the smoothing kernel, which then holds about 30 particles at a wall
_PROBE_RADIUS = SUPPORT * PROBE_WIDENING
_DRY_FILL = 0.2  # a column that is nowhere fuller than this holds only drops
_SAMPLES_PER_SPACING = 8  # along a column
_ROOM_AT_WALL = 0.5  # is assumed among imported particles, whose walls may be unknown


def gather_near_probes(
    probes: Sequence[ProbeSettings], points: Array, positions: Tensor, *values: Tensor
) -> list[Array]:
    """Return the positions and the `values` of the particles that any probe reaches, on the host.

    The probes lie at the (P, 3) `points`.
    """
    half_sizes = np.full_like(points, _PROBE_RADIUS)
    for row, probe in enumerate(probes):
        if probe.kind == "height":
            half_sizes[row, 1] = math.inf

    is_near = torch.zeros_like(positions[:, 0], dtype=torch.bool)
    for point, half_size in upload_like(np.stack([points, half_sizes], 1), positions):
        is_near |= ((positions - point).abs() < half_size).all(1)
    rows = is_near.nonzero()[:, 0]

    selected = [column[rows] for column in (positions, *values)]
    return [column.astype(float) for column in to_host(*selected)]


def _surface_height(positions: Array, point: Array) -> float | None:
    """Return the highest y at which the liquid on a vertical is half as dense as in its bulk.

    That needs no knowledge of the walls. Return None where there is no liquid.
    """
    squared_distances = ((positions - point)[:, ::2] ** 2).sum(1)
    in_column = squared_distances < _PROBE_RADIUS**2
    heights = positions[in_column, 1]
    if len(heights) == 0:
        return None
    weights = np.exp(-squared_distances[in_column] / 2) / (2 * math.pi)

    # The column is sampled only where there are particles, since one of them may be very far up.
    cells = np.unique(np.floor(heights)[:, None] + np.arange(-1, 3))
    levels = (cells[:, None] + np.arange(_SAMPLES_PER_SPACING) / _SAMPLES_PER_SPACING).ravel()
    fill = (1 - np.abs(levels[:, None] - heights)).clip(min=0) @ weights
    if fill.max() < _DRY_FILL:
        return None

    half_of_bulk = np.median(fill[fill > fill.max() / 2]) / 2
    top = np.flatnonzero(fill >= half_of_bulk)[-1]
    beyond_top = (fill[top] - half_of_bulk) / (fill[top] - fill[top + 1])
    return float(levels[top] + beyond_top / _SAMPLES_PER_SPACING)


def read_height(
    settings: SimulationSettings,
    probe: ProbeSettings,
    positions: Array,
    point: Array,
    origin_height: float = 0.0,
) -> float:
    """Return the y of the surface in metres. A dry probe reads the tank's floor, or its own y."""
    height = _surface_height(positions, point)
    if height is not None:
        return height * settings.fluid.spacing + origin_height
    tank = settings.boundaries.tank
    return tank.min[1] if tank else probe.position[1]


def kernel_mean(
    positions: Array, point: Array, values: Array, room: float, trust: Array | float = 1.0
) -> Array:
    """Return the mean of the particles' (N, C) `values` about a point.

    Walls leave the share `room` of the kernel open, and the result falls to 0 as the liquid fills
    less than half of that. `trust` is a further weight for each particle.
    """
    distances = torch.from_numpy(np.linalg.norm(positions - point, axis=1) / PROBE_WIDENING)
    kernel, _ = smoothing(Smoothing.CUBIC, distances)
    weights = kernel.numpy() / PROBE_WIDENING**3
    wetness = min(2 * weights.sum() / room, 1.0)

    weights = weights * trust
    return np.asarray(wetness * weights @ values / max(weights.sum(), 1e-30))


def read_imported(
    settings: SimulationSettings, particles: Particles, time: float
) -> dict[str, list[float]]:
    """Return what each height and velocity probe reads in one imported frame, in SI units."""
    spacing = settings.fluid.spacing
    probes = [probe for probe in settings.probes if probe.kind != "pressure"]
    points = np.array([probe.position for probe in probes]) / spacing

    tank_pose = upload_like(tank_displacement(settings.boundaries.tank, time), particles.positions)
    in_tank = (particles.positions - tank_pose[:3, 3]) @ tank_pose[:3, :3] / spacing
    all_velocities = particles.velocities
    if all_velocities is None:
        all_velocities = torch.full_like(in_tank, math.nan)
    positions, velocities = gather_near_probes(probes, points, in_tank, all_velocities)

    readings = {}
    for probe, point in zip(probes, points, strict=True):
        if probe.kind == "height":
            readings[probe.name] = [read_height(settings, probe, positions, point)]
        else:
            readings[probe.name] = kernel_mean(positions, point, velocities, _ROOM_AT_WALL).tolist()
    return readings

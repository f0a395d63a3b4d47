"""What a probe reads from particles, simulated or imported. Lengths are in particle spacings."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.maths.rows import rows_within
from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, smoothing
from volfluid.core.particles import Particles
from volfluid.core.pytorch.transfer import to_host, upload_like
from volfluid.scene.settings import ProbeSettings, SimulationSettings
from volfluid.solids.motion import tank_displacement
from volfluid.solids.transforms import Array

PROBE_WIDENING = 1.5  # of the smoothing kernel, which then holds about 30 particles at a wall
# Where a flow packs the layer of particles on a wall, pressures alternate from layer to layer: by
# ±25 % on the floor of a dam break. Only their sums act, so a mean must span the first two layers
# about evenly. A wider kernel than this would flatten the pressure over an obstacle's face.
PRESSURE_WIDENING = 1.65
_PROBE_RADIUS = SUPPORT * PROBE_WIDENING
_DRY_FILL = 0.2  # a column that is nowhere fuller than this holds only drops
_SAMPLES_PER_SPACING = 8  # along a column
_ROOM_AT_WALL = 0.5  # is assumed among imported particles, whose walls may be unknown


def rows_near_probes(probes: Sequence[ProbeSettings], points: Array, positions: Tensor) -> Tensor:
    """Return the rows of the particles that any of the probes at the (P, 3) `points` reaches."""
    half_sizes = np.full_like(points, _PROBE_RADIUS)
    for row, probe in enumerate(probes):
        if probe.kind == "height":
            half_sizes[row, 1] = FAR
        elif probe.kind == "pressure":
            half_sizes[row] = SUPPORT * PRESSURE_WIDENING

    return rows_within(positions, np.stack([points - half_sizes, points + half_sizes], 1))


def float_arrays(*tensors: Tensor) -> list[Array]:
    """Read tensors back together, as float64."""
    return [values.astype(float) for values in to_host(*tensors)]


def _fill_at_levels(levels: Array, heights: Array, weights: Array) -> Array:
    """Spread each particle's weight over the sorted `levels` by a tent, a spacing to either side.

    The levels must run without a gap through the reach of every particle.
    """
    lowest = np.searchsorted(levels, heights - 1, side="right")
    reached = lowest[:, None] + np.arange(2 * _SAMPLES_PER_SPACING)
    tents = (1 - np.abs(levels[reached] - heights[:, None])).clip(min=0)
    return np.asarray(np.bincount(reached.ravel(), (weights[:, None] * tents).ravel(), len(levels)))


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
    fill = _fill_at_levels(levels, heights, weights)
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


def kernel_weights(positions: Array, point: Array, widening: float) -> Array:
    """Return the particles' (N,) weights about a point, under a widened cubic spline."""
    distances = torch.from_numpy(np.linalg.norm(positions - point, axis=1) / widening)
    kernel, _ = smoothing(Smoothing.CUBIC, distances)
    return np.asarray(kernel.numpy() / widening**3)


def kernel_mean(
    positions: Array, point: Array, values: Array, room: float, weights: Array | None = None
) -> Array:
    """Return the mean of the particles' (N, C) `values` about a point.

    Walls leave the share `room` of the kernel open, and the result falls to 0 as the liquid fills
    less than half of that. The mean may have other (N,) `weights` than the kernel's.
    """
    fill = kernel_weights(positions, point, PROBE_WIDENING)
    wetness = min(2 * fill.sum() / room, 1.0)
    if weights is None:
        weights = fill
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
    rows = rows_near_probes(probes, points, in_tank)
    positions, velocities = float_arrays(in_tank[rows], all_velocities[rows])

    readings = {}
    for probe, point in zip(probes, points, strict=True):
        if probe.kind == "height":
            readings[probe.name] = [read_height(settings, probe, positions, point)]
        else:
            readings[probe.name] = kernel_mean(positions, point, velocities, _ROOM_AT_WALL).tolist()
    return readings

"""What a probe reads from particles, simulated or imported. Lengths are in particle spacings."""

import math

import numpy as np
import torch
from torch import Tensor

from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, smoothing
from volfluid.core.particles import Particles
from volfluid.core.pytorch.transfer import to_host, upload, upload_like
from volfluid.scene.schema import Scene
from volfluid.scene.tables.physics import ProbeTable
from volfluid.solids.motion import tank_displacement
from volfluid.solids.transforms import Array

WIDENING = 1.5  # of the kernel, which then holds about 30 particles at a wall
_REACH = SUPPORT * WIDENING
_DRY = 0.2  # a column that is nowhere fuller than this holds only drops
_SAMPLES = 8  # of a column, per spacing
_AT_WALL = 0.5  # the room that is assumed among imported particles, whose walls may be unknown


def nearby(
    x: Tensor, points: Array, probes: tuple[ProbeTable, ...], *values: Tensor
) -> list[Array]:
    """Return the positions and the `values` of the particles that any probe reaches."""
    near = torch.zeros_like(x[:, 0], dtype=torch.bool)
    reach = [[_REACH, math.inf if one.kind == "height" else _REACH, _REACH] for one in probes]
    for point, half in upload(np.stack([points, reach], 1), x.device, x.dtype):
        near |= ((x - point).abs() < half).all(1)
    rows = near.nonzero()[:, 0]
    return [part.astype(float) for part in to_host(*(one[rows] for one in (x, *values)))]


def surface_height(x: Array, point: Array) -> float | None:
    """Return the highest y at which the liquid on a vertical is half as dense as in its bulk.

    That needs no knowledge of the walls. Return None where there is no liquid.
    """
    aside = ((x - point)[:, ::2] ** 2).sum(1)
    y, weight = x[aside < _REACH**2, 1], np.exp(-aside[aside < _REACH**2] / 2) / (2 * math.pi)
    if len(y) == 0:
        return None
    # Samples only where there are particles, since one of them may be very far up.
    cells = np.unique(np.floor(y)[:, None] + np.arange(-1, 3))
    levels = (cells[:, None] + np.arange(_SAMPLES) / _SAMPLES).ravel()
    fill = (1 - np.abs(levels[:, None] - y)).clip(min=0) @ weight
    if fill.max() < _DRY:
        return None
    half = np.median(fill[fill > fill.max() / 2]) / 2
    top = np.flatnonzero(fill >= half)[-1]
    return float(levels[top] + (fill[top] - half) / (fill[top] - fill[top + 1]) / _SAMPLES)


def mean_at(
    x: Array, point: Array, values: Array, room: float, trust: Array | float = 1.0
) -> Array:
    """Return the kernel's mean of (N, C) `values`, of which walls leave the share `room` open.

    It falls to 0 as the liquid fills less than half of that.
    """
    apart = torch.from_numpy(np.linalg.norm(x - point, axis=1) / WIDENING)
    weight = smoothing(Smoothing.CUBIC, apart)[0].numpy() / WIDENING**3
    wet = min(2 * weight.sum() / room, 1.0)
    return np.asarray(wet * (weight * trust) @ values / max((weight * trust).sum(), 1e-30))


def height_of(
    scene: Scene, probe: ProbeTable, found: float | None, spacing: float, base: float
) -> float:
    """Return a `surface_height` in metres. A dry probe reads the tank's floor, or its own y."""
    if found is not None:
        return found * spacing + base
    return scene.tank.min[1] if scene.tank else probe.position[1]


def read_imported(scene: Scene, particles: Particles, time: float) -> dict[str, list[float]]:
    """Return what each height and velocity probe of a world `scene` reads in one frame."""
    spacing = scene.fluid.spacing
    assert spacing is not None
    probes = tuple(one for one in scene.probe if one.kind != "pressure")
    placed = upload_like(tank_displacement(scene.tank, time), particles.positions)
    x = (particles.positions - placed[:3, 3]) @ placed[:3, :3] / spacing
    points = np.array([one.position for one in probes]) / spacing
    near, v = nearby(
        x, points, probes, x * math.nan if particles.velocities is None else particles.velocities
    )
    return {
        probe.name: [height_of(scene, probe, surface_height(near, point), spacing, 0.0)]
        if probe.kind == "height"
        else mean_at(near, point, v, _AT_WALL).tolist()
        for probe, point in zip(probes, points, strict=True)
    }

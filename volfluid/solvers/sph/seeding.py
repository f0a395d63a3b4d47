"""The first particles: the scene's shapes filled, or those given. Lengths are in spacings."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.crowding import require_uncrowded
from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_SIMULATED, require_memory
from volfluid.core.maths.tensors import lattice
from volfluid.core.particles import Particles
from volfluid.core.runtime import Backend
from volfluid.scene.physics import Liquid
from volfluid.scene.schema import Scene
from volfluid.solids.mesh_distance import filled
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Array, Kind, geometry_of
from volfluid.solvers.sph.state import State

_BYTES_TO_SEED = 250  # on the host, for each point of a shape's lattice
_STRETCH = 0.1  # a lattice may be stretched by this share to fit a box exactly
_FROM_WALLS = 0.44  # just under the half spacing of the most stretched lattice
_FROM_LIQUID = 0.85


def _grid(name: str, first: Array, step: Array, counts: Array) -> Tensor:
    if np.prod(counts) > 2 * MOST_SIMULATED:
        raise InputError(
            f"{name} spans {np.prod(counts):.3g} particles, and the limit is {MOST_SIMULATED:,}; "
            "raise fluid.spacing"
        )
    require_memory(_BYTES_TO_SEED * np.prod(counts), f"seeding {name}", "raise fluid.spacing")
    points = lattice([max(int(count), 0) for count in counts])
    return points * torch.from_numpy(step) + torch.from_numpy(first)


def _fill_box(name: str, low: Array, high: Array) -> Tensor:
    """Fill an upright box from side to side, with a volume of exactly 1 for each particle."""
    size = (high - low).clip(min=0)
    counts = np.round(size)
    step = np.clip(size / counts.clip(min=1), 1 - _STRETCH, 1 + _STRETCH)
    step[1] = np.clip(1 / (step[0] * step[2]), 1 - _STRETCH, None)
    counts[1] = np.round(size[1] / step[1])
    first = (low + high - (counts - 1) * step) / 2
    first[1] = low[1] + step[1] / 2
    return _grid(name, first, step, counts)


def _fill(name: str, liquid: Liquid, obstacles: Obstacles) -> Tensor:
    shape = geometry_of(liquid)
    low, high = (shape.bounds() - obstacles.origin) / obstacles.spacing
    clipped = np.maximum(low, obstacles.tank[0]), np.minimum(high, obstacles.tank[1])
    if shape.kind == Kind.BOX and not any(liquid.rotation):
        return _fill_box(name, *clipped)
    centre = (shape.pose[:3, 3] - obstacles.origin) / obstacles.spacing
    first = np.floor(clipped[0] - centre) + centre + 0.5
    counts = np.ceil(clipped[1] - first)
    x = _grid(name, first, np.ones(3), counts)
    own = (x - torch.from_numpy(centre)) @ torch.from_numpy(shape.pose[:3, :3])
    half = torch.from_numpy(shape.half / obstacles.spacing)
    if shape.mesh is not None:
        # The nudge keeps the lattice off faces that lie on its planes, where the answer is a tie.
        return x[filled(shape.mesh, obstacles.spacing, own + 1e-3, counts.astype(int).tolist())]
    return x[own.norm(dim=1) < half[0] if shape.kind == Kind.SPHERE else (own.abs() < half).all(1)]


def seed(scene: Scene, obstacles: Obstacles) -> tuple[Tensor, Tensor, list[int]]:
    """Return float64 positions and velocities, and how many of them each shape has in turn.

    A shape is trimmed to walls, solids and earlier liquid.
    """
    counts = []
    x = v = torch.zeros((0, 3), dtype=torch.float64)
    for index, liquid in enumerate(scene.liquid):
        name = f"liquid[{index}]"
        new = _fill(name, liquid, obstacles)
        new = new[obstacles.clearance(new) >= _FROM_WALLS]
        if len(new) == 0:
            raise InputError(
                f"{name} holds no particle: it is thinner than fluid.spacing "
                f"({obstacles.spacing:g} m), outside the tank or inside a solid"
            )
        if len(x):
            from scipy.spatial import KDTree

            gaps, _ = KDTree(x.numpy()).query(new.numpy(), distance_upper_bound=1.0)
            new = new[torch.from_numpy(gaps > _FROM_LIQUID)]
        counts.append(len(new))
        speed = new.new_tensor(liquid.velocity) / obstacles.spacing
        x, v = torch.cat([x, new]), torch.cat([v, speed.expand_as(new)])
    if len(x) > MOST_SIMULATED:
        raise InputError(
            f"the liquid takes {len(x):,} particles, and the limit is {MOST_SIMULATED:,}; raise "
            "fluid.spacing"
        )
    return x, v, counts


def given_state(
    initial: Particles, obstacles: Obstacles, device: torch.device, backend: Backend
) -> State:
    """Return the user's own particles as a first state."""
    positions = initial.positions.to(device)
    x = (positions.double() - torch.from_numpy(obstacles.origin).to(device)) / obstacles.spacing
    v = (
        torch.zeros_like(x)
        if initial.velocities is None
        else initial.velocities / obstacles.spacing
    )
    if backend == "compiled" and torch.is_grad_enabled() and (x.requires_grad or v.requires_grad):
        raise InputError('gradients need backend="torch"; pass that, or detach the particles')
    require_uncrowded(x, 1.0)
    outside = int((obstacles.clearance(x.detach()) < -0.5).sum())
    if outside:
        raise InputError(
            f"{outside} of the initial particles lie outside the tank or inside a solid; "
            "remove them, or change [tank] or [[solid]]"
        )
    dtype = positions.dtype if backend == "torch" else torch.float32
    x, v = x.to(dtype).contiguous(), v.to(device, dtype).contiguous()
    carried = {name: rows.to(device, copy=True) for name, rows in initial.attributes.items()}
    return replace(State.fresh(x, v, initial.ids.to(device, copy=True)), attributes=carried)

"""The first particles: the scene's shapes filled, or those given. Lengths are in spacings."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.limits import MOST_SIMULATED, require_memory
from volfluid.core.maths.tensors import R2_STEPS, hash_uniform, lattice
from volfluid.core.particles import Particles
from volfluid.core.runtime import Backend
from volfluid.core.statistics.crowding import require_uncrowded
from volfluid.scene.mixing import share_names, source_shares
from volfluid.scene.schema import Scene
from volfluid.scene.tables.physics import LiquidTable
from volfluid.solids.meshes.distance import filled, mesh_distances
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.shapes import Geometry, ShapeKind, geometry_of
from volfluid.solids.transforms import Array
from volfluid.solvers.sph.state import State
from volfluid.solvers.walls.reference import CLEARANCE

_BYTES_TO_SEED = 250  # on the host, for each point of a shape's lattice
_STRETCH = 0.1  # a lattice may be stretched by this share to fit a box exactly
_FROM_WALLS = 0.44  # just under the half spacing of the most stretched lattice
_SUNK = 0.2  # how far a shape must reach into a solid to count as overlapping it
_FROM_LIQUID = 0.85
_CLOSE = 0.008  # the share by which a whole lattice's volume may miss its shape's
_SAMPLES = 32  # in each cell, to tell how much of it a shape covers


def _grid(name: str, first: Array, step: Array, counts: Array) -> Tensor:
    if np.prod(counts) > 2 * MOST_SIMULATED:
        raise InputError(
            f"{name} spans {np.prod(counts):.3g} particles, and the limit is {MOST_SIMULATED:,}; "
            "raise fluid.spacing"
        )
    require_memory(_BYTES_TO_SEED * np.prod(counts), f"seeding {name}", "raise fluid.spacing")
    points = lattice([max(int(count), 0) for count in counts])
    return points * torch.from_numpy(step) + torch.from_numpy(first)


def _box_lattice(size: Array, across: Array) -> tuple[Array, Array]:
    """Return the counts and the steps for these counts along x and z, with cells of volume 1."""
    counts = np.insert(across, 1, 1.0)
    step = np.clip(size / counts.clip(min=1), 1 - _STRETCH, 1 + _STRETCH)
    step[1] = np.clip(1 / (step[0] * step[2]), 1 - _STRETCH, None)
    counts[1] = np.round(size[1] / step[1])
    return counts, step


def _fill_box(name: str, low: Array, high: Array, ceiling: float) -> Tensor:
    """Fill an upright box from side to side, with the most even lattice that has its volume."""
    size = (high - low).clip(min=0)
    volume, nearest = float(size.prod()), np.round(size[::2])
    counts, step = _box_lattice(size, nearest)
    if abs(counts.prod() - volume) > _CLOSE * volume:
        others = (
            _box_lattice(size, nearest + shift) for shift in np.indices((3, 3)).reshape(2, -1).T - 1
        )
        fits = [
            (n, apart)
            for n, apart in others
            if np.allclose(n * apart, size, _CLOSE, 0) and np.allclose(apart, 1, 0, _STRETCH / 2)
        ]
        counts, step = min(fits, key=lambda fit: np.ptp(fit[1]), default=(counts, step))
    wanted = int(counts.prod())
    if wanted and abs(wanted - volume) > _CLOSE * volume:  # the top layer is left incomplete
        wanted = max(round(volume), 1)
        counts[1] = min(np.ceil(wanted / (counts[0] * counts[2])), np.floor(size[1] / step[1]) + 1)
    first = (low + high - (counts - 1) * step) / 2
    first[1] = low[1] + step[1] / 2
    x = _grid(name, first, step, counts)
    if len(x) > wanted:
        top = (x[:, 1] > x[:, 1].max() - 0.5).nonzero()[:, 0]
        i, k = top // int(counts[1] * counts[2]), top % int(counts[2])
        evenly = ((i * R2_STEPS[0] + k * R2_STEPS[1]) % 1).argsort(stable=True)
        spare = top[evenly[: len(x) - wanted]]
        x = x[torch.ones(len(x), dtype=torch.bool).index_fill(0, spare, False)]
    x[:, 1].clamp_(max=max(ceiling - _FROM_WALLS, first[1]))
    return x


def _fullest(x: Tensor, shares: Tensor) -> Tensor:
    """Return as many of the points as their `shares` add up to: those with the greatest."""
    order = (shares + 1e-3 * hash_uniform(torch.arange(len(x)), 0)).argsort(
        descending=True, stable=True
    )
    return x[order[: round(float(shares.sum()))].sort().values]


def _holds(shape: Geometry, obstacles: Obstacles, x: Tensor, counts: list[int] | None) -> Tensor:
    """Tell which points lie in a shape. It is quicker for a lattice, whose `counts` are given."""
    spacing = obstacles.spacing
    centre = torch.from_numpy((shape.anchor_pose()[:3, 3] - obstacles.origin) / spacing)
    own = (x - centre) @ torch.from_numpy(shape.pose[:3, :3])
    if shape.parts:
        own = own + 1e-3  # off faces on the lattice's planes, where the answer is a tie
        return filled(shape.parts, spacing, own, counts)
    half = torch.from_numpy(shape.half / spacing)
    return (
        own.norm(dim=1) < half[0] if shape.kind == ShapeKind.SPHERE else (own.abs() < half).all(1)
    )


def _fill(name: str, liquid: LiquidTable, obstacles: Obstacles) -> Tensor:
    shape = geometry_of(liquid)
    bounds = (shape.bounds() - obstacles.origin) / obstacles.spacing
    low, high = clipped = bounds.clip(*obstacles.tank)
    if shape.kind == ShapeKind.BOX and not any(liquid.rotation):
        return _fill_box(name, low, high, obstacles.tank[1, 1])
    centre = (shape.pose[:3, 3] - obstacles.origin) / obstacles.spacing
    first = np.floor(low - centre) + centre + 0.5
    counts = np.ceil(high + 0.5 - first)
    x = _grid(name, first, np.ones(3), counts)

    def inside(points: Tensor) -> Tensor:
        held = _holds(shape, obstacles, points, counts.astype(int).tolist())
        return held & (points == points.clamp(*torch.from_numpy(obstacles.tank))).all(1)

    held, volume = inside(x), shape.volume / obstacles.spacing**3
    if (clipped == bounds).all() and abs(int(held.sum()) - volume) <= _CLOSE * volume:
        return x[held]
    # Each offset has a place of its own along every axis, so flat faces are resolved finely too.
    offsets = (
        torch.arange(_SAMPLES)[:, None] * torch.tensor([1, 7, 11]) % _SAMPLES + 0.5
    ) / _SAMPLES
    x = _fullest(
        x, sum((inside(x + offset - 0.5).double() for offset in offsets), 0 * x[:, 0]) / _SAMPLES
    )
    return x.clamp(*torch.from_numpy(obstacles.tank + np.array([[_FROM_WALLS], [-_FROM_WALLS]])))


def _room_beside(solid: Obstacle, x: Tensor, distance: Tensor, spacing: float) -> Tensor:
    """Return the share of each point's cell that a solid leaves, at this signed `distance`."""
    parts = solid.geometry.parts
    if parts and parts.shells is not None:  # which take up no room
        if parts.closed is None:
            return torch.ones_like(distance)
        to_closed = mesh_distances(parts.closed, spacing, solid.to_own(x))
        distance = distance.where(distance < 0, to_closed)
    return (0.5 + distance).clamp(0, 1)


def _around_solids(x: Tensor, shape: Geometry, obstacles: Obstacles) -> Tensor:
    """Drop as many points as the solids take up, and move the rest off them."""
    for solid in obstacles.solids:
        distance, normal = solid.distance(x)
        if (is_clear := distance >= _FROM_WALLS).all():
            continue
        true = distance + (solid.grid.skin if solid.grid else 0.0)
        shares = _room_beside(solid, x, true, obstacles.spacing)
        # A shape that only lies against the solid loses nothing to it.
        cut = ((shares > 0) & (shares < 1)).nonzero()[:, 0]
        within = x[cut] - (true[cut, None] + _SUNK) * normal[cut]
        shares[cut[~_holds(shape, obstacles, within, None)]] = 1
        # Where a shape reaches into a thin wall, no point may be left alone on its far side.
        edge = (~is_clear & (shares > 0)).nonzero()[:, 0]
        beside = x[edge] + (1 - distance[edge, None]) * normal[edge]
        shares[edge[gaps_from(x[is_clear], beside, 1.0) > 1.0]] = 0
        moved = x + (CLEARANCE - distance).clamp_min(0)[:, None] * normal
        x = _fullest(moved, shares)
    return x[obstacles.clearance(x) > CLEARANCE / 2] if obstacles.solids else x


def gaps_from(points: Tensor, x: Tensor, limit: float) -> Tensor:
    """Return the distance from each of `x` to the nearest of `points`, or infinity past `limit`."""
    from scipy.spatial import KDTree

    return torch.from_numpy(KDTree(points.numpy()).query(x.numpy(), distance_upper_bound=limit)[0])


def _notice_volume(
    name: str, liquid: LiquidTable, count: int, is_cut: bool, spacing: float
) -> None:
    asked, held = geometry_of(liquid).volume, count * spacing**3
    if abs(held - asked) > 0.01 * asked:
        cause = (
            "the rest lies outside the tank, in a solid or in earlier liquid"
            if is_cut and held < asked
            else "lower fluid.spacing for a closer fit"
        )
        log.warning(f"{name} starts with {held:.3g} m³ of its {asked:.3g} m³; {cause}")


def seed(scene: Scene, obstacles: Obstacles) -> tuple[Tensor, Tensor, list[range]]:
    """Return float64 positions and velocities, and which of them each shape has.

    A shape is trimmed to walls, solids and earlier liquid.
    """
    shapes = []
    x = v = torch.zeros((0, 3), dtype=torch.float64)
    for index, liquid in enumerate(scene.liquid):
        name = f"liquid[{index}]"
        new = _around_solids(
            whole := _fill(name, liquid, obstacles), geometry_of(liquid), obstacles
        )
        if len(new) == 0:
            raise InputError(
                f"{name} holds no particle: it is thinner than fluid.spacing "
                f"({obstacles.spacing:g} m), outside the tank or inside a solid"
            )
        if len(x):
            new = new[gaps_from(x, new, 1.0) > _FROM_LIQUID]
        bounds = (geometry_of(liquid).bounds() - obstacles.origin) / obstacles.spacing
        is_cut = len(new) < len(whole) or not np.allclose(bounds, bounds.clip(*obstacles.tank))
        _notice_volume(name, liquid, len(new), is_cut, obstacles.spacing)
        shapes.append(range(len(x), len(x) + len(new)))
        speed = new.new_tensor(liquid.velocity) / obstacles.spacing
        x, v = torch.cat([x, new]), torch.cat([v, speed.expand_as(new)])
    if len(x) > MOST_SIMULATED:
        raise InputError(
            f"the liquid takes {len(x):,} particles, and the limit is {MOST_SIMULATED:,}; raise "
            "fluid.spacing"
        )
    return x, v, shapes


def first_shares(scene: Scene, state: State, shapes: list[range]) -> dict[str, Tensor]:
    """Return the shares of the materials, where each of the `shapes` is full of its own."""
    shares = {name: torch.zeros_like(state.pressure) for name in share_names(scene)}
    for name, rows in zip(source_shares(scene), shapes, strict=False):
        if name:
            shares[name][rows.start : rows.stop] = 1.0
    return shares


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

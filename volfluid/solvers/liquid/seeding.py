"""The first particles: the scene's shapes filled, or those given. Lengths are in spacings."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.maths.rows import bounds_of_rows, rows_within
from volfluid.core.particles import Particles
from volfluid.core.runtime import Backend
from volfluid.core.statistics.bounds import grown
from volfluid.core.statistics.crowding import require_uncrowded
from volfluid.scene.settings import SimulationSettings
from volfluid.solids.meshes.distance import mesh_distances
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.shapes import Geometry, geometry_of
from volfluid.solvers.liquid.lattices import (
    WALL_GAP,
    SeededShape,
    are_fullest,
    contains,
    fill_shape,
    in_batches,
)
from volfluid.solvers.liquid.limits import check_count
from volfluid.solvers.state import ParticleState
from volfluid.solvers.walls.reference import CLEARANCE

_OVERLAP_DEPTH = 0.2  # how far a shape must reach into a solid to count as overlapping it
_LIQUID_GAP = 0.85  # the least distance of a shape's particles from those of earlier shapes
_NOTICED_VOLUME_ERROR = 0.01
_SOLID_REACH = 2.0  # a point that is farther from every solid takes no part in fitting to them


def distance_to_nearest(points: Tensor, others: Tensor, limit: float) -> Tensor:
    """Return each host point's distance to the nearest of `others`, or infinity past a `limit`."""
    from scipy.spatial import KDTree

    tree = KDTree(others.numpy(), balanced_tree=False, compact_nodes=False)  # quick to build
    distances, _ = tree.query(points.numpy(), distance_upper_bound=limit)
    return torch.from_numpy(distances)


def _room_beside(solid: Obstacle, points: Tensor, distance: Tensor, spacing: float) -> Tensor:
    """Return the share of each point's cell that a solid leaves, at this signed `distance`."""
    parts = solid.geometry.parts
    if parts and parts.shells is not None:  # open shells take up no room
        if parts.closed is None:
            return torch.ones_like(distance)
        to_closed = mesh_distances(parts.closed, spacing, solid.to_own(points))
        distance = distance.where(distance < 0, to_closed)
    return (0.5 + distance).clamp(0, 1)


def _around_solid(
    points: Tensor, rows: Tensor, geometry: Geometry, solid: Obstacle, obstacles: Obstacles
) -> tuple[Tensor, Tensor]:
    """Move some `rows` of a shape's points off a solid. Mark all but as many as it takes up."""
    distance, normal = solid.distance(points)
    is_clear = distance >= WALL_GAP
    if is_clear.all():
        return points, is_clear
    skin = solid.grid.skin if solid.grid else 0.0
    surface_distance = distance + skin
    room = _room_beside(solid, points, surface_distance, obstacles.spacing)

    # A shape that only lies against the solid loses nothing to it.
    cut = ((room > 0) & (room < 1)).nonzero()[:, 0]
    beneath = points[cut] - (surface_distance[cut, None] + _OVERLAP_DEPTH) * normal[cut]
    room[cut[~contains(geometry, obstacles, beneath)]] = 1

    # Where a shape reaches into a thin wall, no point may be left alone on its far side.
    edge = (~is_clear & (room > 0)).nonzero()[:, 0]
    beside = points[edge] + (1 - distance[edge, None]) * normal[edge]
    is_alone = distance_to_nearest(beside, points[is_clear], limit=1.0) > 1.0
    room[edge[is_alone]] = 0

    moved = points + (CLEARANCE - distance).clamp_min(0)[:, None] * normal
    return moved, are_fullest(room, rows)


def _rows_near_solid(points: Tensor, solid: Obstacle, spacing: float) -> Tensor:
    """Return the rows of the points in a solid, or within `_SOLID_REACH` of it."""
    skin = solid.grid.skin if solid.grid else 0.0
    rows = rows_within(points, grown(solid.bounds(spacing), _SOLID_REACH + skin)[None])
    distance = in_batches(lambda batch: solid.own_distance(solid.to_own(batch))[0], points[rows])
    return rows[distance < _SOLID_REACH]


def _around_solids(points: Tensor, geometry: Geometry, obstacles: Obstacles) -> Tensor:
    """Drop as many of a shape's points as the solids take up, and move the rest off them."""
    is_near = torch.zeros(len(points), dtype=torch.bool)
    for solid in obstacles.solids:
        is_near[_rows_near_solid(points, solid, obstacles.spacing)] = True
    rows = is_near.nonzero()[:, 0]

    near = points[rows]
    places = rows  # among all the points that are left
    for solid in obstacles.solids:
        own = _rows_near_solid(near, solid, obstacles.spacing)
        is_kept = torch.ones(len(near), dtype=torch.bool)
        near[own], is_kept[own] = _around_solid(near[own], places[own], geometry, solid, obstacles)
        places = (places - (~is_kept).cumsum(0))[is_kept]
        near = near[is_kept]
        rows = rows[is_kept]

    # One solid may have pushed points into another.
    is_left = ~is_near
    is_left[rows] = in_batches(obstacles.clearance, near) > CLEARANCE / 2
    points[rows] = near
    return points[is_left]


def _rows_close_to(points: Tensor, others: Tensor) -> Tensor:
    """Return the rows of the points that lie within `_LIQUID_GAP` of the bounds of `others`."""
    return rows_within(points, grown(bounds_of_rows(others).numpy(), _LIQUID_GAP)[None])


def _apart_from(points: Tensor, earlier: Tensor) -> Tensor:
    """Return the points that keep their distance from `earlier` ones."""
    rows = _rows_close_to(points, earlier)
    if len(rows) == 0:
        return points
    near = points[rows]
    others = earlier[_rows_close_to(earlier, near)]

    is_kept = torch.ones(len(points), dtype=torch.bool)
    is_kept[rows] = distance_to_nearest(near, others, limit=1.0) > _LIQUID_GAP
    return points[is_kept]


def _notice_volume(name: str, geometry: Geometry, volume: float, *, is_trimmed: bool) -> None:
    """Warn if a shape's particles have a `volume`, in m³, other than its own."""
    asked = geometry.volume
    if not abs(volume - asked) > _NOTICED_VOLUME_ERROR * asked:
        return
    if is_trimmed and volume < asked:
        cause = "the rest lies outside the tank, in a solid or in earlier liquid"
    else:
        cause = "lower fluid.spacing for a closer fit"
    log.warning(f"{name} starts with {volume:.3g} m³ of its {asked:.3g} m³; {cause}")


def _seed_shape(seeded: SeededShape, obstacles: Obstacles, earlier: list[Tensor]) -> Tensor:
    """Return a shape's points, trimmed to the tank, the solids and the `earlier` points."""
    name = seeded.name
    geometry = geometry_of(seeded.shape)
    points = fill_shape(seeded, obstacles)
    filled_count = len(points)

    if obstacles.solids:
        points = _around_solids(points, geometry, obstacles)
    if len(points) == 0:
        raise InputError(
            f"{name} holds no particle: it is thinner than fluid.spacing "
            f"({obstacles.spacing:g} m), outside the tank or inside a solid"
        )
    for of_shape in filter(len, earlier):
        points = _apart_from(points, of_shape)

    bounds = (geometry.bounds() - obstacles.origin) / obstacles.spacing
    is_in_tank = np.allclose(bounds, bounds.clip(*obstacles.tank))
    is_trimmed = len(points) < filled_count or not is_in_tank
    _notice_volume(name, geometry, len(points) * obstacles.spacing**3, is_trimmed=is_trimmed)
    return points


def seed_particles(
    settings: SimulationSettings, obstacles: Obstacles, device: torch.device, most_particles: int
) -> tuple[ParticleState, tuple[range, ...]]:
    """Fill the scene's liquid shapes. Return the particles, and the ids that each shape has."""
    shapes: list[Tensor] = []
    shape_ids = []
    count = 0
    for index, liquid in enumerate(settings.liquids):
        seeded = SeededShape(f"liquid[{index}]", liquid.shape, most_particles)
        shapes.append(_seed_shape(seeded, obstacles, earlier=shapes))
        shape_ids.append(range(count, count + len(shapes[-1])))
        count += len(shapes[-1])
        check_count(count, most_particles)

    positions = torch.empty((count, 3), dtype=torch.float32)
    velocities = torch.empty_like(positions)
    for liquid, points, ids in zip(settings.liquids, shapes, shape_ids, strict=True):
        positions[ids.start : ids.stop] = points
        velocities[ids.start : ids.stop] = points.new_tensor(liquid.velocity) / obstacles.spacing
    particles = ParticleState.new(
        positions.to(device), velocities.to(device), torch.arange(count, device=device)
    )

    shares = _empty_shares(settings, particles)
    for liquid, ids in zip(settings.liquids, shape_ids, strict=True):
        if liquid.share:
            shares[liquid.share][ids.start : ids.stop] = 1.0
    return replace(particles, attributes=shares), tuple(shape_ids)


def _empty_shares(settings: SimulationSettings, particles: ParticleState) -> dict[str, Tensor]:
    return {name: torch.zeros_like(particles.pressure) for name in settings.share_names}


def adopt_particles(
    settings: SimulationSettings,
    initial: Particles,
    obstacles: Obstacles,
    device: torch.device,
    backend: Backend,
) -> ParticleState:
    """Return a user's own particles in the simulation's units, with their gradients."""
    in_metres = initial.positions.to(device)
    origin = torch.from_numpy(obstacles.origin).to(device)
    positions = (in_metres.double() - origin) / obstacles.spacing
    if initial.velocities is None:
        velocities = torch.zeros_like(positions)
    else:
        velocities = initial.velocities / obstacles.spacing

    require_uncrowded(positions, 1.0)
    outside = int((obstacles.clearance(positions.detach()) < -0.5).sum())
    if outside:
        raise InputError(
            f"{outside} of the initial particles lie outside the tank or inside a solid; "
            "remove them, or change [tank] or [[solid]]"
        )

    dtype = in_metres.dtype if backend == "torch" else torch.float32
    particles = ParticleState.new(
        positions.to(dtype).contiguous(),
        velocities.to(device, dtype).contiguous(),
        initial.ids.to(device, copy=True),
    )
    carried = {name: values.to(device, copy=True) for name, values in initial.attributes.items()}
    return replace(particles, attributes=_empty_shares(settings, particles) | carried)

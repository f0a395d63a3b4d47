"""The first particles: the scene's shapes filled, or those given. Lengths are in spacings."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.limits import MOST_SIMULATED
from volfluid.core.particles import Particles
from volfluid.core.runtime import Backend
from volfluid.core.statistics.crowding import require_uncrowded
from volfluid.scene.settings import AnyShape, SimulationSettings
from volfluid.solids.meshes.distance import mesh_distances
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.shapes import Geometry, geometry_of
from volfluid.solvers.liquid.lattices import WALL_GAP, contains, fill_shape, keep_fullest
from volfluid.solvers.state import ParticleState
from volfluid.solvers.walls.reference import CLEARANCE

_OVERLAP_DEPTH = 0.2  # how far a shape must reach into a solid to count as overlapping it
_LIQUID_GAP = 0.85  # the least distance of a shape's particles from those of earlier shapes
_NOTICED_VOLUME_ERROR = 0.01


def distance_to_nearest(points: Tensor, others: Tensor, limit: float) -> Tensor:
    """Return each host point's distance to the nearest of `others`, or infinity past a `limit`."""
    from scipy.spatial import KDTree

    distances, _ = KDTree(others.numpy()).query(points.numpy(), distance_upper_bound=limit)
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
    points: Tensor, geometry: Geometry, solid: Obstacle, obstacles: Obstacles
) -> Tensor:
    """Drop as many of a shape's points as a solid takes up, and move the rest off it."""
    distance, normal = solid.distance(points)
    is_clear = distance >= WALL_GAP
    if is_clear.all():
        return points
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
    return keep_fullest(moved, room)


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


def _seed_shape(name: str, shape: AnyShape, obstacles: Obstacles, earlier: Tensor) -> Tensor:
    """Return a shape's points, trimmed to the tank, the solids and the `earlier` points."""
    geometry = geometry_of(shape)
    points = fill_shape(name, shape, obstacles)
    filled_count = len(points)

    for solid in obstacles.solids:
        points = _around_solid(points, geometry, solid, obstacles)
    if obstacles.solids:  # one solid may have pushed points into another
        points = points[obstacles.clearance(points) > CLEARANCE / 2]
    if len(points) == 0:
        raise InputError(
            f"{name} holds no particle: it is thinner than fluid.spacing "
            f"({obstacles.spacing:g} m), outside the tank or inside a solid"
        )
    if len(earlier):
        points = points[distance_to_nearest(points, earlier, limit=1.0) > _LIQUID_GAP]

    bounds = (geometry.bounds() - obstacles.origin) / obstacles.spacing
    is_in_tank = np.allclose(bounds, bounds.clip(*obstacles.tank))
    is_trimmed = len(points) < filled_count or not is_in_tank
    _notice_volume(name, geometry, len(points) * obstacles.spacing**3, is_trimmed=is_trimmed)
    return points


def seed_particles(
    settings: SimulationSettings, obstacles: Obstacles, device: torch.device
) -> tuple[ParticleState, tuple[range, ...]]:
    """Fill the scene's liquid shapes. Return the particles, and the ids that each shape has."""
    positions = torch.zeros((0, 3), dtype=torch.float64)
    velocities = torch.zeros_like(positions)
    shape_ids = []
    for index, liquid in enumerate(settings.liquids):
        points = _seed_shape(f"liquid[{index}]", liquid.shape, obstacles, earlier=positions)
        velocity = points.new_tensor(liquid.velocity) / obstacles.spacing
        shape_ids.append(range(len(positions), len(positions) + len(points)))
        positions = torch.cat([positions, points])
        velocities = torch.cat([velocities, velocity.expand_as(points)])

    if len(positions) > MOST_SIMULATED:
        raise InputError(
            f"the liquid takes {len(positions):,} particles, and the limit is {MOST_SIMULATED:,}; "
            "raise fluid.spacing"
        )
    particles = ParticleState.new(
        positions.to(device, torch.float32),
        velocities.to(device, torch.float32),
        torch.arange(len(positions), device=device),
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

"""The splat: from particles to a sparse grid of fill fractions."""

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles, local_origin, sizes_of
from volfluid.core.pytorch.transfer import to_host
from volfluid.core.runtime import Backend
from volfluid.core.statistics.crowding import describe_parked, parked_places, require_uncrowded
from volfluid.scene.settings import BoundarySettings, SurfaceSettings
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.volume.brick_keys import MAX_COORDINATE
from volfluid.volume.bricks import BRICK, BRICK_SHAPE, Bricks
from volfluid.volume.channels import Channels
from volfluid.volume.sparse_grid import SparseGrid
from volfluid.volume.splatting.stages import (
    LocalParticles,
    blur_particles,
    edge_slope,
    make_coarse_grid,
    make_fine_grid,
    refinement_ratio,
    stamp_thin_liquid,
    volume_conserving_offset,
)

_MARGIN_BRICKS = 16  # of the keys' range, which are left for the blur and the bricks' neighbours


def _splat_fill(
    particles: LocalParticles, surface: SurfaceSettings, obstacles: Obstacles, backend: Backend
) -> tuple[Bricks, Tensor, Bricks]:
    """Return the bricks in which the fill varies, that fill, and the bricks that are full."""
    # 1. Blur the particles on a coarse grid. That gives bulk liquid a smooth surface.
    coarse = make_coarse_grid(particles, surface, obstacles, backend)
    blurred = blur_particles(particles, coarse, surface.smoothing)

    # 2. A blur erases sheets, threads and droplets, so stamp those again with anisotropic kernels.
    thin, target_volume = stamp_thin_liquid(particles, coarse, blurred, surface)

    # 3. Blend the two on a fine grid, which has bricks only where the fill varies.
    thin_bricks = Bricks.empty(target_volume.device) if thin is None else thin.bricks
    bricks, full = coarse.select_fine_bricks(blurred.padded_fill, surface.level, thin_bricks)
    if len(bricks) == 0:
        return bricks, blurred.fill[:0], full  # no values, but part of the graph
    fine = make_fine_grid(coarse, bricks, surface)
    fill = fine.blend(blurred.padded_fill, thin)
    del thin  # it can be as large as the fill

    # 4. A blur also shrinks what is convex. Find what to add to the fill to restore the volume,
    # place by place. One level for the whole liquid would let a splash move calm water far away.
    if surface.smoothing:
        fill_offset = volume_conserving_offset(coarse, fine, fill, blurred, target_volume)
    else:
        fill_offset = torch.zeros_like(blurred.padded_fill)

    # 5. Apply it, and cut the fill off at the tank's walls and a little inside the solids.
    return bricks, fine.offset_and_clip(fill, fill_offset, surface.level, edge_slope(blurred)), full


def splat_grid(
    particles: Particles,
    spacing: float,
    surface: SurfaceSettings,
    boundaries: BoundarySettings,
    poses: Array,
    time: float,
    backend: Backend,
) -> SparseGrid:
    """Return the fill of `particles` that lie `spacing` metres apart.

    The solids stand in their (S, 4, 4) `poses`, and the tank where it is at `time`. The fill has a
    gradient for the particles' positions and sizes.
    """
    voxel_metres = spacing / surface.cells_per_spacing
    # The grid's anchor is the point from which its voxels are counted. It is a corner of a coarse
    # brick, so the voxels lie alike in the world in every frame.
    anchor = local_origin(particles.positions, BRICK * refinement_ratio(surface) * voxel_metres)
    positions = (particles.positions - anchor) / spacing
    if backend == "compiled":
        positions = positions.float().contiguous()
    else:
        positions = positions.to(particles.positions.dtype)

    if len(particles) == 0:
        bricks = Bricks.empty(positions.device)
        values = positions.new_zeros((0, *BRICK_SHAPE))
        full = bricks
    else:
        require_uncrowded(positions, 1.0)
        host_anchor, farthest = to_host(anchor, positions.detach().abs().max())
        reach = (MAX_COORDINATE - _MARGIN_BRICKS) * BRICK * voxel_metres
        if farthest * spacing > reach:
            raise _out_of_reach(particles, positions, reach)

        obstacles = Obstacles.of(boundaries, spacing, host_anchor).with_thick_containers()
        obstacles = obstacles.posed(poses).with_tank_at(boundaries.tank, time)
        sizes = sizes_of(particles)
        if sizes is not None:
            sizes = sizes.to(positions.dtype)
        local = LocalParticles(positions, particles.ids, sizes)
        bricks, values, full = _splat_fill(local, surface, obstacles, backend)

    channels = Channels(particles, spacing)
    return SparseGrid(voxel_metres, surface.level, anchor, bricks, values, full, channels=channels)


def _out_of_reach(particles: Particles, local_positions: Tensor, reach: float) -> InputError:
    """Return the error for particles that lie over `reach` metres from the grid's anchor."""
    points = particles.positions.detach().cpu().numpy()
    places = parked_places(points)
    if places:
        return InputError(f"{describe_parked(points, places)}; leave those unused ones out")
    stray = int(local_positions.abs().amax(1).argmax())
    return InputError(
        f"particle {stray} lies over {reach:.3g} m from the others, "
        "farther than a volume reaches at this spacing; remove it"
    )

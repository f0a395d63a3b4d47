"""The stages that `splat` calls in turn. Lengths are in spacings, about the grid's anchor."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_BRICKS, require_memory
from volfluid.core.maths.tensors import smoothstep
from volfluid.core.pytorch.modes import wants_gradient
from volfluid.core.runtime import Backend
from volfluid.scene.settings import SurfaceSettings
from volfluid.solids.obstacles import Obstacles
from volfluid.volume.bricks import BRICK, BRICK_VOXELS, Bricks
from volfluid.volume.splatting.anisotropy import fit_ellipsoids, fit_sized_ellipsoids
from volfluid.volume.splatting.boundaries import has_boundaries
from volfluid.volume.splatting.coarse import BULKY, CoarseGrid, thin_weight
from volfluid.volume.splatting.coarse_kernels import CompiledCoarseGrid
from volfluid.volume.splatting.differentiable import (
    DifferentiableCoarseGrid,
    DifferentiableFineGrid,
)
from volfluid.volume.splatting.droplets import droplet_volumes
from volfluid.volume.splatting.ellipsoids import stamp_ellipsoids
from volfluid.volume.splatting.fine import MAX_OFFSET, FineGrid, ThinLiquid
from volfluid.volume.splatting.fine_kernels import CompiledFineGrid
from volfluid.volume.splatting.particle_to_grid import deposit, sample

# A particle's anisotropic kernel fades out from a bulkiness of BULKY to this one, which is just
# above that at the surface of deep liquid.
_MAX_STAMPED_BULKINESS = 1.05
# The blur within which volume is conserved. A narrower one would follow single particles, and a
# wider one would let a splash move the water beside it.
_BALANCE_SIGMA = 2.6
# Flat triangles cut off this fraction of a droplet, times the square of the voxel's size.
_TESSELLATION_LOSS = 1.4
_BLUR_REACH = BRICK / 2  # coarse voxels that a particle's blur is given, times its size up to 2
_MIN_OPEN_FRACTION = 0.02  # bounds the division deep within a wall or a solid
_MIN_EDGE_SIGMA = 1.5  # keeps the cut at a boundary a few voxels wide, however narrow the blur
# About how many tensors of its bricks' size each grid holds at once, for the check of memory.
_COARSE_TENSORS = 20
_THIN_TENSORS = 4
_FINE_TENSORS = 6


@dataclass(frozen=True)
class LocalParticles:
    """The N particles that are splatted."""

    positions: Tensor  # (N, 3)
    ids: Tensor  # (N,)
    sizes: Tensor | None  # (N,) relative to the spacing, or None if all are 1


class BlurredFill(NamedTuple):
    """What the first stage leaves on the coarse grid."""

    deposited: Tensor  # the particles' volume as a fraction of each voxel's, before the blur
    fill: Tensor
    padded_fill: Tensor
    sigma: float  # of the blur, together with the B-spline that deposits the particles
    wide_weight: Tensor | None  # with sizes: how far a blur of twice that width has taken over


def refinement_ratio(surface: SurfaceSettings) -> int:
    """Return the fine voxels along a coarse one: the power of two that is nearest to a spacing."""
    return 1 << round(math.log2(surface.cells_per_spacing))


def _voxel_size(surface: SurfaceSettings) -> float:
    return 1 / surface.cells_per_spacing


def _require_room(bricks: Bricks, tensors: int) -> None:
    """Refuse a grid whose float32 `tensors` would not fit in memory."""
    count = len(bricks)
    cure = "lower surface.cells_per_spacing, or check that fluid.spacing is not too small"
    if count > MOST_BRICKS:
        raise InputError(
            f"the volume needs {count:,} bricks, over the limit of {MOST_BRICKS:,}; {cure}"
        )
    size = 4 * BRICK_VOXELS * tensors * count
    require_memory(size, f"a volume of {count:,} bricks", cure, bricks.keys.device)


def make_coarse_grid(
    particles: LocalParticles, surface: SurfaceSettings, obstacles: Obstacles, backend: Backend
) -> CoarseGrid:
    """Return a coarse grid on the bricks that the particles' blur reaches."""
    ratio = refinement_ratio(surface)
    voxel_size = ratio * _voxel_size(surface)
    points = particles.positions.detach() / voxel_size
    if particles.sizes is None:
        bricks = Bricks.near(points)
    else:
        reach = _BLUR_REACH * particles.sizes.detach().clamp(1, 2)[:, None]
        bricks = Bricks.covering(points - reach, points + reach)
    _require_room(bricks, _COARSE_TENSORS)

    if backend == "torch":
        return CoarseGrid(bricks, ratio, voxel_size, obstacles)
    if wants_gradient(particles.positions, particles.sizes):
        return DifferentiableCoarseGrid(bricks, ratio, voxel_size, obstacles)
    return CompiledCoarseGrid(bricks, ratio, voxel_size, obstacles)


def make_fine_grid(coarse: CoarseGrid, bricks: Bricks, surface: SurfaceSettings) -> FineGrid:
    """Return a fine grid on `bricks`, which is computed in the same way as the `coarse` one."""
    _require_room(bricks, _FINE_TENSORS)
    if isinstance(coarse, DifferentiableCoarseGrid):
        return DifferentiableFineGrid(coarse, bricks, _voxel_size(surface))
    if isinstance(coarse, CompiledCoarseGrid):
        return CompiledFineGrid(coarse, bricks, _voxel_size(surface))
    return FineGrid(coarse, bricks, _voxel_size(surface))


def _deposit_volumes(coarse: CoarseGrid, positions: Tensor, volumes: Tensor | None) -> Tensor:
    """Return the fraction of each coarse voxel that particles of these volumes, or of 1, fill."""
    points = positions / coarse.voxel_size
    return deposit(coarse.bricks, points, coarse.voxel_size**-3, coarse.backend, volumes)


def blur_particles(particles: LocalParticles, coarse: CoarseGrid, smoothing: float) -> BlurredFill:
    """Deposit the particles' volume on the coarse grid, and blur it by a Gaussian of `smoothing`.

    The result is divided by how much of the blur the walls and the solids leave open, so that the
    liquid meets them flat. Where particles are large, a blur that is twice as wide takes over.
    """
    sigma = math.hypot(smoothing, coarse.voxel_size / 2)  # the B-spline's is half a voxel

    def blurred_by(deposited: Tensor, widening: int) -> Tensor:
        """Return the fill under a blur that is 1 or 2 times as wide as `sigma`."""
        total_variance = (widening * sigma) ** 2
        blur = smoothing if widening == 1 else math.sqrt(total_variance - coarse.voxel_size**2 / 4)
        fill = coarse.blur(deposited, blur)
        if not has_boundaries(coarse.obstacles):
            return fill
        # A particle already stands for a cube of liquid, whose variance is its edge² / 12.
        open_fraction = coarse.open_fraction(math.sqrt(total_variance - widening**2 / 12))
        return fill / open_fraction.clamp_min_(_MIN_OPEN_FRACTION)

    sizes = particles.sizes
    deposited = _deposit_volumes(coarse, particles.positions, None if sizes is None else sizes**3)
    fill = blurred_by(deposited, 1)
    if sizes is None:
        return BlurredFill(deposited, fill, coarse.pad(fill), sigma, wide_weight=None)

    # Blending the variances 1 and 4 in this proportion gives a variance of size².
    wide_volumes = sizes**3 * ((sizes**2 - 1) / 3).clamp(0, 1)
    wide_deposited = _deposit_volumes(coarse, particles.positions, wide_volumes)
    wide_fill = blurred_by(deposited, 2)
    wide_weight = (blurred_by(wide_deposited, 2) / (wide_fill + 1e-4)).clamp(0, 1)
    fill = fill.lerp(wide_fill, wide_weight)
    return BlurredFill(deposited, fill, coarse.pad(fill), sigma, wide_weight)


def _bulkiness(coarse: CoarseGrid, blurred: BlurredFill) -> tuple[Tensor, Tensor]:
    """Return the liquid's bulkiness on the coarse grid, and its `thin_weight`."""
    # A blurred half space has a fill of ½ at its surface. Its slope times this reach is ½ too.
    reach = math.sqrt(math.pi / 2) * blurred.sigma / coarse.voxel_size
    bulkiness, weight = coarse.bulkiness(blurred.padded_fill, reach)
    if blurred.wide_weight is None:
        return bulkiness, weight
    wide_bulkiness, _ = coarse.bulkiness(blurred.padded_fill, 2 * reach)
    bulkiness = bulkiness.lerp(wide_bulkiness, blurred.wide_weight)
    return bulkiness, thin_weight(bulkiness)


def stamp_thin_liquid(
    particles: LocalParticles, coarse: CoarseGrid, blurred: BlurredFill, surface: SurfaceSettings
) -> tuple[ThinLiquid | None, Tensor]:
    """Stamp the particles of sheets, threads and droplets on fine bricks, by anisotropic kernels.

    Returns:
        The stamped liquid, or None if none is thin. And the *target volume*: the fraction of each
        coarse voxel that the surface is to enclose. It is the deposited volume, except that a lone
        droplet counts with the size that it has been given.
    """
    backend = coarse.backend
    bulkiness, weight = _bulkiness(coarse, blurred)
    at_particles = sample(
        coarse.bricks, bulkiness, particles.positions / coarse.voxel_size, backend
    )
    chosen = (at_particles < _MAX_STAMPED_BULKINESS).nonzero()[:, 0]
    target_volume = blurred.deposited
    if len(chosen) == 0:
        return None, target_volume

    stamped_volumes = 1 - smoothstep(at_particles.take(chosen), BULKY, _MAX_STAMPED_BULKINESS)
    queries = particles.positions.index_select(0, chosen)
    scale = 1 / _voxel_size(surface)
    if particles.sizes is None:
        ellipsoids = fit_ellipsoids(particles.positions, queries, stamped_volumes, scale, backend)
    else:
        sizes = particles.sizes[chosen]
        ellipsoids = fit_sized_ellipsoids(
            particles.positions, queries, sizes, stamped_volumes, scale, backend
        )

    if surface.droplets and particles.sizes is None:
        volumes = droplet_volumes(
            ellipsoids, stamped_volumes, particles.ids[chosen], surface.droplets
        )
        ellipsoids = ellipsoids.scaled(volumes[:, None] ** (1 / 3))
        resized = (volumes != 1).nonzero()[:, 0]
        if len(resized):
            gained = _deposit_volumes(coarse, queries[resized], volumes[resized] - 1)
            target_volume = target_volume + gained

    low = ellipsoids.centre - ellipsoids.extent
    high = ellipsoids.centre + ellipsoids.extent
    bricks = Bricks.covering(low, high)
    _require_room(bricks, _THIN_TENSORS)
    fill = stamp_ellipsoids(bricks, ellipsoids, backend)
    return ThinLiquid(bricks, fill, coarse.pad(weight)), target_volume


def volume_conserving_offset(
    coarse: CoarseGrid, fine: FineGrid, fill: Tensor, blurred: BlurredFill, target_volume: Tensor
) -> Tensor:
    """Return the padded coarse offset with which `fill`'s surface encloses the `target_volume`."""
    tessellation_loss = min(_TESSELLATION_LOSS * fine.voxel_size**2, 0.5)
    balance = fine.volume_balance(fill, target_volume, blurred.fill, tessellation_loss)
    if blurred.wide_weight is not None:  # a droplet twice as wide loses a quarter as much
        wide_balance = fine.volume_balance(fill, target_volume, blurred.fill, tessellation_loss / 4)
        balance = balance.lerp(wide_balance, blurred.wide_weight)
    deficit, loss, gain = (coarse.blur(part, _BALANCE_SIGMA) for part in balance)
    return coarse.pad(coarse.solve_offset(deficit, loss, gain, MAX_OFFSET))


def edge_slope(blurred: BlurredFill) -> float:
    """Return the fill's slope at the liquid's own surface, per spacing: its Gaussian's peak."""
    return 1 / (math.sqrt(2 * math.pi) * max(blurred.sigma, _MIN_EDGE_SIGMA))

"""From particles to a volume.

1. The particles are spread on a coarse grid and blurred. Dividing by the share of the blur that
   walls and solids leave open makes the liquid meet them flat.
2. A blur erases sheets, threads and droplets. Where the blurred field shows that the liquid is
   thin, its particles are stamped again with anisotropic kernels, and those take over.
3. A blur also shrinks what is convex. So the volume inside the surface is compared with that of
   the particles, place by place, and the fill is shifted by the difference. A single level for the
   whole liquid would conserve the volume too, but would let a splash move calm water far away.
4. The fill is cut off at the tank's walls, and a little inside the solids, which leaves them wet.

Particles of several sizes count by their volumes. Where they are large, a blur that is twice as
wide takes over, so that the blur stays in proportion to their size.
"""

import math

from torch import Tensor

from volfluid.core.crowding import describe_parked, parked_places, require_uncrowded
from volfluid.core.errors import InputError
from volfluid.core.host import wants_gradient
from volfluid.core.limits import MOST_BRICKS, require_memory
from volfluid.core.maths.tensors import smoothstep
from volfluid.core.particles import Particles, local_origin, require_spacing, sizes_of
from volfluid.core.runtime import Backend
from volfluid.core.transfer import to_host
from volfluid.scene.schema import Scene
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Array
from volfluid.volume.brick_keys import MAX_COORDINATE
from volfluid.volume.bricks import BRICK, Bricks
from volfluid.volume.channels import Channels
from volfluid.volume.sparse_grid import SparseGrid
from volfluid.volume.splatting import boundaries
from volfluid.volume.splatting.anisotropy import fit_ellipsoids, fit_sized_ellipsoids
from volfluid.volume.splatting.coarse import THICK, THIN, Coarse
from volfluid.volume.splatting.coarse_kernels import CompiledCoarse
from volfluid.volume.splatting.differentiable import DifferentiableCoarse, DifferentiableFine
from volfluid.volume.splatting.droplets import varied_droplets
from volfluid.volume.splatting.fine import MOST_SHIFT, Fine, Thin
from volfluid.volume.splatting.fine_kernels import CompiledFine
from volfluid.volume.splatting.particle_to_grid import deposit, sample, stamp_ellipsoids
from volfluid.volume.volume import Volume

_MOST_THIN = 1.05  # particles in thicker liquid get no anisotropic kernel
_BALANCE_RANGE = 2.6  # spacings: the blur within which volume is conserved
_TESSELLATION_LOSS = 1.4  # the share of a droplet that flat triangles cut off, per voxel²
_GRIDS: dict[Backend, tuple[type[Coarse], type[Fine]]] = {
    "torch": (Coarse, Fine),
    "compiled": (CompiledCoarse, CompiledFine),
}


def splat_particles(
    particles: Particles, scene: Scene, poses: Array, time: float, backend: Backend
) -> Volume:
    """Return the volume of `particles` at a `time`, among solids in their (S, 4, 4) `poses`."""
    surface, positions = scene.surface, particles.positions
    spacing = scene.fluid.spacing or (require_spacing(particles) if len(particles) else 1.0)
    cell, channels = spacing / surface.cells_per_spacing, Channels(particles, spacing)
    ratio = 2 ** round(math.log2(surface.cells_per_spacing))
    anchor = local_origin(positions, BRICK * ratio * cell)
    x = (positions - anchor) / spacing
    x = x.float().contiguous() if backend == "compiled" else x.to(positions.dtype)
    if len(x) == 0:
        nothing, values = Bricks(particles.ids), x.new_zeros((0, *[BRICK] * 3))
        return Volume(
            SparseGrid(cell, surface.level, anchor, nothing, values, nothing, channels=channels)
        )
    require_uncrowded(x, 1.0)
    farthest = (MAX_COORDINATE - 16) * BRICK * cell
    origin, extent = to_host(anchor, x.detach().abs().max())
    if extent * spacing > farthest:
        if places := parked_places(points := positions.detach().cpu().numpy()):
            raise InputError(f"{describe_parked(points, places)}; leave those unused ones out")
        raise InputError(
            f"particle {int(x.abs().amax(1).argmax())} lies over {farthest:.3g} m from the others, "
            "farther than a volume reaches at this spacing; remove it"
        )
    obstacles = Obstacles.of(scene, spacing, origin).backed()
    obstacles = obstacles.posed(poses).with_tank_at(scene.tank, time)
    sizes = None if (own := sizes_of(particles)) is None else own.to(x.dtype)
    work = _Splat(x, particles.ids, sizes, scene, ratio, obstacles, backend)
    return Volume(SparseGrid(cell, surface.level, anchor, *work.fill(), channels=channels))


def _require_room(held: Bricks, copies: int) -> None:
    bricks, device = len(held), held.keys.device
    cure = "lower surface.cells_per_spacing, or check that fluid.spacing is not too small"
    if bricks > MOST_BRICKS:
        raise InputError(
            f"the volume needs {bricks:,} bricks, over the limit of {MOST_BRICKS:,}; {cure}"
        )
    require_memory(4 * BRICK**3 * copies * bricks, f"a volume of {bricks:,} bricks", cure, device)


class _Splat:
    """The steps above, in particle spacings. Making one does the first."""

    def __init__(
        self,
        x: Tensor,
        ids: Tensor,
        sizes: Tensor | None,
        scene: Scene,
        ratio: int,
        obstacles: Obstacles,
        backend: Backend,
    ) -> None:
        self.x, self.ratio, self.obstacles, self.backend = x, ratio, obstacles, backend
        self.ids, self.sizes, self.droplets = ids, sizes, scene.surface.droplets
        self.level, self.smoothing = scene.surface.level, scene.surface.smoothing
        self.voxel = 1 / scene.surface.cells_per_spacing
        coarse_voxel = ratio * self.voxel

        self.points = x / coarse_voxel
        if sizes is None:
            bricks = Bricks.near(self.points)
        else:
            reach = BRICK / 2 * sizes.detach().clamp(1, 2)[:, None]
            bricks = Bricks.covering(self.points - reach, self.points + reach)
        _require_room(bricks, 20)
        kind, self._fine = _GRIDS[backend]
        if backend == "compiled" and wants_gradient(x, sizes):
            kind, self._fine = DifferentiableCoarse, DifferentiableFine
        self.coarse = kind(bricks, ratio, coarse_voxel, obstacles)
        self.sigma = math.hypot(self.smoothing, coarse_voxel / 2)  # with the B-spline's own width
        volumes = None if sizes is None else sizes**3
        self.mass = deposit(bricks, self.points, coarse_voxel**-3, backend, volumes)
        self.wide_share: Tensor | None = None  # how far the wider blur takes over
        self.smooth = self._blurred(self.mass, 1)
        if sizes is not None:
            shares = sizes**3 * ((sizes**2 - 1) / 3).clamp(0, 1)  # which gives the right variance
            large = deposit(bricks, self.points, coarse_voxel**-3, backend, shares)
            wide = self._blurred(self.mass, 2)
            self.wide_share = (self._blurred(large, 2) / (wide + 1e-4)).clamp(0, 1)
            self.smooth = self.smooth.lerp(wide, self.wide_share)
        self.padded_smooth = self.coarse.padded(self.smooth)

    def _blurred(self, mass: Tensor, size: float) -> Tensor:
        """Blur as particles of this size need it, within the room that walls and solids leave."""
        coarse, sigma = self.coarse, size * self.sigma
        own = self.smoothing if size == 1 else math.sqrt(sigma**2 - coarse.voxel**2 / 4)
        smooth = coarse.blur(mass, own)
        if boundaries.has_tank(self.obstacles) or self.obstacles.solids:
            # A particle stands for a cube of liquid, whose variance is 1/12.
            room = coarse.open_share(math.sqrt(sigma**2 - size**2 / 12))
            smooth = smooth / room.clamp_min_(0.02)
        return smooth

    def _thickness(self) -> tuple[Tensor, Tensor]:
        reach = math.sqrt(math.pi / 2) * self.sigma / self.coarse.voxel
        thickness, weight = self.coarse.thickness(self.padded_smooth, reach)
        if self.wide_share is None:
            return thickness, weight
        wide = self.coarse.thickness(self.padded_smooth, 2 * reach)[0]
        thickness = thickness.lerp(wide, self.wide_share)
        return thickness, 1 - smoothstep(thickness, THIN, THICK)

    def _thin(self) -> Thin | None:
        coarse, (thickness, weight) = self.coarse, self._thickness()
        own = sample(coarse.bricks, thickness, self.points, self.backend)
        chosen = (own < _MOST_THIN).nonzero()[:, 0]
        if len(chosen) == 0:
            return None
        share, x = (
            1 - smoothstep(own.take(chosen), THICK, _MOST_THIN),
            self.x.index_select(0, chosen),
        )
        rest = share, 1 / self.voxel, self.backend
        if self.sizes is None:
            kernels = fit_ellipsoids(self.x, x, *rest)
            if self.droplets:
                kernels, volumes = varied_droplets(kernels, share, self.ids[chosen], self.droplets)
                if len(lone := (volumes != 1).nonzero()[:, 0]):
                    place = coarse.bricks, x[lone] / coarse.voxel, coarse.voxel**-3, self.backend
                    self.mass = self.mass + deposit(*place, volumes[lone] - 1)
        else:
            kernels = fit_sized_ellipsoids(self.x, x, self.sizes[chosen], *rest)
        bricks = Bricks.covering(kernels.centre - kernels.extent, kernels.centre + kernels.extent)
        _require_room(bricks, 4)
        return Thin(bricks, stamp_ellipsoids(bricks, kernels, self.backend), coarse.padded(weight))

    def _shift(self, fine: Fine, fill: Tensor) -> Tensor:
        """Return the padded shift at which the surface encloses the particles' volume."""
        if not self.smoothing:
            return 0 * self.padded_smooth
        coarse, cut = self.coarse, min(_TESSELLATION_LOSS * self.voxel**2, 0.5)
        parts = fine.balance(fill, self.mass, self.smooth, cut)
        if self.wide_share is not None:  # triangles cut less off a larger droplet
            parts = parts.lerp(fine.balance(fill, self.mass, self.smooth, cut / 4), self.wide_share)
        lack, loss, gain = (coarse.blur(part, _BALANCE_RANGE) for part in parts)
        return coarse.padded(coarse.shift(lack, loss, gain, MOST_SHIFT))

    def fill(self) -> tuple[Bricks, Tensor, Bricks]:
        """Return the bricks that vary, their fill, and the bricks that are full."""
        thin = self._thin()
        stamped = thin.bricks if thin else Bricks(self.coarse.bricks.keys[:0])
        bricks, full = self.coarse.children(self.padded_smooth, self.level, stamped)
        if len(bricks) == 0:
            return bricks, self.smooth[:0], full
        _require_room(bricks, 6)
        fine = self._fine(self.coarse.bricks, bricks, self.ratio, self.voxel, self.obstacles)
        fill = fine.draft(self.padded_smooth, thin)
        del thin
        slope = 1 / (math.sqrt(2 * math.pi) * max(self.sigma, 1.5))  # that of the liquid's own edge
        return bricks, fine.finish(fill, self._shift(fine, fill), self.level, slope), full

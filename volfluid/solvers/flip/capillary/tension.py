"""Surface tension, as Laplace's pressure on the free surface (Kang, Fedkiw and Liu, 2000).

The projection takes that pressure as the surface's, in place of 0. One that is the same all over a
drop then moves nothing. `curvature` finds it, by the walls of `wetting` and the moving angles of
`contact_lines`. `kicks` adds the forces that are no pressure, `drops` keeps free liquid from
driving itself, and `loads` gives the solids their share.
"""

import math

import numpy as np
import torch
from torch import Tensor

from volfluid.core.pytorch.autograd import value_of
from volfluid.core.pytorch.transfer import constant, upload
from volfluid.core.runtime import Cost, Floats, kernel, schedule
from volfluid.solids.distance_kernels import Boundaries
from volfluid.solvers.control import Control
from volfluid.solvers.flip.capillary import drops, kicks, loads
from volfluid.solvers.flip.capillary.contact_lines import Strengths, tilt_moving_lines
from volfluid.solvers.flip.capillary.curvature import (
    Quotients,
    SmoothFill,
    find_laplace,
    find_smooth_fill,
)
from volfluid.solvers.flip.capillary.scales import curvature_impulse
from volfluid.solvers.flip.capillary.smoothing import Smoother
from volfluid.solvers.flip.capillary.wetting import Wetting, contact_cosines, find_wetting
from volfluid.solvers.flip.solids.coupling import GridCoupling
from volfluid.solvers.flip.solids.solid_sums import SolidSums
from volfluid.solvers.flip.surface import Liquid, faces_of, surface_impulses
from volfluid.solvers.flip.transfer import BinnedParticles, Moments
from volfluid.solvers.flip.workspace import Workspace
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import CutCells, Placement
from volfluid.solvers.liquid.forces import gravity_in_tank
from volfluid.solvers.liquid.line_friction import line_friction
from volfluid.solvers.model import Model

# Thin liquid has at least this friction, in units of √(ρ σ s) for the spacing s. With a sixth of
# it, the thin edge of a wetting drop frays on a wall that lies aslant in the grid.
_LEAST_FILM_FRICTION = 1.0


@kernel
def _find_inflows(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    without_tension: Floats,
    inflow: Floats,
    pinning: Floats,
) -> None:
    """Write the two parts that `SurfaceTension.with_surface` returns."""
    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        inflow[cell] = without_tension[cell]
        pinning[cell] = 0.0
        if liquid.is_liquid[cell]:
            faces = faces_of(grid, cuts, moments, liquid, cell)
            impulses = faces.open_shares * surface_impulses(liquid, faces, cell)
            inflow[cell] = without_tension[cell] + impulses.sum()
            pinning[cell] = impulses.dot(faces.gains - 1.0)


class SurfaceTension:
    """The capillary forces on the liquid of one `Workspace`, whose grid must have a margin."""

    def __init__(self, model: Model, work: Workspace) -> None:
        device = model.device
        cells = LANES * work.grid.capacity
        tension = value_of(model.surface_tension)
        on_lines = line_friction(model)
        on_films = max(on_lines, _LEAST_FILM_FRICTION * math.sqrt(tension))

        self._model = model
        self._work = work
        self._slownesses = on_lines / tension, on_films / tension
        self._cosines = contact_cosines(model)
        is_fixed = [not solid.moves for solid in model.obstacles.solids]
        self._is_fixed = constant((True, *is_fixed), device, torch.bool)
        self._smoother = Smoother(work.grid)
        self._wetting = Wetting.with_room_for(cells, device)
        self._fill = SmoothFill.with_room_for(cells, device)
        self._scratch = Quotients.with_room_for(cells, device)
        self._kicks = torch.zeros((cells, 3), device=device)
        self._bodies = drops.Bodies.with_room_for(work.grid.capacity, device)
        self._solid_sums = SolidSums.with_room_for(len(model.obstacles.solids), device)
        work.liquid.laplace = torch.zeros(cells, device=device)

    @classmethod
    def if_needed(cls, model: Model, work: Workspace) -> "SurfaceTension | None":
        return cls(model, work) if value_of(model.surface_tension) else None

    def begin(
        self,
        placement: Placement,
        walls: Boundaries,
        particles: BinnedParticles,
        control: Control,
        solids: GridCoupling | None,
    ) -> None:
        """Find the surface's pressure, and apply all other forces. The liquid must be known."""
        work = self._work
        grid = work.grid
        dt = control.dt
        strengths = Strengths(curvature_impulse(self._model, dt), *self._slownesses)
        smoothing = self._smoother, self._scratch
        surface = self._wetting, self._fill

        self._smoother.prepare(work.cuts)
        slips = self._resting_slips(control, solids)
        find_wetting(grid, placement, walls, work.cuts, self._cosines, slips, self._wetting)
        find_smooth_fill(grid, work.cuts, work.moments, self._wetting, *smoothing, self._fill)
        tilt_moving_lines(grid, work.cuts, work.moments, self._fill, strengths, self._wetting)
        find_laplace(grid, work.cuts, *surface, *smoothing, strengths.tension, work.liquid.laplace)

        cells = grid, work.cuts, work.moments
        drops.find_bodies(*cells, particles, self._bodies)
        kicks.find_kicks(*cells, *surface, strengths, self._scratch.numerators, self._kicks)
        if solids:
            solids.apply_impulses(self._pull_on_solids(placement, walls, strengths, dt))
        kicks.apply_kicks(grid, placement, self._kicks, work.moments, particles)

    def with_surface(self, inflow: Tensor) -> tuple[Tensor, Tensor]:
        """Add what the surface's pressure drives to the cells' (C,) `inflow`, in two parts.

        The second is great in a cell whose centre is nearly on the surface, and only pins that
        cell's pressure. It must not count for a solve's accuracy. Both hold until the next call.
        """
        work = self._work
        parts = self._scratch.numerators, self._scratch.denominators
        _find_inflows(work.grid, work.cuts, work.moments, work.liquid, inflow, *parts)
        return parts

    def finish(self, particles: BinnedParticles, drift: Tensor, dt: float) -> None:
        """Correct the particles' new velocities and their (N, 3) `drift`, in place."""
        drops.keep_momenta(self._work.grid, self._bodies, dt, particles, drift)

    def _resting_slips(self, control: Control, solids: GridCoupling | None) -> Tensor:
        """Return the (1 + S, 3) velocities past each wall's cells, of liquid that rests on it.

        The pressure has yet to take back what gravity has added, so no friction may act on that.
        And in a frame that slides along, the cells' fixed walls seem to stand still.
        """
        fall = control.dt * gravity_in_tank(self._model, control)
        falls = np.tile(fall, (len(self._cosines), 1))
        if solids:
            falls[1:] -= solids.response.change[:, :3]

        slips = upload(falls, self._model.device)
        if control.still_velocity is None:
            return slips
        return slips + self._is_fixed[:, None] * control.still_velocity

    def _pull_on_solids(
        self, placement: Placement, walls: Boundaries, strengths: Strengths, dt: float
    ) -> Tensor:
        """Return the (S, 6) impulses on the solids."""
        work = self._work
        exchange = loads.Exchange(self._kicks, torch.empty_like(self._kicks), dt)
        surface = work.grid, work.cuts, work.moments, work.liquid, self._wetting, self._fill
        loads.find_imbalances(*surface, strengths, exchange, self._bodies)

        among_walls = work.grid, placement, walls, work.cuts, work.moments, self._wetting
        loads.sum_pulls(*among_walls, exchange, self._bodies, self._solid_sums)
        impulses: Tensor = self._solid_sums.totals
        return impulses

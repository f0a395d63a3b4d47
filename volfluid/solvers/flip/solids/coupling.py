"""The exchange of momentum between the FLIP solver's liquid and the free or named solids.

Lengths are in particle spacings, and a particle's mass is 1. An impulse on a solid is a force and a
torque about its position, times the step's length.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.pytorch.transfer import to_host, upload
from volfluid.solids.distance_kernels import Boundaries
from volfluid.solvers.control import Control
from volfluid.solvers.flip.solids import buoyancy, strikes, wet_faces
from volfluid.solvers.flip.solids.solid_sums import SolidSums
from volfluid.solvers.flip.workspace import Workspace
from volfluid.solvers.grid.blocks import LANES
from volfluid.solvers.grid.cut_cells import Patches, Placement
from volfluid.solvers.grid.poisson import Accuracy
from volfluid.solvers.liquid.forces import accelerate_bodies, gravity_in_tank
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import resisted_change, with_impulses
from volfluid.solvers.state import BodyState, State

# There is room for a patch in each cell, and so many more for each solid. A ball that is two cells
# wide, and so thin, has about 90.
_PATCHES_PER_SOLID = 128


class CouplingBuffers:
    """What `GridCoupling` needs from step to step, for one `Workspace`."""

    def __init__(self, model: Model, work: Workspace) -> None:
        device = model.device
        solids = model.obstacles.solids
        cells = LANES * work.grid.capacity
        most_patches = cells + _PATCHES_PER_SOLID * len(solids)

        self.has_meshes = model.obstacles.has_meshes
        self.shapes = buoyancy.TrueShapes.of(model)
        is_listed = upload(bears_loads(model), device, torch.int32)
        self.patches = Patches.with_room_for(cells, most_patches, is_listed)
        self.wet = wet_faces.WetFaces.with_room_for(most_patches, device)
        self.impulse_sums = SolidSums.with_room_for(len(solids), device)
        self.survey_sums = SolidSums.with_room_for(buoyancy.SURVEY_ROWS * len(solids), device)
        self.strike_sums = SolidSums.with_room_for(strikes.STRIKE_ROWS * len(solids), device)
        self.has_struck = is_listed.new_zeros(cells)
        self.changes = torch.zeros((len(solids), 6), device=device)
        self.outflow = torch.zeros(cells, device=device)

    @classmethod
    def if_needed(cls, model: Model, work: Workspace) -> "CouplingBuffers | None":
        """Return buffers, unless no solid is free or named."""
        return cls(model, work) if any(bears_loads(model)) else None


def bears_loads(model: Model) -> list[bool]:
    """Tell for each solid whether the liquid's load on it is needed."""
    return [solid.is_free or bool(solid.name) for solid in model.settings.boundaries.solids]


def without_liquid(model: Model, state: State, control: Control) -> BodyState:
    """Return the solids with their twists after a step in which there is no liquid."""
    bodies = state.bodies
    if not any(bears_loads(model)):
        return bodies
    change = accelerate_bodies(model, state, control).change
    return replace(bodies, twists=bodies.twists + change, loads=np.zeros_like(change))


class GridCoupling:
    """The free and the named solids, during one step.

    A free solid answers to the pressure inside the solve, and not after it, so even a very light
    one is stable. All impulses stay on the device until `finish`.

    Attributes:
        response: how the solids yield in this step.
        bodies: the solids after gravity and their contacts, with which the cells must be cut.
        patches: which that cut must fill.
    """

    def __init__(
        self,
        model: Model,
        state: State,
        control: Control,
        work: Workspace,
        buffers: CouplingBuffers,
    ) -> None:
        self.response = accelerate_bodies(model, state, control)
        twists = state.bodies.twists + self.response.change
        self.bodies = replace(state.bodies, twists=twists, loads=None)
        self.patches = buffers.patches

        self._state = state
        self._dt = control.dt
        self._work = work
        self._buffers = buffers
        self._any_free = model.bodies.any_free
        self._gradient_at_rest = (control.dt * gravity_in_tank(model, control)).tolist()
        self._inverse_mass = upload(self.response.inverse_mass, model.device)
        self._joined = upload(self.response.joined.ravel(), model.device, torch.uint8)
        self._explicit = torch.zeros_like(buffers.changes)  # the impulses besides the pressure's
        self._correction = self._explicit  # of the buoyancy

    def apply_impulses(self, impulses: Tensor) -> None:
        """Let (S, 6) `impulses` act on the solids. A later `solve` allows for them."""
        self._explicit = self._explicit + impulses

    def meet(self, placement: Placement, walls: Boundaries, velocities: Tensor) -> None:
        """Begin on the cut cells. Take any blows off the particles' (N, 3) new `velocities`."""
        buffers = self._buffers
        self._walls = walls
        among_solids = self._work.grid, placement, walls, buffers.has_meshes
        buoyancy.find_surfaces(*among_solids, buffers.shapes, self.patches, buffers.wet)
        if self._any_free:
            self._stop_strikes(velocities)

    def solve(
        self, inflow: Tensor, pinning: Tensor | None, accuracy: Accuracy, *, is_first: bool
    ) -> int:
        """Improve the cells' impulse, for the assembled matrix and the (C,) `inflow`.

        Any (C,) `pinning` is further inflow, which does not count for the accuracy.
        Before a step's first solve, that impulse is only a guess. Return the iterations.
        """
        work = self._work
        impulse = work.equations.impulse
        self._correction = self._find_correction(is_first)
        if not self._any_free:
            return work.poisson.solve(inflow, impulse, accuracy, added_source=pinning)

        def yielding(trial: Tensor) -> Tensor:
            return self._outflow(self.pressure_on_solids(trial))

        pushed_in = -self._outflow(self._explicit + self._correction)
        if pinning is not None:
            pushed_in += pinning
        return work.poisson.solve(inflow, impulse, accuracy, yielding, pushed_in)

    def apply_pressure(self) -> None:
        """Let the last solve's impulse act, and give the walls their new velocities."""
        work = self._work
        self.apply_impulses(self.pressure_on_solids(work.equations.impulse) + self._correction)
        if self._any_free:
            changes = self._changes_by(self._explicit)
            wet_faces.speed_up_walls(self.patches, self._buffers.wet, changes, work.cuts)

    def finish(self) -> BodyState:
        """Read the impulses back, and return the solids with their new twists and loads."""
        impulses, patch_count = to_host(self._explicit, self.patches.count)
        if patch_count[0] > len(self.patches.cells):
            raise VolfluidError(
                "free or named solids lie too close together for the grid; lower fluid.spacing"
            )
        inverse_mass = self.response.inverse_mass
        return with_impulses(self.bodies, inverse_mass, impulses.astype(float), self._dt)

    def _stop_strikes(self, velocities: Tensor) -> None:
        work = self._work
        buffers = self._buffers
        particles = self._state.particles
        twists = upload(self._state.bodies.twists, work.device)
        encounter = strikes.Encounter(
            work.bins.starts, particles.positions, particles.velocities, twists
        )
        meeting = work.grid, self._walls, buffers.has_meshes, work.cuts, encounter
        strikes.sum_strikes(*meeting, buffers.has_struck, buffers.strike_sums)

        sums = buffers.strike_sums.totals.view(-1, strikes.STRIKE_ROWS, 6)
        if_fixed = sums[:, 0]
        resistance = sums[:, 1:]
        inverse_masses = upload(self.response.own_inverse_masses(), work.device)
        giving_way = resisted_change(inverse_masses, resistance, if_fixed).contiguous()
        strikes.stop_strikers(*meeting, buffers.has_struck, giving_way, velocities)
        self.apply_impulses(if_fixed - (resistance * giving_way[:, None]).sum(2))

    def _find_correction(self, is_first: bool) -> Tensor:
        """Find the wet faces, and return the (S, 6) impulses that correct the solids' buoyancy."""
        work = self._work
        buffers = self._buffers
        impulse = work.equations.impulse
        cells = work.grid, work.cuts, work.moments, work.liquid
        wet_faces.find_wrenches(*cells, self.patches, buffers.wet)
        buoyancy.survey(*cells, self.patches, buffers.wet, impulse, buffers.survey_sums)
        buoyancy.correct_buoyancy(
            work.grid,
            self._walls,
            buffers.shapes,
            self.patches,
            buffers.wet,
            buffers.survey_sums,
            buoyancy.Prior(self._gradient_at_rest, trust=float(not is_first)),
            impulse,
            buffers.impulse_sums,
        )
        correction: Tensor = buffers.impulse_sums.totals.clone()
        return correction

    # Each of these returns a buffer, which its next call overwrites.

    def pressure_on_solids(self, impulse: Tensor) -> Tensor:
        """Return the (S, 6) impulses that the solids get from the cells' (C,) `impulse`."""
        sums = self._buffers.impulse_sums
        wet_faces.sum_pressure(self._work.grid, self.patches, self._buffers.wet, impulse, sums)
        totals: Tensor = sums.totals
        return totals

    def _changes_by(self, impulses: Tensor) -> Tensor:
        """Return the (S, 6) changes of the twists by (S, 6) `impulses`."""
        wet_faces.find_changes(self._inverse_mass, self._joined, impulses, self._buffers.changes)
        return self._buffers.changes

    def _outflow(self, impulses: Tensor) -> Tensor:
        """Return the (C,) flow out of each cell, as the solids give way to (S, 6) `impulses`."""
        buffers = self._buffers
        changes = self._changes_by(impulses)
        wet_faces.find_outflow(self._work.grid, self.patches, buffers.wet, changes, buffers.outflow)
        return buffers.outflow

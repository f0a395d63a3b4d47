"""Where the FLIP solver's grid lies. Lengths are in particle spacings."""

import numpy as np

from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.grid.blocks import LEVELS
from volfluid.solvers.grid.cut_cells import Placement
from volfluid.solvers.model import Model
from volfluid.solvers.state import State

_PERIOD = CELL_WIDTH * 2**LEVELS  # a grid that is moved by this has the same blocks on all levels


def place_grid(model: Model, state: State) -> Placement:
    """Lay the grid so that the tank's low walls lie between cells, at least at the start.

    If a solid carries the liquid, the grid travels with it. A drink is then as calm in steady
    motion as at rest, since its cup cuts the same cells in the same way.
    """
    first = model.obstacles
    corner = first.tank[0] if model.settings.boundaries.tank else np.zeros(3)
    if model.carrier is None:
        corner = corner - state.offset
    else:
        now = state.bodies.obstacles.solids[model.carrier].bounds(model.spacing)
        at_first = first.solids[model.carrier].bounds(model.spacing)
        corner = corner + (now - at_first).mean(0)
    origin = corner - _PERIOD * np.round(corner / _PERIOD)
    return Placement(origin=origin.tolist(), width=CELL_WIDTH)

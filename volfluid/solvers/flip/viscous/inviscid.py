"""What the FLIP solver hands to viscosity."""

from dataclasses import dataclass

from volfluid.solvers.control import Control
from volfluid.solvers.flip.solids.coupling import GridCoupling
from volfluid.solvers.flip.stencils import Stencils
from volfluid.solvers.flip.workspace import Workspace
from volfluid.solvers.liquid.solver import StepResult
from volfluid.solvers.state import State


@dataclass(frozen=True, eq=False)
class InviscidStep:
    """A step that has had all forces but viscosity, and its grid as the projection has left it."""

    start: State
    control: Control
    result: StepResult
    stencils: Stencils
    work: Workspace
    solids: GridCoupling | None  # if any is free or named

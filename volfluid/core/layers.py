"""What one frame of a run holds, as a simulation hands it over. All is in metres, with y up."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.particles import Particles


@dataclass(frozen=True, eq=False)
class SolidsLayer:
    """Where the scene's solids are, and how they move.

    Attributes:
        poses: (S, 4, 4), from each solid's own frame to the world. If there are none, the solids
            stand where their keyframes put them.
        twists: (S, 6), the free solids' velocities in m/s and then their spins in rad/s; or None.
    """

    poses: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 4, 4)))
    twists: NDArray[np.float64] | None = None


@dataclass(frozen=True, eq=False)
class SmokeLayer:
    """Smoke on its grid.

    Attributes:
        density: (X, Y, Z), from 0 to 1.
        origin: (3,), where the first value of `density` lies.
        cell_size: the edge of a cell.
        texture: of 2D smoke, the (H, W, 3) optical depth of its ink, row 0 on top; or None.
    """

    density: Tensor
    origin: NDArray[np.float64]
    cell_size: float
    texture: Tensor | None = None


@dataclass(frozen=True, eq=False)
class FrameLayers:
    """The content of one frame. A layer that the run does not have is None.

    Attributes:
        liquid: the liquid's particles.
        smoke: the smoke's grid.
        cubes: of a dissolving shape, with the attributes "rotation", "size", "color" and "glow".
        whitewater: spray, foam and bubbles, with the attributes "kind" and "radius".
        solids: their poses and velocities.
        probes: the columns of `probes.csv` by name, for the solver's steps since the frame before.
    """

    liquid: Particles | None = None
    smoke: SmokeLayer | None = None
    cubes: Particles | None = None
    whitewater: Particles | None = None
    solids: SolidsLayer = field(default_factory=SolidsLayer)
    probes: dict[str, NDArray[np.float64]] = field(default_factory=dict)

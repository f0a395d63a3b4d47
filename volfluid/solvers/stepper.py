"""What the pipeline asks of any simulation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.particles import Particles
from volfluid.solids.shapes import Array

Saved = dict[str, NDArray[Any]]
Savable = dict[str, Any]  # tensors on any device, arrays and numbers
# Is told the share of the frame that is done, its steps so far, and about how many it will take.
OnStep = Callable[[float, int, int], None]


def unwatched(share: float, step: int, steps: int) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class FrameStats:
    """How the solver fared on the way to a frame."""

    steps: int
    iterations: float  # of the pressure solve, per step
    density_error: float  # the mean excess density, in the worst step
    energy: float  # joules: kinetic, plus potential above the tank's floor; free solids included
    retired: int  # particles so far that fell away for good or outlived their lifetime


class Plume(NamedTuple):
    """Smoke on its grid."""

    density: Tensor  # (X, Y, Z) from 0 to 1
    origin: Array  # where its first value lies
    cell_size: float
    texture: Tensor | None  # in 2D; see `Frame`

    def arrays(self) -> Savable:
        """Return it as a stored frame has it."""
        grid = {"smoke": self.density, "origin": self.origin, "cell_size": self.cell_size}
        return grid | ({} if self.texture is None else {"texture": self.texture})

    @classmethod
    def stored_in(cls, arrays: Saved, device: torch.device) -> "Plume | None":
        """Return the smoke of a stored frame, if it has any."""
        if "smoke" not in arrays:
            return None
        texture = torch.from_numpy(arrays["texture"]).to(device) if "texture" in arrays else None
        density = torch.from_numpy(arrays["smoke"]).to(device)
        return cls(density, arrays["origin"], float(arrays["cell_size"]), texture)


@dataclass(frozen=True)
class Instant:
    """A simulation's state as it is stored and drawn, in the world."""

    fluid: Particles | Plume
    poses: Array  # (S, 4, 4) of the solids
    # Further sets of points, each under the name of its attribute of `Frame`, such as "cubes".
    points: dict[str, Particles] = field(default_factory=dict)
    twists: Array | None = None  # see `Frame`
    probes: dict[str, Array] = field(default_factory=dict)  # see `Frame`


class Stepper(Protocol):
    """A simulation that advances a frame at a time, and can be saved and restored."""

    frame: int
    health: FrameStats

    def advance(self, on_step: OnStep = unwatched) -> None:
        """Simulate up to the next frame."""

    def instant(self) -> Instant: ...

    def save(self) -> Savable:
        """Return what `restore` needs to go on exactly from here, besides `frame` and `health`."""

    def restore(self, saved: Saved) -> None: ...

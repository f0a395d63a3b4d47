"""The interface of every simulation: liquid, smoke or cubes.

A `Simulator` holds what never changes in a run, and scratch buffers. All that does change is one
record, its state, which its methods take and return. A `RunningSimulation` pairs the two for a
caller who only wants one frame after another.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any, Generic, Protocol, TypeVar

from numpy.typing import NDArray

from volfluid.core.layers import FrameLayers

StateT = TypeVar("StateT")

# A checkpoint as it is written: tensors on any device, arrays and numbers, by name.
Savable = dict[str, Any]
# A checkpoint as it is read again.
Saved = dict[str, NDArray[Any]]
# Is told the share of the frame that is done, its steps so far, and about how many it will take.
OnStep = Callable[[float, int, int], None]


def unwatched(share: float, step: int, steps: int) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class FrameStats:
    """How the solver fared on the way to a frame."""

    steps: int
    iterations: float  # of the pressure solve, per step; in DFSPH, of the density solve only
    density_error: float  # the mean excess density, in the worst step
    energy: float  # joules: kinetic, plus potential above the tank's floor; free solids included
    retired: int  # particles so far that entered a drain, fell away for good or expired


NO_WORK = FrameStats(steps=0, iterations=0.0, density_error=0.0, energy=0.0, retired=0)


class Simulator(Protocol[StateT]):
    """One kind of simulation, as functions of its state."""

    def start(self) -> tuple[StateT, FrameStats]:
        """Hand over the state at frame 0. Call it only once, since the simulator keeps no copy."""

    def advance(self, state: StateT, frame: int, on_step: OnStep) -> tuple[StateT, FrameStats]:
        """Simulate from `frame` to the next one. The new state may reuse the old one's memory."""

    def trimmed(self, state: StateT, frame: int) -> StateT:
        """Return no more of a state than one `advance` needs, so that the rest can be freed."""

    def layers(self, state: StateT, frame: int) -> FrameLayers:
        """Return what a frame shows, in the world. It shares no memory with the `state`."""

    def save(self, state: StateT) -> Savable:
        """Return what `restore` needs to go on from a `state` with the same bytes."""

    def restore(self, saved: Saved) -> StateT:
        """Return the state that was saved, by this release or by any earlier one."""


class RunningSimulation(Generic[StateT]):
    """A simulator and its latest frame.

    Attributes:
        state: at that frame.
        frame: its number.
        health: the `FrameStats` of the way to it, which the public `Frame.health` reports.
        is_lost: whether an advance has failed, and taken the state with it.
    """

    def __init__(self, simulator: Simulator[StateT]) -> None:
        self.simulator = simulator
        self.state, self.health = simulator.start()
        self.frame = 0
        self.is_lost = False

    def advance(self, on_step: OnStep = unwatched) -> None:
        """Simulate up to the next frame. If that fails, the simulation `is_lost`."""
        if self.is_lost:
            raise RuntimeError("a simulation cannot go on after an advance has failed")
        self.is_lost = True
        self.state = self.simulator.trimmed(self.state, self.frame)
        self.state, self.health = self.simulator.advance(self.state, self.frame, on_step)
        self.frame += 1
        self.is_lost = False

    def layers(self) -> FrameLayers:
        """Return what the latest frame shows."""
        return self.simulator.layers(self.state, self.frame)

    def checkpoint(self) -> Savable:
        """Return all that `resume` needs."""
        progress = {"frame": self.frame, "health": astuple(self.health)}
        return self.simulator.save(self.state) | progress

    def resume(self, saved: Saved) -> None:
        """Go on from a `checkpoint` of the same scene."""
        steps, iterations, density_error, energy, retired = saved["health"].tolist()
        self.state = self.simulator.restore(saved)
        self.health = FrameStats(int(steps), iterations, density_error, energy, int(retired))
        self.frame = int(saved["frame"])

"""A frame's particles as NumPy arrays."""

from typing import Any

from numpy.typing import NDArray

import volfluid as vf


def positions(frame: vf.Frame) -> NDArray[Any]:
    """Return a frame's (N, 3) positions, in metres and as float64."""
    return frame.particles.positions.double().cpu().numpy()


def velocities(frame: vf.Frame) -> NDArray[Any]:
    """Return a frame's (N, 3) velocities, in m/s and as float64."""
    assert frame.particles.velocities is not None
    return frame.particles.velocities.double().cpu().numpy()

"""Free solids in liquid, against Archimedes and the theory of added mass."""

from typing import Any

import numpy as np

import volfluid as vf
from benchmarks.validation.resolution import spacing_for
from benchmarks.validation.result import Result

G = 9.81
WATER = 1000.0
BASIN = 0.45, 0.36  # the sides of the pool that `afloat` makes
DEPTH = 0.12
RAFT = {"min": [0.105, DEPTH, 0.09], "max": [0.345, 0.18, 0.27]}
_BLOCK = {"min": [0.165, 0.18, 0.135], "max": [0.285, 0.225, 0.225]}
_BLOCK_DENSITY = 1500.0


def volume_of(box: dict[str, list[float]]) -> float:
    return float(np.prod(np.subtract(box["max"], box["min"])))


def afloat(
    solver: str, solids: list[dict[str, Any]], duration: float, cell: float = 0.015
) -> list[vf.Frame]:
    """Return the frames of some solids in a pool."""
    length, width = BASIN
    tables = {
        "time": {"duration": duration, "fps": 40},
        "tank": {"max": [length, 0.5, width]},
        "fluid": {"spacing": spacing_for(solver, cell), "solver": solver},
        "liquid": [{"box": {"max": [length, DEPTH, width]}}],
        "solid": solids,
    }
    return list(vf.simulate(vf.load_scene(None, tables)))


def raft_draughts(frames: list[vf.Frame]) -> Any:
    """Return the draught of the `RAFT`, which is the first solid, in each frame."""
    length, height, width = np.subtract(RAFT["max"], RAFT["min"])
    sunk = DEPTH + height / 2 - np.array([frame.poses[0, 1, 3] for frame in frames])
    # The liquid that the raft displaces raises the level.
    return sunk / (1 - length * width / np.prod(BASIN))


def raft(solver: str, density: float = 20, duration: float = 1.5, cell: float = 0.015) -> Result:
    """Archimedes: a light raft with a heavy block on it displaces the weight of both."""
    solids = [{"box": RAFT, "density": density}, {"box": _BLOCK, "density": _BLOCK_DENSITY}]
    frames = afloat(solver, solids, duration, cell)
    time = np.array([frame.time for frame in frames])
    draughts = raft_draughts(frames)

    mass = density * volume_of(RAFT) + _BLOCK_DENSITY * volume_of(_BLOCK)
    length, _, width = np.subtract(RAFT["max"], RAFT["min"])
    expected = mass / (WATER * length * width)
    offsets = np.array([frame.poses[1, :3, 3] - frame.poses[0, :3, 3] for frame in frames])
    figures = {
        "draught, mm": 1000 * draughts[time > duration / 3].mean(),
        "error, cells": (draughts[time > duration / 3].mean() - expected) / cell,
        "block's shift, cells": np.linalg.norm(offsets - offsets[0], axis=1).max() / cell,
    }
    return Result(
        figures,
        ("time, s", "draught, m"),
        {"": (time, draughts)},
        {"Archimedes": (time, np.full_like(time, expected))},
    )


def ball(solver: str, density: float, across: int = 8, duration: float = 0.4) -> Result:
    """A ball sets out from rest with a = g Δρ / (ρ_s + ρ / 2), since it must move liquid too.

    It is `across` cells wide, in the middle of a pool three times as wide.
    """
    cell = 0.01
    side = 3 * across * cell
    depth = side + 2 * cell
    sphere = {"center": [side / 2, depth / 2, side / 2], "radius": across * cell / 2}
    tables = {
        "time": {"duration": duration, "fps": 20 / duration},
        "tank": {"max": [side, 1.25 * depth, side]},
        "fluid": {"spacing": spacing_for(solver, cell), "solver": solver},
        "liquid": [{"box": {"max": [side, depth, side]}}],
        "solid": [{"sphere": sphere, "density": density}],
    }
    frames = vf.simulate(vf.load_scene(None, tables))
    time, heights = np.array([(frame.time, frame.poses[0, 1, 3]) for frame in frames]).T
    rise = heights - heights[0]

    acceleration = G * (WATER - density) / (density + WATER / 2)
    expected = acceleration * time**2 / 2
    figures = {"rise, mm": 1000 * rise[-1]}
    if acceleration:
        figures["ratio"] = rise[-1] / expected[-1]
    return Result(
        figures, ("time, s", "rise, m"), {"": (time, rise)}, {"added mass": (time, expected)}
    )

"""Thick liquid against the closed forms of Stokes flow, with default settings throughout.

A `cell` is as in `resolution`.
"""

import math
from typing import Any

import numpy as np

import volfluid as vf
from benchmarks.validation.frames import positions, velocities
from benchmarks.validation.resolution import lattice, particles_at, spacing_for
from benchmarks.validation.result import Result

G = 9.81
# The tank's walls have slip and serve as planes of symmetry, so a floor that holds is a solid.
_NO_SLIP_FLOOR = {"box": {"min": [-1, -0.1, -1], "max": [1, 0, 1]}, "slip": False}


def fluid_table(solver: str, cell: float, viscosity: float) -> dict[str, Any]:
    return {"solver": solver, "spacing": spacing_for(solver, cell), "viscosity": viscosity}


def simulate(
    fluid: dict[str, Any],
    duration: float,
    frames: int = 1,
    initial: vf.Particles | None = None,
    **tables: Any,
) -> list[vf.Frame]:
    """Return the first frame of a scene and so many more, evenly spaced over a `duration`."""
    time = {"duration": duration, "fps": frames / duration}
    scene = vf.load_scene(None, {"fluid": fluid, "time": time, **tables})
    return list(vf.simulate(scene, initial))


def standing_cube(solver: str, viscosity: float, duration: float = 0.5) -> Result:
    """A centimetre cube on a floor with no slip is strained by about g H t / 3ν, and no more."""
    fluid = fluid_table(solver, 0.00125, viscosity)
    tank = {"min": [-0.03, 0, -0.03], "max": [0.03, 0.03, 0.03], "slip": False}
    cube = {"box": {"min": [-0.005, 0, -0.005], "max": [0.005, 0.01, 0.005]}}
    frames = simulate(fluid, duration, 10, tank=tank, liquid=[cube])

    time = np.array([frame.time for frame in frames])
    width = np.array([np.ptp(positions(frame)[:, 0]) for frame in frames])
    change = width / width[0] - 1
    return Result(
        {"change of width": np.abs(change).max()},
        ("time, s", "change of width"),
        {"": (time, change)},
        {},
    )


def slumping_column(solver: str, viscosity: float) -> Result:
    """Trouton (1906): a slender column on a floor with slip shortens at the rate stress / 3ρν.

    So at the height y it sinks at g (H y - y² / 2) / 3ν, and on average at g H² / 9ν.
    """
    cell, wide, high = 0.00125, 0.01, 0.02
    fluid = fluid_table(solver, cell, viscosity)
    tank = {"min": [-0.03, 0, -0.03], "max": [0.03, 0.03, 0.03]}
    column = {"box": {"min": [0, 0, 0], "max": [wide, high, wide]}}
    # Long enough for the pressure to build up, and too short for the shape to change.
    duration = min(0.1, 0.1 * viscosity / (G * high))
    last = simulate(fluid, duration, tank=tank, liquid=[column])[-1]

    heights = positions(last)[:, 1]
    height_now = 2 * heights.mean()
    unit = G * height_now**2 / (9 * viscosity)
    speeds = -velocities(last)[:, 1] / unit
    layers = np.argsort(heights).reshape(round(high / fluid["spacing"]), -1)
    share = heights[layers].mean(1) / height_now
    return Result(
        {"speed ratio": speeds.mean()},
        ("y / H", "speed / (g H² / 9ν)"),
        {"": (share, speeds[layers].mean(1))},
        {"Trouton": (share, 3 * (share - share**2 / 2))},
    )


def _spreading(frames: list[vf.Frame], fronts: list[float], power: float, goal: float) -> Result:
    """Compare the `fronts` with a law that goes as a `power` of time and ends at the `goal`.

    The law starts from a point, and the liquid from a block. So only the later half counts.
    """
    time = np.array([frame.time for frame in frames]) / frames[-1].time
    ours = np.array(fronts) / goal
    law = time**power
    is_late = time >= 0.5
    ratios = ours[is_late] / law[is_late]
    return Result(
        {"worst front ratio": ratios[np.abs(ratios - 1).argmax()]},
        ("time / duration", "front / the law's last"),
        {"": (time, ours)},
        {"Huppert": (time, law)},
    )


def planar_puddle(solver: str, viscosity: float = 0.003, reach: float = 50) -> Result:
    """Huppert (1982): a section A spreads from a wall to x = 1.411 (g A³ t / 3ν)^(1/5).

    It starts 20 cells long, and is followed until the law has it `reach` so many.
    """
    cell = 0.002
    long, high, wide = 20 * cell, 10 * cell, 4 * cell
    goal = reach * cell
    duration = (goal / 1.411) ** 5 * 3 * viscosity / (G * (long * high) ** 3)

    fluid = fluid_table(solver, cell, viscosity)
    tank = {"min": [0, -0.01, 0], "max": [2 * goal, 2 * high, wide]}
    block = {"box": {"min": [0, 0, 0], "max": [long, high, wide]}}
    frames = simulate(fluid, duration, 20, tank=tank, solid=[_NO_SLIP_FLOOR], liquid=[block])
    fronts = [positions(frame)[:, 0].max() + fluid["spacing"] / 2 for frame in frames]
    return _spreading(frames, fronts, 1 / 5, goal)


def round_puddle(solver: str, viscosity: float = 0.003, reach: float = 26) -> Result:
    """Huppert (1982): a volume V spreads to R = 0.894 (g V³ t / 3ν)^(1/8).

    A quarter of it is simulated, from a radius of 15 cells until the law has it `reach` so many.
    """
    cell = 0.002
    block = lattice(solver, 15, 10, 15)
    cylinder = block[np.hypot(block[:, 0], block[:, 2]) < 15]
    volume = 4 * len(cylinder) * spacing_for(solver, cell) ** 3
    goal = reach * cell
    duration = (goal / 0.894) ** 8 * 3 * viscosity / (G * volume**3)

    fluid = fluid_table(solver, cell, viscosity)
    tank = {"min": [0, -0.01, 0], "max": [2 * goal, 20 * cell, 2 * goal]}
    start = particles_at(solver, cell, cylinder)
    frames = simulate(fluid, duration, 20, start, tank=tank, solid=[_NO_SLIP_FLOOR])
    fronts = [
        np.hypot(*positions(frame)[:, ::2].T).max() + fluid["spacing"] / 2 for frame in frames
    ]
    return _spreading(frames, fronts, 1 / 8, goal)


def sinking_ball(solver: str, viscosity: float, side: int = 20) -> Result:
    """Stokes: a ball sinks at 2 g a² (ρ_ball / ρ - 1) / 9ν, over a factor for the walls.

    The factor is exact for a ball at the centre of a round vessel. The tank is a cube with a `side`
    of so many cells, and stands for the vessel of the same volume.
    """
    cell, radius, relative_density = 0.002, 0.007, 3.0
    half = side * cell / 2
    ratio = radius / (2 * half * (3 / (4 * math.pi)) ** (1 / 3))
    denominator = 1 - 9 / 4 * ratio + 5 / 2 * ratio**3 - 9 / 4 * ratio**5 + ratio**6
    wall_factor = (1 - ratio**5) / denominator
    stokes = 2 * G * radius**2 * (relative_density - 1) / (9 * viscosity * wall_factor)

    fluid = fluid_table(solver, cell, viscosity)
    box = {"min": [-half] * 3, "max": [half] * 3}
    ball = {"sphere": {"center": [0, 0, 0], "radius": radius}, "slip": False}
    ball["density"] = 1000 * relative_density
    tank = box | {"slip": False}
    frames = simulate(fluid, 0.2, 10, tank=tank, liquid=[{"box": box}], solid=[ball])

    time = np.array([frame.time for frame in frames])
    sunk = np.array([frames[0].poses[0, 1, 3] - frame.poses[0, 1, 3] for frame in frames])
    speed = (sunk[-1] - sunk[5]) / (time[-1] - time[5])
    return Result(
        {
            "speed ratio": speed / stokes,
            "fastest liquid / ball": np.linalg.norm(velocities(frames[-1]), axis=1).max() / speed,
        },
        ("time, s", "depth / Stokes' last"),
        {"": (time, sunk / (stokes * time[-1]))},
        {"Stokes": (time, time / time[-1])},
    )

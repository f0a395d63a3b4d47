"""Surface tension and wetting against closed forms, with default settings throughout.

The liquid has water's density and tension. The cases are laid out in cells, as `resolution` has
them, and in the *capillary time* √(ρ s³ / σ) of a cell s.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull

import volfluid as vf
from benchmarks.validation.frames import positions
from benchmarks.validation.resolution import lattice, particles_at, spacing_for
from benchmarks.validation.result import Result, period

TENSION = 0.072
DENSITY = 1000.0
CELL = 1e-4
CAPILLARY_TIME = math.sqrt(DENSITY * CELL**3 / TENSION)

Array = NDArray[Any]


def metres(*cells: float) -> list[float]:
    return [CELL * value for value in cells]


def box(low: tuple[float, float, float], high: tuple[float, float, float]) -> dict[str, Any]:
    return {"min": metres(*low), "max": metres(*high)}


def scene(
    solver: str,
    duration: float,
    frames: int,
    *,
    viscosity: float = 0.0,
    gravity: tuple[float, float, float] = (0, 0, 0),
    **tables: Any,
) -> vf.Scene:
    """Return a scene whose duration, viscosity and gravity are in cells and capillary times."""
    seconds = duration * CAPILLARY_TIME
    fluid = {
        "solver": solver,
        "spacing": spacing_for(solver, CELL),
        "surface_tension": TENSION,
        "viscosity": viscosity * CELL**2 / CAPILLARY_TIME,
        "gravity": [value / CAPILLARY_TIME**2 for value in metres(*gravity)],
    }
    time = {"duration": seconds, "fps": frames / seconds}
    return vf.load_scene(None, {"fluid": fluid, "time": time, **tables})


def in_cells(frame: vf.Frame) -> Array:
    """Return a frame's (N, 3) positions, in cells."""
    return np.asarray(positions(frame) / CELL)


def lattice_ball(solver: str, radius: float, height: float = 0.0) -> Array:
    """Return the lattice's points in a ball whose centre is at a `height` on the y axis."""
    half = math.ceil(radius + abs(height))
    points = lattice(solver, *[2 * half] * 3) - half
    return np.asarray(points[np.linalg.norm(points - [0, height, 0], axis=1) < radius])


def lattice_cap(solver: str, radius: float, angle: float) -> Array:
    """Return a cap on the plane y = 0, with the volume of a ball of this `radius`."""
    cosine = math.cos(math.radians(angle))
    cap_radius = radius * (4 / ((1 - cosine) ** 2 * (2 + cosine))) ** (1 / 3)
    points = lattice_ball(solver, cap_radius, -cap_radius * cosine)
    return points[points[:, 1] > 0]


def fitted_angle(solver: str, points: Array) -> float:
    """Return the angle at which the sphere that fits a drop's surface meets the plane y = 0."""
    above_floor = points[points[:, 1] > 1]
    surface = above_floor[ConvexHull(above_floor).vertices]
    surface = surface[surface[:, 1] > 2]

    # |x - c|² = r² is linear in c and r² - |c|².
    matrix = np.column_stack([2 * surface, np.ones(len(surface))])
    *centre, rest = np.linalg.lstsq(matrix, (surface**2).sum(1), rcond=None)[0]
    radius = math.sqrt(rest + np.dot(centre, centre))
    radius += spacing_for(solver) / 2  # the particles' centres lie within the surface
    return math.degrees(math.acos(np.clip(-centre[1] / radius, -1, 1)))


def swinging_drop(solver: str, radius: int = 10) -> Result:
    """Rayleigh (1879): a weightless drop's second mode has ω² = 8 σ / (ρ R³)."""
    amplitude = 0.12
    mode = np.array([1, -0.5, -0.5])
    points = lattice_ball(solver, radius)
    volume = len(points) * spacing_for(solver) ** 3
    omega = math.sqrt(8 * (4 / 3 * math.pi) / volume)
    velocities = amplitude * omega * points * mode / CAPILLARY_TIME
    start = particles_at(solver, CELL, points, velocities * CELL)

    frames = list(vf.simulate(scene(solver, 1.8 * 2 * math.pi / omega, 54), start))
    phase = np.array([frame.time for frame in frames]) * omega / CAPILLARY_TIME
    stretch = np.array([in_cells(frame).std(0) @ mode for frame in frames])
    stretch /= 1.5 * points.std(0)[0]
    is_second_swing = phase > 2 * math.pi
    return Result(
        {
            "period ratio": period(phase[1:], stretch[1:]) / (2 * math.pi),
            "amplitude left": stretch[is_second_swing].max() / stretch[~is_second_swing].max(),
        },
        ("ω t", "stretch"),
        {"": (phase, stretch)},
        {"Rayleigh": (phase, amplitude * np.sin(phase))},
    )


def sessile_drop(
    solver: str, angle: float, viscosity: float = 2.0, slip: bool = True, duration: float = 200.0
) -> Result:
    """Young: a weightless drop settles into a spherical cap with its wall's contact angle.

    It has the volume of a ball of radius 10, and starts as a cap that is 30° off.
    """
    start_angle = angle + 30 if angle < 100 else angle - 30
    start = particles_at(solver, CELL, lattice_cap(solver, 10, start_angle))
    tank = box((-80, 0, -80), (80, 80, 80)) | {"contact_angle": angle, "slip": slip}
    frames = list(vf.simulate(scene(solver, duration, 20, viscosity=viscosity, tank=tank), start))

    time = np.array([frame.time for frame in frames]) / CAPILLARY_TIME
    angles = np.array([fitted_angle(solver, in_cells(frame)) for frame in frames])
    return Result(
        {"angle": angles[-5:].mean()},
        ("capillary times", "fitted angle, degrees"),
        {"": (time, angles)},
        {"Young": (time, np.full_like(time, angle))},
    )


def capillary_rise(solver: str, angle: float, gap: int = 8) -> Result:
    """Jurin: between two plates, liquid rises by 2 σ cos θ / (ρ g d).

    The plates stand in a pool, whose mean level they raise too, by σ cos θ / (ρ g w) for its
    width w on each side. That is added to the rise, which is thus taken from an endless pool.
    """
    gravity = 0.16 / gap  # for a rise of 12.5 cos θ
    width = 12
    length = 12  # of the plates, from one side of the tank to the other
    foot = 6  # the height of their lower edges
    inner = gap / 2
    outer = inner + 4
    end = outer + width

    plates = [
        {"box": box((low, foot, -5), (high, 40, length + 5)), "contact_angle": angle}
        for low, high in ((-outer, -inner), (inner, outer))
    ]
    pool = [{"box": box((-end, 0, 0), (end, foot, length))}]
    for low, high in ((-end, -outer), (-inner, inner), (outer, end)):
        pool.append({"box": box((low, foot, 0), (high, 16, length))})
    tank = box((-end, 0, 0), (end, 40, length))
    down = (0, -gravity, 0)
    whole = scene(solver, 20 * gap, 40, gravity=down, tank=tank, solid=plates, liquid=pool)
    frames = list(vf.simulate(whole))

    def level(points: Array, across: float) -> float:
        spacing = spacing_for(solver)
        volume = ((points[:, 1] - foot) / spacing + 0.5).clip(0, 1).sum() * spacing**3
        return float(volume / (across * length))

    cosine = math.cos(math.radians(angle))
    rises = []
    for points in map(in_cells, frames):
        in_gap = level(points[np.abs(points[:, 0]) < inner], gap)
        in_pool = level(points[np.abs(points[:, 0]) > outer], 2 * width)
        rises.append(in_gap - in_pool + cosine / (gravity * width))

    time = np.array([frame.time for frame in frames]) / CAPILLARY_TIME
    jurin = 2 * cosine / (gravity * gap)
    return Result(
        {"rise ratio": float(np.mean(rises[-10:])) / jurin},
        ("capillary times", "rise, cells"),
        {"": (time, np.array(rises))},
        {"Jurin": (time, np.full_like(time, jurin))},
    )


def retracting_sheet(solver: str, radius: int = 30) -> Result:
    """Taylor (1959) and Culick (1960): the rim of a sheet of thickness h moves at √(2 σ / (ρ h)).

    The sheet is a weightless disc, one cell thick. As a whole, its mean r² then falls as that
    of a disc at rest inside a rim that has swept up the rest.
    """
    points = lattice_ball(solver, radius)
    points = points[(points[:, 1] > 0) & (points[:, 1] < 1)]
    points[:, 1] += np.random.default_rng(0).uniform(-0.05, 0.05, len(points))  # so it can thicken
    start = particles_at(solver, CELL, points)
    frames = list(vf.simulate(scene(solver, radius / 3, 10), start))

    time = np.array([frame.time for frame in frames]) / CAPILLARY_TIME
    moments = np.array([in_cells(frame)[:, ::2].var(0).sum() for frame in frames])
    rim = radius * np.sqrt(1 - np.sqrt((1 - moments / moments[0]).clip(min=0)))
    speed = -np.polyfit(time[3:], rim[3:], 1)[0]
    return Result(
        {"speed ratio": speed / math.sqrt(2)},
        ("capillary times", "radius, cells"),
        {"": (time, rim)},
        {"Taylor and Culick": (time, radius - math.sqrt(2) * time)},
    )

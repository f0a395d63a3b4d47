"""The liquid solvers against experiments and closed forms, with default settings throughout.

A `cell` is as in `resolution`, and so is `s`.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import volfluid as vf
from benchmarks.validation.frames import positions, velocities
from benchmarks.validation.resolution import lattice, particles_at, spacing_for
from benchmarks.validation.result import Result, period, table

G = 9.81
# What is added to the simulated T before Martin and Moyce's front is compared. It is not from their
# paper, but from the solver Lethe, whose examples/multiphysics/dam-break/dam-break-2d.py calls it a
# time correction and gives no reason.
_LETHE_TIME_SHIFT = 0.175


def _scene(solver: str, cell: float, duration: float, frames: int, **more: Any) -> vf.Scene:
    keys = {"fluid.solver": solver, "fluid.spacing": spacing_for(solver, cell)}
    time = {"duration": duration, "fps": frames / duration}
    return vf.load_scene(None, {**more, **keys, "time": time})


def _box(*size: float) -> dict[str, Any]:
    return {"min": [0, 0, 0], "max": list(size)}


def dam_break(solver: str, across: int = 20) -> Result:
    """Martin and Moyce (1952): the front of a column twice as high as it is wide."""
    a, data = 0.05715, table("martin_moyce_1952")
    s, rate = a / across, math.sqrt(2 * G / a)
    tank, liquid = _box(6 * a, 3 * a, 6 * s), [{"box": _box(a, 2 * a, 6 * s)}]
    frames = vf.simulate(_scene(solver, s, 3.4 / rate, 34, tank=tank, liquid=liquid))
    radius = spacing_for(solver, s) / 2
    time, front = np.array(
        [(f.time * rate, (positions(f)[:, 0].max() + radius) / a) for f in frames]
    ).T
    errors = [
        np.abs(np.interp(data["T"], time + shift, front) / data["Z"] - 1).mean()
        for shift in (_LETHE_TIME_SHIFT, 0)
    ]
    return Result(
        {"front error": errors[0], "without the shift": errors[1]},
        ("t √(2g / a)", "front / a"),
        {"": (time + _LETHE_TIME_SHIFT, front)},
        {"Martin and Moyce": (data["T"], data["Z"])},
    )


def spheric(solver: str, cell: float = 0.025, duration: float = 2.0) -> Result:
    """SPHERIC test 2. A gauge reads the volume of water over its foot, as a wire gauge does."""
    data, gauges = (
        table("spheric_test2_heights"),
        {"H1": 0.496, "H2": 0.992, "H3": 1.488, "H4": 2.638},
    )
    spacing = spacing_for(solver, cell)
    keys = {"fluid.solver": solver, "fluid.spacing": spacing, "time.duration": duration}
    height_per_particle = spacing**3 / (2 * math.pi * cell**2)  # in the middle of a gauge
    rows = []
    for frame in vf.simulate(vf.load_scene("spheric_test2", keys)):
        x, _, z = positions(frame).T / cell
        near = [
            np.exp(-((x - at / cell) ** 2 + (z - 0.5 / cell) ** 2) / 2) for at in gauges.values()
        ]
        rows.append([frame.time, *(weights.sum() * height_per_particle for weights in near)])
    time, *heights = np.array(rows).T
    ours = dict(zip(gauges, heights, strict=True))
    truth = {name: np.interp(time, data["t_s"], data[f"{name}_m"]) for name in gauges}
    figures = {
        f"{name} arrival": time[(ours[name] > 0.02).argmax()] - time[(truth[name] > 0.02).argmax()]
        for name in ("H1", "H2", "H3")
    }
    figures["H4 RMS"] = math.sqrt(np.mean((ours["H4"] - truth["H4"]) ** 2))
    return Result(
        figures,
        ("time, s", "height, m"),
        {name: (time, height) for name, height in ours.items()},
        {f"{name}, measured": (time, height) for name, height in truth.items()},
    )


def still_water(solver: str, deep: int = 15, duration: float = 5.0) -> Result:
    """A pool at rest: p = ρ g h, averaged over the second half, and its highest RMS speed."""
    s = 0.02
    tank, liquid = _box(16 * s, 2 * deep * s, 10 * s), [{"box": _box(16 * s, deep * s, 10 * s)}]
    every_frame = list(vf.simulate(_scene(solver, s, duration, 100, tank=tank, liquid=liquid)))
    frames = every_frame[50:]
    depth = deep * s - np.concatenate([positions(frame)[:, 1] for frame in frames])
    pressure = torch.cat([frame.particles.attributes["pressure"] for frame in frames]).cpu().numpy()
    layer = np.clip(depth / s, 0, deep - 1).astype(int)
    depths, pressures = (
        np.bincount(layer, values) / np.bincount(layer) for values in (depth, pressure)
    )
    speed = max(math.sqrt(np.mean(np.sum(velocities(frame) ** 2, 1))) for frame in every_frame)
    return Result(
        {
            "level, cells": 2 * positions(frames[-1])[:, 1].mean() / s - deep,
            "pressure ratio": pressure.mean() / (1000 * G * deep * s / 2),
            "RMS speed / √(gH)": speed / math.sqrt(G * deep * s),
        },
        ("depth, m", "pressure, Pa"),
        {"": (depths, pressures)},
        {"ρ g h": (depths, 1000 * G * depths)},
    )


def sloshing(solver: str, wide: int = 6, periods: int = 5) -> Result:
    """The first mode of a tank 40 cells long and 20 deep: ω² = g k tanh(k h)."""
    s, length, deep, amplitude = 0.02, 40, 20, 2
    k = math.pi / length
    omega = math.sqrt(G * k / s * math.tanh(k * deep))
    x, y, _ = (points := lattice(solver, length, deep, wide)).T
    way = np.stack([np.cosh(k * y) * np.sin(k * x), -np.sinh(k * y) * np.cos(k * x), 0 * x], 1)
    start = particles_at(solver, s, points, way * (amplitude * s * omega / math.sinh(k * deep)))
    tank, turns = _box(length * s, 30 * s, wide * s), periods + 0.5
    scene = _scene(solver, s, turns * 2 * math.pi / omega, round(20 * turns), tank=tank)
    time, centre = np.array(
        [(f.time, positions(f)[:, 0].mean()) for f in vf.simulate(scene, start)]
    ).T
    swing = (centre / s - length / 2) / (2 * amplitude * length / (math.pi**2 * deep))
    return Result(
        {
            "period ratio": period(time[1:], swing[1:]) * omega / (2 * math.pi),
            "amplitude left": swing[-11:].max(),
        },
        ("time, s", "amplitude / start"),
        {"": (time, swing)},
        {"linear theory": (time, np.sin(omega * time))},
    )


def _filled_volume(points: NDArray[Any], cell: float, width: float) -> float:
    """Return the volume of a pool that is so wide along z, from the heights of its (N, 3) `points`.

    The liquid in a slice is twice as deep as its centre is high. That does not go by the number of
    particles, as the volume of the splat's mesh does.
    """
    slices = (points[:, 0] / (2 * cell)).astype(int)
    depths = 2 * np.bincount(slices, points[:, 1]) / np.bincount(slices).clip(min=1)
    return float(depths.sum() * 2 * cell * width)


def violent_sloshing(solver: str, wide: int = 8, duration: float = 10.0) -> Result:
    """A pool is pushed to and fro at its first mode, so that its waves break against the ceiling.

    Its volume is then read from its level. Its energy, less the work of the pushes, may only fall:
    the figure is the most that this has risen between any two times.
    """
    s, length, deep, high = 0.02, 40, 15, 30
    stride, calming = 1 / 30, 3.0  # s
    k = math.pi / (length * s)
    omega = math.sqrt(G * k * math.tanh(k * deep * s))
    tank = _box(length * s, high * s, wide * s)
    pool = {"box": _box(length * s, deep * s, wide * s)}
    simulation = vf.Simulation(_scene(solver, s, duration + calming, 1, tank=tank, liquid=[pool]))

    rows = []
    work = 0.0  # for a unit of mass, as the energy is
    points = positions(simulation.frame)
    while simulation.time < duration + calming:
        is_driven = simulation.time < duration
        push = 0.25 * G * math.sin(omega * simulation.time) if is_driven else 0.0
        centre_before = points[:, 0].mean()
        frame = simulation.advance(stride, [push, 0, 0])
        points = positions(frame)
        work += push * (points[:, 0].mean() - centre_before)

        squared_speed = np.mean(np.sum(velocities(frame) ** 2, 1))
        energy = squared_speed / 2 + G * points[:, 1].mean()
        volume = _filled_volume(points, s, wide * s)
        rows.append((frame.time, energy - work, squared_speed, volume))

    time, balance, squared_speeds, volumes = np.array(rows).T
    balance /= G * deep * s / 2  # the energy at the start
    volumes /= length * deep * wide * s**3
    return Result(
        {
            "volume ratio": volumes[time > duration + calming - 1].mean(),
            "energy's growth": (balance - np.minimum.accumulate(balance).clip(max=1)).max(),
            "RMS speed / √(gH)": math.sqrt(squared_speeds[time < duration].mean() / (G * deep * s)),
        },
        ("time, s", "(energy - work) / start"),
        {"": (time, balance)},
        {},
    )


def floating_box(solver: str, cell: float = 0.02, duration: float = 4.0) -> Result:
    """Archimedes: a box of half the water's density. It is wide, so that it floats upright."""
    side, high, basin = 0.24, 0.12, 0.48
    box = {"min": [0.12, 0.17, 0.12], "max": [0.12 + side, 0.17 + high, 0.12 + side]}
    shapes = {
        "liquid": [{"box": _box(basin, 0.16, basin)}],
        "solid": [{"box": box, "density": 500}],
    }
    spacing = spacing_for(solver, cell)
    rows = []
    for frame in vf.simulate(
        _scene(solver, cell, duration, 80, tank=_box(basin, 0.6, basin), **shapes)
    ):
        # The level follows from the liquid's volume: level x basin² = volume + draught x side².
        bottom, volume = frame.poses[0, 1, 3] - high / 2, len(frame.particles) * spacing**3
        rows.append((frame.time, (volume - bottom * basin**2) / (basin**2 - side**2) / high))
    time, submerged = np.array(rows).T
    return Result(
        {"submerged": submerged[40:].mean()},
        ("time, s", "share submerged"),
        {"": (time, submerged)},
        {"Archimedes": (time, 0 * time + 0.5)},
    )


def shear_wave(solver: str, viscosity: float = 0.01, deep: int = 16) -> Result:
    """u = U cos(k y) in a long weightless slab between slip walls decays as exp(-ν k² t)."""
    s, speed = 0.02, 0.02
    k, points = math.pi / (deep * s), lattice(solver, 8 * deep, deep, 4) * s
    mode, middle = np.cos(k * points[:, 1]), np.abs(points[:, 0] - 4 * deep * s) < deep * s / 2
    start = vf.Particles(points, speed * mode[:, None] * [1, 0, 0], spacing=spacing_for(solver, s))
    tank = {"min": [-1, 0, 0], "max": [8 * deep * s + 1, deep * s, 4 * s]}
    fluid = {"gravity": [0, 0, 0], "viscosity": viscosity}
    scene = _scene(solver, s, 1 / (viscosity * k**2), 40, tank=tank, fluid=fluid)
    weights = mode * middle / (speed * (mode**2 * middle).sum())
    time, left = np.array(
        [(f.time, velocities(f)[:, 0] @ weights) for f in vf.simulate(scene, start)]
    ).T
    return Result(
        {"rate ratio": -np.polyfit(time, np.log(left), 1)[0] / (viscosity * k**2)},
        ("time, s", "amplitude / start"),
        {"": (time, left)},
        {"exp(-ν k² t)": (time, np.exp(-viscosity * k**2 * time))},
    )


def no_tuning(
    solver: str,
    cells: int = 5000,
    scale: float = 1.0,
    shift: float = 0.0,
    viscosity: float = 1e-6,
    duration: float = 1.0,
) -> Result:
    """The dam break at another resolution, size, place or viscosity. `duration` is at size 1."""

    def placed(*point: float) -> list[float]:
        return [shift + scale * value for value in point]

    low, high, centre = placed(0, 0, 0), placed(1.6, 1.0, 0.6), placed(1.0, 0.1, 0.3)
    scene = _scene(
        solver,
        scale * (0.18 / cells) ** (1 / 3),
        duration * math.sqrt(scale),
        round(30 * duration),
        tank={"min": low, "max": high},
        fluid={"viscosity": viscosity},
        liquid=[{"box": {"min": low, "max": placed(0.5, 0.6, 0.6)}}],
        solid=[{"sphere": {"center": centre, "radius": 0.1 * scale}}],
    )
    rows, strays = [], 0
    for frame in vf.simulate(scene):
        x = positions(frame)
        inside = np.linalg.norm(x - centre, axis=1) < 0.1 * scale
        strays += int((inside | (x < low).any(1) | (x > high).any(1)).sum())
        assert frame.health is not None
        rows.append((frame.time / math.sqrt(scale), frame.health.energy))
    time, energy = np.array(rows).T
    figures = {
        "most energy": energy.max() / energy[0],
        "last energy": energy[-1] / energy[0],
        "strays": strays,
    }
    return Result(
        figures, ("time at size 1, s", "energy / start"), {"": (time, energy / energy[0])}, {}
    )

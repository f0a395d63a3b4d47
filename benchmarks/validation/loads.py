"""Probes and forces against experiments and closed forms, with default settings throughout."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import volfluid as vf
from benchmarks.validation.resolution import spacing_for
from benchmarks.validation.result import Result, table


def readings(scene: vf.Scene) -> dict[str, NDArray[Any]]:
    """Simulate a scene, and return the columns of its `probes.csv`."""
    parts = [frame.probes for frame in vf.simulate(scene)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def faltinsen(solver: str, cell: float, duration: float = 10.0) -> Result:
    """Faltinsen and others (2000): a tank that is shaken above its first mode, so that it beats."""
    data, wide, deep = table("faltinsen_2000_sloshing"), 4 * cell, 0.6
    keys = {
        "time": {"duration": duration, "fps": 1},
        "fluid": {"solver": solver, "spacing": spacing_for(solver, cell)},
        "tank.max": [1.73, 1.15, wide],
        "tank.motion": {"shake": [0.032, 0, 0], "period": 1.3, "phase": 90},
        "liquid": [{"box": {"max": [1.73, deep, wide]}}],
        "probe": [{"name": "wave", "kind": "height", "position": [0.05, 0, wide / 2]}],
    }
    found, known = readings(vf.load_scene(None, keys)), data[data["t_s"] <= duration]
    error = np.interp(known["t_s"], found["time"], found["wave"] - deep) - known["elevation_m"]
    return Result(
        {"RMS error": math.sqrt(np.mean(error**2))},
        ("time, s", "elevation, m"),
        {"": (found["time"], found["wave"] - deep)},
        {"Faltinsen and others": (known["t_s"], known["elevation_m"])},
    )


def impact(solver: str, cell: float) -> Result:
    """SPHERIC test 2: the pressure on the box's face, and its integral over the first 2 s."""
    data, names = table("spheric_test2_pressures"), ("P1", "P3")
    data = data[data["t_s"] <= 2]
    keys = {"fluid.solver": solver, "fluid.spacing": spacing_for(solver, cell), "time.fps": 1}
    found = readings(vf.load_scene("spheric_test2", keys))
    ours = {name: np.interp(data["t_s"], found["time"], found[name]) for name in names}
    truth = {name: data[f"{name}_Pa"] for name in names}
    figures = {f"{name} impulse ratio": ours[name].sum() / truth[name].sum() for name in names}
    return Result(
        figures | {f"{name} peak": ours[name].max() for name in names},
        ("time, s", "pressure at P1, Pa"),
        {"": (found["time"], found["P1"])},
        {"measured": (data["t_s"][::4], truth["P1"][::4])},
    )


def lobovsky(solver: str, cell: float, width: float = 0.15) -> Result:
    """Lobovský and others (2014): a dam break's pressure on the far wall, over the first 1.25 s.

    The real tank has the default `width`. The flow is plane, so a narrower one gives the same.
    """
    data = table("lobovsky_2014_pressures", folder="more")
    heights = {"P1": 0.003, "P2": 0.015, "P3": 0.03, "P4": 0.08}
    length, depth, density = 1.61, 0.3, 997
    keys = {
        "time": {"duration": 1.25, "fps": 4},
        "fluid": {"density": density, "viscosity": 8.9e-7},
        "fluid.solver": solver,
        "fluid.spacing": spacing_for(solver, cell),
        "tank.max": [length, 1.2, width],  # the real one is 0.6 m high, and open
        "liquid": [{"box": {"max": [0.6, depth, width]}}],
        "probe": [
            {"name": name, "position": [length, height, width / 2]}
            for name, height in heights.items()
        ],
    }
    found = readings(vf.load_scene(None, keys))
    hydrostatic = density * 9.81 * depth
    ours = {
        name: np.interp(data["t_s"], found["time"], found[name]) / hydrostatic for name in heights
    }
    return Result(
        {f"{name} impulse ratio": ours[name].sum() / data[name].sum() for name in heights},
        ("time, s", "pressure at P1 / ρgH"),
        {"": (data["t_s"], ours["P1"])},
        {"measured": (data["t_s"][::4], data["P1"][::4])},
    )

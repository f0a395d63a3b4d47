"""The smoke solver against a published table and a closed form."""

import math

import numpy as np
import torch

from benchmarks.validation.result import Result, table
from volfluid.core.maths.tensors import fixed_sum
from volfluid.scene.tables.effects import SmokeTable
from volfluid.solvers.smoke.staggered import StaggeredGrid
from volfluid.solvers.smoke.step import AirSolver

_CPU = torch.device("cpu")
_DEFAULT = SmokeTable().advection


def cavity(reynolds: int, cells: int = 128, advection: str = _DEFAULT) -> Result:
    """Ghia, Ghia and Shin (1982): the steady flow in a square under a sliding lid."""
    grid = StaggeredGrid((cells, cells), _CPU, slip=False, lid_speed=cells)
    air = AirSolver(grid, maccormack=advection == "maccormack")
    velocity = grid.zero_velocity()
    for _ in range(cells * (12 + reynolds // 20)):  # the lid moves a cell in a step
        velocity, _ = air.step(velocity, 1 / cells, cells**2 / reynolds)
    at = np.r_[0, (np.arange(cells) + 0.5) / cells, 1]
    u = velocity[0][cells // 2].numpy() / cells
    v = velocity[1][:, cells // 2].numpy() / cells
    ours = {"u": (at, np.r_[0, u, 1]), "v": (at, np.r_[0, v, 0])}
    data, truth, errors = table("ghia_1982"), {}, []
    for name, line in ours.items():
        rows = data[data["component"] == name]
        rows = rows[rows["suspect"] != reynolds]  # a misprint
        truth[f"{name}, Ghia"] = rows["position"], rows[f"re{reynolds}"]
        errors.append(np.abs(np.interp(rows["position"], *line) - rows[f"re{reynolds}"]).max())
    return Result(
        {"largest error": float(np.max(errors))},
        ("along the centre line", "speed / lid's"),
        {**ours},
        {**truth},
    )


def taylor_green(
    cells: int = 64, viscosity: float = 0.01, advection: str = _DEFAULT, cfl: float = 0.05
) -> Result:
    """u = sin πx cos πy, v = -cos πx sin πy in a unit square decays as exp(-2 π² ν t).

    At first the flow moves by `cfl` cells in a step.
    """
    air = AirSolver(StaggeredGrid((cells, cells), _CPU), maccormack=advection == "maccormack")
    faces, centres = (
        torch.arange(cells + 1) * math.pi / cells,
        (torch.arange(cells) + 0.5) * math.pi / cells,
    )
    velocity = [
        cells * torch.outer(faces.sin(), centres.cos()),
        -cells * torch.outer(centres.cos(), faces.sin()),
    ]
    dt, sizes = cfl / cells, []
    for _ in range(round(2 / dt)):
        sizes.append(math.sqrt(float(fixed_sum(velocity[0] ** 2))))
        velocity, _ = air.step(velocity, dt, viscosity * cells**2)
    time, left, rate = (
        dt * np.arange(len(sizes)),
        np.array(sizes) / sizes[0],
        2 * math.pi**2 * viscosity,
    )
    marks = np.linspace(0, 2, 33)
    return Result(
        {"rate ratio": -np.polyfit(time, np.log(left), 1)[0] / rate},
        ("time", "amplitude / start"),
        {"": (time, left)},
        {"exp(-2 π² ν t)": (marks, np.exp(-rate * marks))},
    )

"""Which simulator and which solver a scene's settings ask for.

The liquid solvers are listed in `volfluid.scene.registries`, where a scene finds their names.
"""

import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.runtime import Backend
from volfluid.scene.registries import LIQUID_SOLVERS
from volfluid.scene.settings import (
    AnyShape,
    CubeSettings,
    MeshShape,
    SimulationSettings,
    SmokeSettings,
)
from volfluid.solids.meshes.sequences import mesh_files
from volfluid.solvers.dissolve.cubes import CubeSimulator
from volfluid.solvers.liquid.solver import LiquidSolver
from volfluid.solvers.liquid_simulator import LiquidSimulator
from volfluid.solvers.simulator import Simulator
from volfluid.solvers.smoke.simulator import SmokeSimulator

SimulatorSettings: TypeAlias = SimulationSettings | SmokeSettings | CubeSettings

_KEYS_OF_LIQUID_ONLY = {"fluid.solver", "fluid.viscosity", "fluid.surface_tension"}
_KEYS_NOT_OF_SMOKE = {"fluid.gravity", "fluid.density"}


def solver_class(name: str) -> type[LiquidSolver]:
    """Return the solver that a value of `fluid.solver` names."""
    solver: type[LiquidSolver] = pkgutil.resolve_name(LIQUID_SOLVERS[name])
    return solver


def simulator_name(settings: SimulatorSettings) -> str:
    """Return what messages call the simulator: "smoke", "cubes" or the liquid's solver."""
    if isinstance(settings, SmokeSettings):
        return "smoke"
    if isinstance(settings, CubeSettings):
        return "cubes"
    return settings.fluid.solver


def ignored_keys(settings: SimulatorSettings, keys: Iterable[str]) -> list[str]:
    """Return those of the scene `keys` that other simulators read, and this one does not."""
    ignored = {key for name in LIQUID_SOLVERS for key in solver_class(name).optional_keys}
    if isinstance(settings, SimulationSettings):
        ignored -= set(solver_class(settings.fluid.solver).optional_keys)
    else:
        ignored |= _KEYS_OF_LIQUID_ONLY
    if isinstance(settings, SmokeSettings):
        ignored |= _KEYS_NOT_OF_SMOKE
    return [key for key in keys if key in ignored]


def _rigid_shapes(settings: SimulatorSettings) -> list[AnyShape]:
    """Return the shapes that must keep one mesh through a run."""
    solids = settings.boundaries.solids
    shapes = []
    if isinstance(settings, SimulationSettings):
        shapes += [liquid.shape for liquid in settings.liquids]
        shapes += [solid.shape for solid in solids if solid.is_free]
        shapes += settings.drains
    else:
        shapes += [solid.shape for solid in solids]

    if not isinstance(settings, SmokeSettings) and settings.dissolve:
        shapes.append(settings.dissolve.shape)
    return shapes


def _check_mesh_sequences(settings: SimulatorSettings) -> None:
    """Refuse a mesh for each frame where the simulator cannot follow one."""
    for shape in _rigid_shapes(settings):
        if not isinstance(shape, MeshShape):
            continue
        _, paths = mesh_files(shape)
        if len(paths) > 1:
            raise InputError(
                f"{shape.path}: a mesh for each frame is for a solid in liquid that is not free; "
                "name one file"
            )


def make_simulator(
    settings: SimulatorSettings,
    device: torch.device,
    backend: Backend,
    initial: Particles | None = None,
    parameters: Mapping[str, Tensor] | None = None,
) -> Simulator[Any]:
    """Return the simulator for some settings. Only a liquid takes the last two arguments."""
    _check_mesh_sequences(settings)
    is_plain_liquid = isinstance(settings, SimulationSettings) and settings.dissolve is None
    if initial is not None and not is_plain_liquid:
        raise InputError(
            "initial particles are liquid; remove [smoke] or [dissolve] from the scene"
        )

    if isinstance(settings, SimulationSettings):
        solver = solver_class(settings.fluid.solver)
        return LiquidSimulator(settings, solver, device, backend, initial, parameters)
    if parameters:
        raise InputError(
            "parameters: only liquid has gradients, and not smoke or cubes; remove them"
        )
    if isinstance(settings, SmokeSettings):
        return SmokeSimulator(settings, device, backend)
    return CubeSimulator(settings, device)

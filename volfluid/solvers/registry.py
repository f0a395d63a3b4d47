"""The simulators by name. `scene.layers` says which one a scene needs."""

from collections.abc import Callable, Iterable
from typing import Any, get_args

import torch

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.runtime import Backend
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene
from volfluid.scene.tables.physics import FluidTable
from volfluid.solvers.dissolve.cubes import Cubes
from volfluid.solvers.dissolve.melting import Melting
from volfluid.solvers.smoke.simulation import SmokeSimulation
from volfluid.solvers.sph.simulation import Simulation
from volfluid.solvers.sph.stepping import solver_class

_IGNORED = {"smoke": ("fluid.gravity", "fluid.density"), "cubes": ()}
_SIMULATORS: dict[str, Callable[[Scene, torch.device, Backend], Any]] = {
    "sph": Simulation,
    "melting": Melting,
    "cubes": lambda scene, device, _backend: Cubes(scene, device),
    "smoke": SmokeSimulation,
}


def ignored_settings(scene: Scene, keys: Iterable[str]) -> tuple[list[str], str]:
    """Return those of the scene `keys` that its simulator does not read, and its name."""
    names, layer = get_args(FluidTable.model_fields["solver"].annotation), layer_of(scene)
    optional = {key for name in names for key in solver_class(name).reads}
    if layer.name == "liquid":
        optional -= set(solver_class(scene.fluid.solver).reads)
        return [key for key in keys if key in optional], scene.fluid.solver
    optional |= {"fluid.solver", "fluid.viscosity", "fluid.surface_tension", *_IGNORED[layer.name]}
    return [key for key in keys if key in optional], layer.name


def make_simulator(
    scene: Scene, device: torch.device, backend: Backend, initial: Particles | None
) -> Any:
    """Return the simulation of a resolved `scene` at its first frame."""
    make = _SIMULATORS[layer_of(scene).simulator]
    if initial is None:
        return make(scene, device, backend)
    if make is not Simulation:
        raise InputError(
            "initial particles are liquid; remove [smoke] or [dissolve] from the scene"
        )
    return Simulation(scene, device, backend, initial)

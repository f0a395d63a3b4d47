"""The `Model`: all that never changes while a liquid is simulated.

Lengths are in particle spacings about a local origin, and times are in seconds. The rest density
is 1, so a particle's volume and its mass are both 1.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.pytorch.autograd import Scalar, zero_with_gradient
from volfluid.core.runtime import Backend
from volfluid.scene.settings import SimulationSettings, TankSettings
from volfluid.solids.meshes.morphing import Morph
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.tank_frame import TankFrame
from volfluid.solvers.units import diffusivity_in_spacings, gravity_in_spacings, tension_in_spacings

# The scene keys that `Model.with_gradients` takes tensors for.
PARAMETERS = ("fluid.gravity", "fluid.viscosity", "fluid.surface_tension")
_TIME_ROUNDING = 1e-12  # relative; far above what adding a step to the clock may lose


class MeshSamples(NamedTuple):
    """The points that stand for a free mesh in contacts, in its own frame and in metres."""

    against_tank: Array  # (P, 3)
    against_solids: Array  # (Q, 3)


class Release(NamedTuple):
    """When and how a solid with a density is let go. Its velocities are in the world."""

    time: float
    velocity: Array | None  # (3,) without one, it goes on as the tank has carried it
    spin: Array | None  # (3,) likewise

    def holds_at(self, time: float) -> bool:
        """Tell whether the solid is yet to be let go. A step that ends on the release holds it."""
        return time <= self.time * (1 + _TIME_ROUNDING)


@dataclass(frozen=True, eq=False)
class BodyModel:
    """Which solids move relative to the tank, and how."""

    is_free: NDArray[np.bool_]  # (S,) whether forces move it, once it is released
    fluid_density: float  # kg/m³, to which the solids' densities are relative
    scripted: tuple[int, ...] = ()  # the solids that a script or a sequence of meshes moves
    morphs: Mapping[int, Morph] = field(default_factory=dict)  # those with a mesh for each frame
    mesh_samples: Mapping[int, MeshSamples] = field(default_factory=dict)  # of the free meshes
    tank: TankSettings | None = None  # its motion is taken out of the scripts' poses
    releases: Mapping[int, Release] = field(default_factory=dict)  # of those held or thrown

    @property
    def any_free(self) -> bool:
        return bool(self.is_free.any())

    @property
    def any_moves(self) -> bool:
        return bool(self.scripted) or self.any_free


@dataclass(frozen=True, eq=False)
class Scales:
    """The sizes and speeds that a scene's start suggests.

    The `depth` and the `reference_speed` have lower bounds, and are rounded up by `quantised`.
    """

    depth: float  # of the liquid at the start, along gravity
    span: float  # the diagonal of the tank, or else of all that there is at the start
    # √(2 g h + v² + σ), for a fall h from the highest point, the greatest speed v that the scene
    # gives anything, and the surface tension σ.
    reference_speed: float
    start_speed: float  # of the fastest particle at the start
    scripted_speed: float  # about the highest that any script gives
    shortest_period: float  # of any sine script, in seconds; infinite if there is none
    up: Array  # (3,) the unit vector against gravity
    datum: Array  # (3,) a point at which the potential energy is 0
    lowest_height: float  # along `up`; below it a particle has fallen away for good


@dataclass(frozen=True, eq=False)
class Model:
    """A liquid's physics and surroundings, in the simulation's units."""

    settings: SimulationSettings  # in SI units
    backend: Backend
    obstacles: Obstacles  # the tank and the solids at time 0
    bodies: BodyModel
    tank_frame: TankFrame
    scales: Scales
    seeded_ids: tuple[range, ...]  # of each liquid shape's particles; none if particles were given

    gravity: Array  # (3,) spacings/s², in the world's axes
    device_gravity: Tensor  # the same, on the particles' device and with their dtype
    viscosity: Scalar  # kinematic, in spacings²/s
    surface_tension: Scalar  # over the rest density, in spacings³/s²
    diffusivity: float  # of the materials' shares, in spacings²/s
    restitution: float  # the fraction of its speed that a particle keeps at the tank; WCSPH only
    carrier: int | None = None  # a scripted solid of those that hold most liquid, if any does
    # (3,) zeros that each step adds to gravity. Their graph leads to the caller's tensor for it.
    gravity_gradient_carrier: Tensor | None = None

    @property
    def spacing(self) -> float:
        """The unit of length, in metres."""
        return self.obstacles.spacing

    @property
    def origin(self) -> Array:
        """The (3,) point, in metres, about which positions are given."""
        return self.obstacles.origin

    @property
    def device(self) -> torch.device:
        return self.device_gravity.device

    @property
    def g(self) -> float:
        """The magnitude of gravity."""
        return math.hypot(*self.gravity)

    def with_gradients(self, parameters: Mapping[str, Tensor]) -> "Model":
        """Return a model with the same values, whose gradients reach the tensors of `PARAMETERS`.

        The tensors are in SI units, and must hold the values that the settings have.
        """
        model = self
        fluid = self.settings.fluid
        for key, tensor in parameters.items():
            zero = zero_with_gradient(tensor).double().cpu()
            if key == "fluid.gravity":
                carrier = gravity_in_spacings(zero, fluid).to(self.device_gravity)
                model = replace(model, gravity_gradient_carrier=carrier)
            elif key == "fluid.viscosity":
                viscosity = self.viscosity + diffusivity_in_spacings(zero, fluid)
                model = replace(model, viscosity=viscosity)
            else:
                tension = self.surface_tension + tension_in_spacings(zero, fluid)
                model = replace(model, surface_tension=tension)
        return model

"""From a liquid's constants in SI units to the simulation's, whose length is a particle spacing."""

from typing import TypeVar

from torch import Tensor

from volfluid.scene.settings import FluidSettings
from volfluid.solids.transforms import Array

_Value = TypeVar("_Value", float, Array, Tensor)


def gravity_in_spacings(gravity: _Value, fluid: FluidSettings) -> _Value:
    """Convert from m/s² to spacings/s²."""
    return gravity / fluid.spacing


def diffusivity_in_spacings(diffusivity: _Value, fluid: FluidSettings) -> _Value:
    """Convert a diffusivity, or a kinematic viscosity, from m²/s to spacings²/s."""
    return diffusivity / fluid.spacing**2


def tension_in_spacings(tension: _Value, fluid: FluidSettings) -> _Value:
    """Convert a surface tension in N/m to that over the rest density, in spacings³/s²."""
    return tension / fluid.density / fluid.spacing**3

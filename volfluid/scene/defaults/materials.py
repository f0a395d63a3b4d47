"""The presets of `[material]`, and the coefficients that follow from a run's size."""

import math
from typing import NamedTuple

from volfluid.scene.defaults.rounding import significant
from volfluid.scene.mixing import own_materials, with_own_materials
from volfluid.scene.schema import Scene
from volfluid.scene.settings import Triple
from volfluid.scene.tables.fields import known
from volfluid.scene.tables.materials import OpticsTable

_NONE = (0.0, 0.0, 0.0)
_BLACKEST = 1e-6  # the least of a channel of `material.color`, so that its logarithm is finite
_DEPTHS_IN_SIZE = 3  # by default, a colour is what is left after a third of the run's size


class OpticsPreset(NamedTuple):
    """What one word of `material.preset` stands for. The coefficients are linear RGB.

    Those per metre are a real liquid's. Those per size are divided by the run's size, so that a
    run of any size looks the same.
    """

    ior: float
    absorption: Triple | None = None  # per metre
    # Per metre, and times 1 - anisotropy, as it is measured. That keeps the look at any anisotropy.
    reduced_scattering: Triple | None = None
    absorption_per_size: Triple = _NONE
    scattering_per_size: Triple = _NONE


# Pure water's absorption is Pope and Fry's (1997) at 610, 550 and 460 nm, the sRGB primaries'
# dominant wavelengths to the nearest 10 nm. Milk is the whole milk of Jensen and others (2001), and
# coffee the diluted espresso of Narasimhan and others (2006). The others are by eye. Wine is near
# their merlot in green and blue, but passes more red: their broad red band would leave a glass of
# it black.
_WATER_TINT = (2.4, 0.72, 0.36)
PRESETS = {
    "water": OpticsPreset(1.333, absorption_per_size=_WATER_TINT),
    "pure-water": OpticsPreset(1.333, (0.2644, 0.0565, 0.00979)),
    "sea": OpticsPreset(1.34, (0.45, 0.11, 0.13)),
    "murky": OpticsPreset(
        1.333, absorption_per_size=_WATER_TINT, scattering_per_size=(1.5, 1.9, 2.0)
    ),
    "smoke": OpticsPreset(
        1.0, absorption_per_size=(3.0, 3.0, 3.0), scattering_per_size=(36.0, 38.0, 40.0)
    ),
    "honey": OpticsPreset(1.49, (3.0, 22.0, 110.0)),
    "oil": OpticsPreset(1.47, (7.0, 8.0, 70.0)),
    "wine": OpticsPreset(1.345, (40.0, 235.0, 225.0)),
    "milk": OpticsPreset(1.35, (1.1, 2.4, 14.0), (2550.0, 3210.0, 3770.0)),
    "coffee": OpticsPreset(1.34, (166.9, 228.7, 307.8), (25.2, 29.4, 35.6)),
    "juice": OpticsPreset(1.35, (2.0, 32.0, 700.0), (420.0, 420.0, 420.0)),
    "chocolate": OpticsPreset(1.48, (1300.0, 3600.0, 6500.0), (3200.0, 3000.0, 2800.0)),
    "clear": OpticsPreset(1.333, _NONE),
}


def _absorption(material: OpticsTable, size: float) -> tuple[float, ...]:
    """Return the absorption per metre that a material's colour or else its preset gives."""
    if material.color is not None:
        depth = material.depth or size / _DEPTHS_IN_SIZE
        optical_depths = (abs(math.log(max(left, _BLACKEST))) for left in material.color)
        return tuple(significant(optical_depth / depth, 6) for optical_depth in optical_depths)

    preset = PRESETS[material.preset]
    if preset.absorption is not None:
        return preset.absorption
    return tuple(significant(channel / size, 3) for channel in preset.absorption_per_size)


def _scattering(material: OpticsTable, size: float) -> tuple[float, ...]:
    """Return the scattering per metre that a material's preset gives."""
    preset = PRESETS[material.preset]
    if preset.reduced_scattering is not None:
        reduction = 1 - material.anisotropy
        return tuple(significant(channel / reduction, 4) for channel in preset.reduced_scattering)
    return tuple(significant(channel / size, 3) for channel in preset.scattering_per_size)


def with_coefficients(material: OpticsTable, size: float) -> OpticsTable:
    """Fill in the index and the coefficients, for a run of this `size` in metres.

    The absorption takes the place of any `color` and its `depth`.
    """
    filled = material.filled_in(
        ior=PRESETS[material.preset].ior,
        absorption=_absorption(material, size),
        scattering=_scattering(material, size),
    )
    if material.color is None:
        return filled
    return filled.model_copy(update={"color": None, "depth": None})


def with_mixing_defaults(scene: Scene, size: float) -> Scene:
    """Fill in the defaults of a scene whose sources have materials of their own."""
    own = own_materials(scene)
    if not own:
        return scene
    depth = significant(size / _DEPTHS_IN_SIZE, 3)
    scene = with_own_materials(scene, lambda material: material.filled_in(depth=depth))

    material = scene.material
    if "preset" not in material.model_fields_set:
        material = material.filled_in(ior=PRESETS[own[0].preset].ior)
    render = scene.render
    if "color_by" not in render.model_fields_set:
        render = render.model_copy(update={"color_by": "material"})
    return scene.model_copy(update={"material": material, "render": render})


def mixed_materials(scene: Scene) -> list[OpticsTable]:
    """Return a complete scene's `[material]`, and then the one for each of its `share_names`."""
    shared = scene.material.model_dump(include={"ior", "anisotropy"})
    materials = [scene.material]
    for own in own_materials(scene):
        given = OpticsTable(**own.model_dump(exclude={"depth"}), **shared)
        materials.append(with_coefficients(given, _DEPTHS_IN_SIZE * known(own.depth)))
    return materials

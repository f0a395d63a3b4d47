"""The presets of `[environment]`, and its defaults that follow from a scene's size."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from volfluid.scene.look import Environment, Floor

_SUN = -0.55, 0.8, -0.35
SUNSHINE = {"gradient": 3.0, "daylight": 4.0}  # the irradiance, under the skies that have a sun


class Preset(NamedTuple):
    """What one word of `environment.preset` stands for."""

    sky: str
    floor: Floor
    fade: float | None  # in diagonals of the scene


PRESETS = {
    "lab": Preset("gradient", Floor(), None),
    "studio": Preset("studio", Floor(colors=((0.4, 0.41, 0.43),), contrast=0.0), 0.7),
    "outdoor": Preset("daylight", Floor(colors=((0.44, 0.4, 0.335),), contrast=0.2), 1.2),
}


def with_preset(environment: Environment) -> Environment:
    """Return `environment` with its preset's values for the keys that it does not give."""
    preset, floor, sun = PRESETS[environment.preset], environment.floor, environment.sun
    sky = environment.sky if "sky" in environment.model_fields_set else preset.sky
    if isinstance(floor, Floor):
        unset = preset.floor.model_fields_set - floor.model_fields_set
        floor = floor.model_copy(update={key: getattr(preset.floor, key) for key in unset})
    usual = SUNSHINE.get(str(sky), SUNSHINE["gradient"] if sun.direction else 0.0)
    intensity = usual if sun.intensity is None else sun.intensity
    sun = sun.model_copy(update={"direction": sun.direction or _SUN, "intensity": intensity})
    return environment.model_copy(update={"sky": sky, "floor": floor, "sun": sun})


def has_preset(environment: Environment) -> bool:
    """Tell whether a preset has nothing left to supply for the sky and the floor."""
    preset, floor = PRESETS[environment.preset], environment.floor
    if isinstance(floor, Floor) and preset.fade:
        wanted = preset.floor.model_fields_set | {"fade"}
        if not wanted <= floor.model_fields_set:
            return False
    return "sky" in environment.model_fields_set or environment.sky == preset.sky


def mean_reflectance(floor: Floor) -> list[float]:
    shade = (1 - floor.contrast / 2) / len(floor.colors)
    return [shade * sum(parts) for parts in zip(*floor.colors, strict=True)]


def forget_preset(table: Any, overrides: Mapping[str, Any]) -> None:
    """Take out of `[environment]`'s plain data what another preset in `overrides` is to supply."""
    own = table.get("preset", "lab") if isinstance(table, dict) else None
    if own and own != (overrides.get("environment.preset", own) or "lab"):
        for key in ("sky", "sky_rotation", "sun"):
            table.pop(key, None)
        for key in ("colors", "contrast", "fade") if isinstance(table.get("floor"), dict) else ():
            table["floor"].pop(key, None)

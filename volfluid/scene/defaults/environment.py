"""The presets of `[environment]`: the sky, the sun and the floor that each one supplies."""

from typing import NamedTuple

from volfluid.scene.settings import checker_reflectance
from volfluid.scene.tables.environment import EnvironmentTable, FloorTable, SunTable

_SUN_DIRECTION = -0.55, 0.8, -0.35  # high, behind the scene and to the left
SUNSHINE = {"gradient": 3.0, "daylight": 4.0}  # the irradiance, under the skies that have a sun


class EnvironmentPreset(NamedTuple):
    """What one word of `environment.preset` stands for."""

    sky: str
    floor: FloorTable  # the preset supplies the keys that are set in it
    fade: float | None  # the floor's, in diagonals of the run's bounds

    @property
    def floor_reflectance(self) -> list[float]:
        """The mean linear RGB of its floor."""
        return checker_reflectance(self.floor.colors, self.floor.contrast)


PRESETS = {
    "lab": EnvironmentPreset("gradient", FloorTable(), None),
    "studio": EnvironmentPreset(
        "studio", FloorTable(colors=((0.4, 0.41, 0.43),), contrast=0.0), 0.7
    ),
    "outdoor": EnvironmentPreset(
        "daylight", FloorTable(colors=((0.44, 0.4, 0.335),), contrast=0.2), 1.2
    ),
}


def _sun_under(sky: str, sun: SunTable) -> SunTable:
    """Fill in the sun. Under a sky that has none, it shines only if it is given a direction."""
    if sky in SUNSHINE:
        intensity = SUNSHINE[sky]
    elif sun.direction:
        intensity = SUNSHINE["gradient"]
    else:
        intensity = 0.0
    return sun.filled_in(direction=_SUN_DIRECTION, intensity=intensity)


def with_preset(environment: EnvironmentTable) -> EnvironmentTable:
    """Return `environment` with its preset's values for the keys that it does not give."""
    preset = PRESETS[environment.preset]
    sky = environment.sky if "sky" in environment.model_fields_set else preset.sky

    floor = environment.floor
    if isinstance(floor, FloorTable):
        unset = preset.floor.model_fields_set - floor.model_fields_set
        floor = floor.model_copy(update={key: getattr(preset.floor, key) for key in unset})

    sun = _sun_under(str(sky), environment.sun)
    return environment.model_copy(update={"sky": sky, "floor": floor, "sun": sun})


def has_preset(environment: EnvironmentTable) -> bool:
    """Tell whether a preset has nothing left to supply for the sky and the floor."""
    preset = PRESETS[environment.preset]
    floor = environment.floor
    if isinstance(floor, FloorTable) and preset.fade:
        supplied = preset.floor.model_fields_set | {"fade"}
        if not supplied <= floor.model_fields_set:
            return False
    return "sky" in environment.model_fields_set or environment.sky == preset.sky

"""The viewer's sliders and lists, as the scene keys that they show and set.

All are in the source's own axes and unit, as `--set` takes them.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from pydantic import BaseModel

from volfluid.core.color.tone_mapping import radiance_shown_as, srgb_bytes
from volfluid.renderers.lights.metering import exposure_stops
from volfluid.resolving import resolve, resolve_boundaries
from volfluid.scene.axes import Axes
from volfluid.scene.loading.overrides import key_parts
from volfluid.scene.schema import Scene
from volfluid.scene.tables.environment import EnvironmentTable, FloorTable
from volfluid.scene.tables.materials import SourceOpticsTable
from volfluid.scene.tables.physics import SolidTable, TankTable
from volfluid.scene.tables.render import RenderTable

_MOST_SOLIDS = 8


class Setting(NamedTuple):
    """One widget: a slider if it has a `span`, a list if it has `choices`, and else a colour."""

    label: str
    key: str
    read: Callable[[Scene], Any]  # returns the widget's value for a resolved scene
    write: Callable[[Any, Scene], Any]  # returns the key's value, from the widget's and the scene
    span: tuple[float, float, float] | None = None  # the least, the most and the step
    choices: tuple[str, ...] = ()

    @property
    def is_preset(self) -> bool:
        return self.key in ("material.preset", "environment.preset")


def _value_of(scene: Scene, key: str) -> Any:
    value: Any = scene
    for part in key_parts(key):
        value = value[int(part)] if part.isdecimal() else getattr(value, part)
    return value


def _slider(label: str, key: str, *span: float) -> Setting:
    low, high, step = span
    return Setting(label, key, lambda s: _value_of(s, key), lambda v, _: v, (low, high, step))


def _list(label: str, key: str, table: type[BaseModel], field: str = "") -> Setting:
    """Return a list of the values that a key of a `table` allows, or a `field` within that key."""
    name = field or key.rpartition(".")[2]
    choices = get_args(table.model_fields[name].annotation)
    shown = f"{key}.{field}" if field else key
    return Setting(label, key, lambda s: _value_of(s, shown), lambda v, _: v, choices=choices)


def _factor(label: str, key: str) -> Setting:
    """Return a slider that multiplies the three numbers of a key."""

    def scaled(factor: float, scene: Scene) -> list[float]:
        return [float(f"{factor * part:.6g}") for part in _value_of(scene, key)]

    return Setting(label, key, lambda _: 1.0, scaled, (0.0, 8.0, 0.05))


def _color(label: str, key: str, linear: Callable[[Scene], Any]) -> Setting:
    """Return a picker of sRGB for a key that holds a linear colour."""

    def picked(srgb: Any, _: Scene) -> list[float]:
        found = radiance_shown_as(torch.tensor(srgb) / 255, 0.0, is_filmic=False)
        return [round(part, 4) for part in found.tolist()]

    return Setting(
        label, key, lambda s: tuple(srgb_bytes(torch.tensor(linear(s))).tolist()), picked
    )


def _sun_angles(scene: Scene) -> list[float]:
    """Return the sun's azimuth and elevation, in degrees."""
    x, y, z = Axes.of(scene.input).direction(scene.environment.sun.direction)
    return [math.degrees(math.atan2(x, z)), math.degrees(math.atan2(y, math.hypot(x, z)))]


def _sun_angle(label: str, index: int, most: float) -> Setting:
    """Return a slider for one of the `_sun_angles`."""

    def direction(degrees: float, scene: Scene) -> list[float]:
        angles = _sun_angles(scene)
        angles[index] = degrees
        azimuth, elevation = np.radians(angles)
        level = math.cos(elevation)
        toward = math.sin(azimuth) * level, math.sin(elevation), math.cos(azimuth) * level
        return [round(part, 4) for part in Axes.of(scene.input).inverse.direction(toward)]

    def angle(scene: Scene) -> int:
        return round(_sun_angles(scene)[index])

    return Setting(label, "environment.sun.direction", angle, direction, (-most, most, 1.0))


def _liquid(scene: Scene) -> Iterator[Setting]:
    """Yield the settings of the liquid's materials and surface."""
    if scene.material.has_surface:
        yield _list("Liquid", "material.preset", SourceOpticsTable)
    for name in ("liquid", "emitter", "input.phase"):
        for index, source in enumerate(_value_of(scene, name)):
            if source.material:
                yield _list(
                    f"{name}[{index}]", f"{name}[{index}].material", SourceOpticsTable, "preset"
                )
    yield _slider("Refraction", "material.ior", 1.0, 3.0, 0.001)
    yield _factor("Absorption ×", "material.absorption")
    yield _factor("Scattering ×", "material.scattering")
    yield _slider("Level", "surface.level", 0.2, 0.8, 0.01)
    yield _slider("Bounces", "render.bounces", 1, 24, 1)


def _exposure(scene: Scene) -> float:
    settings = resolve(scene)
    return exposure_stops(settings.render.exposure, settings.environment)


def _surroundings(scene: Scene) -> Iterator[Setting]:
    """Yield the settings of the sky, the sun, the floor and the exposure."""
    yield _list("Setting", "environment.preset", EnvironmentTable)
    yield _slider("Sun", "environment.sun.intensity", 0.0, 10.0, 0.1)
    yield _sun_angle("Sun azimuth", 0, 180.0)
    yield _sun_angle("Sun elevation", 1, 90.0)
    yield _slider("Sky rotation", "environment.sky_rotation", -180.0, 180.0, 1.0)
    if isinstance(scene.environment.floor, FloorTable):
        tint = _color(
            "Floor",
            "environment.floor.colors",
            lambda s: _value_of(s, "environment.floor.colors[0]"),
        )
        yield tint._replace(write=lambda srgb, s: [tint.write(srgb, s)])
        yield _slider("Tiles", "environment.floor.contrast", 0.0, 1.0, 0.01)
    exposure = _slider("Exposure", "render.exposure", -6.0, 6.0, 0.01)
    yield exposure._replace(read=_exposure)


def _drawn_color(scene: Scene, index: int) -> tuple[float, float, float]:
    return resolve_boundaries(scene).solids[index].color


def _solid(index: int, name: str) -> Iterator[Setting]:
    yield _list(name, f"solid[{index}].material", SolidTable)
    yield _color("Colour", f"solid[{index}].color", lambda s: _drawn_color(s, index))
    yield _slider("Roughness", f"solid[{index}].roughness", 0.0, 1.0, 0.01)


def _solids(scene: Scene) -> Iterator[Setting]:
    if scene.tank:
        yield _list("Tank", "tank.material", TankTable)
    for index in [i for i, solid in enumerate(scene.solid) if solid.visible][:_MOST_SOLIDS]:
        yield from _solid(index, scene.solid[index].name or f"solid[{index}]")


def _camera(scene: Scene) -> Iterator[Setting]:
    """Yield the settings of the lens and the shutter, with ranges that suit the scene's size."""
    camera = resolve(scene).camera
    distance = Axes.of(scene.input).inverse.length(math.dist(camera.position, camera.look_at))
    step = 10.0 ** math.floor(math.log10(distance / 1000))
    yield _slider("Field of view", "camera.fov", 5.0, 120.0, 0.5)
    yield _slider("Roll", "camera.roll", -180.0, 180.0, 0.5)
    yield _slider("Shutter", "camera.shutter", 0.0, 2.0, 0.05)
    yield _slider("Aperture", "camera.aperture", 0.0, step * round(distance / 25 / step), step / 10)
    focus = _slider("Focus", "camera.focus", 0.0, step * round(3 * distance / step), step)
    yield focus._replace(read=lambda s: s.camera.focus or 0.0, write=lambda v, _: v or None)
    yield _slider("Orbit, °/s", "camera.orbit", -180.0, 180.0, 1.0)


def settings_of(scene: Scene) -> dict[str, list[Setting]]:
    """Return the settings that suit a scene, by the title of their folder."""
    views = [
        _list("View", "render.view", RenderTable),
        _list("Slice axis", "render.slice_axis", RenderTable),
        _slider("Slice at", "render.slice_at", 0.0, 1.0, 0.005),
    ]
    parts = {"Look": _liquid, "Surroundings": _surroundings, "Solids": _solids, "Camera": _camera}
    folders = {title: list(part(scene)) for title, part in parts.items()}
    return {title: found for title, found in folders.items() if found} | {"Debug view": views}

"""TEMPORARY: let callers go on passing a scene or its tables to what takes records."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from volfluid.scene.schema import Scene
from volfluid.scene.settings import MeshShape
from volfluid.scene.tables.effects import DissolveTable
from volfluid.scene.tables.fields import SceneTable
from volfluid.scene.tables.physics import EmitterTable, SolidTable, TankTable
from volfluid.scene.tables.shapes import MeshFileTable, ShapeTable

F = TypeVar("F", bound=Callable[..., Any])


def as_record(value: Any) -> Any:
    if not isinstance(value, SceneTable):
        return value
    from volfluid.resolving import boundaries, simulations, sources

    if isinstance(value, Scene):
        tank = value.tank and as_record(value.tank)
        return boundaries.BoundarySettings(tank, tuple(map(as_record, value.solid)))
    if isinstance(value, SolidTable):
        return boundaries.solid_settings(value)
    if isinstance(value, TankTable):
        return boundaries.tank_settings(value)
    if isinstance(value, EmitterTable):
        return sources.nozzle_settings(value)
    if isinstance(value, MeshFileTable):
        return MeshShape(value.path, value.scale, value.position, value.frames)
    if isinstance(value, DissolveTable):
        return simulations.dissolve_settings(value)
    if isinstance(value, ShapeTable):
        return boundaries.shape_of(value)
    return value


def takes_tables(function: F) -> F:
    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        return function(*map(as_record, args), **named)

    return cast(F, call)

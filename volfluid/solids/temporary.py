"""TEMPORARY: let callers go on passing a scene or its tables to what takes records."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from volfluid.scene.effects import Dissolve
from volfluid.scene.fields import Table
from volfluid.scene.physics import Emitter, MeshFile, Shape, Solid, Tank
from volfluid.scene.schema import Scene
from volfluid.scene.settings import MeshShape

F = TypeVar("F", bound=Callable[..., Any])


def as_record(value: Any) -> Any:
    if not isinstance(value, Table):
        return value
    from volfluid.resolving import boundaries, simulations, sources

    if isinstance(value, Scene):
        tank = value.tank and as_record(value.tank)
        return boundaries.BoundarySettings(tank, tuple(map(as_record, value.solid)))
    if isinstance(value, Solid):
        return boundaries.solid_settings(value)
    if isinstance(value, Tank):
        return boundaries.tank_settings(value)
    if isinstance(value, Emitter):
        return sources.nozzle_settings(value)
    if isinstance(value, MeshFile):
        return MeshShape(value.path, value.scale, value.position, value.frames)
    if isinstance(value, Dissolve):
        return simulations.dissolve_settings(value)
    if isinstance(value, Shape):
        return boundaries.shape_of(value)
    return value


def takes_tables(function: F) -> F:
    @functools.wraps(function)
    def call(*args: Any, **named: Any) -> Any:
        return function(*map(as_record, args), **named)

    return cast(F, call)

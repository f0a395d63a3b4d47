"""The default that each setting of the physics had when it was added.

A cache key leaves out the settings that have these values. They never change, so a key means the
same physics in every release, whatever the scene's defaults have become.
"""

import functools
from typing import Any

from volfluid.scene.tables.effects import (
    DissolveTable,
    SmokeSourceTable,
    SmokeTable,
    SpawnCameraTable,
    WhitewaterTable,
)
from volfluid.scene.tables.fields import SceneTable
from volfluid.scene.tables.movement import KeyframeTable, MotionTable
from volfluid.scene.tables.physics import (
    EmitterTable,
    FluidTable,
    LiquidTable,
    ProbeTable,
    SolidTable,
    TankTable,
    TimeTable,
)
from volfluid.scene.tables.shapes import BoxTable, MeshFileTable, ShapeTable, SphereTable

_ZERO = (0.0, 0.0, 0.0)

# Never change a value. For a new setting, add the one that gives the behaviour from before it.
FIRST_DEFAULTS: dict[type[SceneTable], dict[str, Any]] = {
    TimeTable: {"fps": 30.0},
    BoxTable: {"min": _ZERO, "max": (1.0, 1.0, 1.0)},
    SphereTable: {"center": _ZERO, "radius": 0.1},
    MeshFileTable: {"scale": 1.0, "position": _ZERO, "frames": (), "in_metres": None},
    ShapeTable: {"rotation": _ZERO},
    KeyframeTable: {"time": 0.0, "translation": _ZERO, "rotation": _ZERO},
    MotionTable: {
        "shake": _ZERO,
        "rock": _ZERO,
        "period": None,
        "phase": 0.0,
        "table": None,
        "pivot": None,
    },
    TankTable: {"slip": True, "contact_angle": 90.0, "restitution": 0.0},
    FluidTable: {
        "spacing": None,
        "solver": "dfsph",
        "gravity": (0.0, -9.81, 0.0),
        "density": 1000.0,
        "viscosity": 1e-6,
        "surface_tension": 0.0,
        "diffusivity": 0.0,
        "tolerance": 0.001,
        "max_speed": None,
        "max_acceleration": None,
    },
    LiquidTable: {"velocity": _ZERO},
    SolidTable: {
        "name": None,
        "visible": True,
        "slip": True,
        "contact_angle": 90.0,
        "density": None,
        "release": None,
        "velocity": None,
        "spin": None,
        "container": False,
    },
    EmitterTable: {
        "position": _ZERO,
        "direction": (0.0, -1.0, 0.0),
        "radius": 0.05,
        "size": None,
        "speed": None,
        "rate": None,
        "start": 0.0,
        "stop": None,
        "lifetime": None,
    },
    ProbeTable: {"kind": "pressure"},
    WhitewaterTable: {"enabled": False, "amount": 1.0, "limit": 500_000},
    SmokeTable: {
        "dimensions": 3,
        "cells": 64,
        "advection": "semi-lagrangian",
        "viscosity": 0.0,
        "diffusion": 0.0,
        "buoyancy": 1.0,
        "vorticity": 0.0,
        "turbulence": 0.0,
        "turbulence_size": None,
        "fade": 0.0,
    },
    SmokeSourceTable: {
        "center": _ZERO,
        "radius": 0.05,
        "velocity": None,
        "color": (0.1, 0.1, 0.1),
        "start": 0.0,
        "stop": None,
    },
    DissolveTable: {
        "into": "cubes",
        "color": None,
        "origin": None,
        "start": 0.1,
        "duration": 2.0,
        "noise": 0.12,
        "delay": 0.05,
        "grid": 80,
        "cube_size": None,
    },
    SpawnCameraTable: {"position": None, "look_at": None, "fov": 40.0},
}


def first_defaults(kind: type[SceneTable]) -> dict[str, Any]:
    """Return the entries for a kind of table, with those that it inherits."""
    entries: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        entries |= FIRST_DEFAULTS.get(base, {})
    return entries


def current_defaults(kind: type[SceneTable]) -> dict[str, Any]:
    """Return the default that each setting of a kind of table has in this release."""
    fields = kind.model_fields.items()
    return {name: field.get_default(call_default_factory=True) for name, field in fields}


def omitted_values(kind: type[SceneTable]) -> dict[str, Any]:
    """Return the value at which each setting of a kind of table is left out of cache keys."""
    return current_defaults(kind) | first_defaults(kind)


def without_omitted(table: SceneTable) -> dict[str, Any]:
    """Return a table as JSON data, without the settings that cache keys leave out."""
    omitted_in = functools.cache(omitted_values)

    def trimmed(table: SceneTable, dumped: dict[str, Any]) -> dict[str, Any]:
        """Take the omitted settings out of `dumped`, which is the whole table as JSON data."""
        data: dict[str, Any] = {}
        for name, omitted in omitted_in(type(table)).items():
            value = getattr(table, name)
            if isinstance(value, SceneTable):
                inner = trimmed(value, dumped[name])
                if inner or omitted is None:  # an optional table counts even if it is empty
                    data[name] = inner
            elif is_table_list(value):
                data[name] = list(map(trimmed, value, dumped[name]))
            elif value != omitted:
                data[name] = dumped[name]
        return data

    return trimmed(table, table.model_dump(mode="json"))


def is_table_list(value: object) -> bool:
    """Tell whether a setting is a list of one or more tables, such as `[[solid]]`."""
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], SceneTable)

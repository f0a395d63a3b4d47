"""The default that each setting of the physics had when it was added.

A cache key leaves out the settings that have these values. They never change, so a key means the
same physics in every release, whatever the scene's defaults have become.
"""

import functools
from typing import Any

from volfluid.scene.effects import Dissolve, Smoke, SmokeSource, SpawnCamera, Whitewater
from volfluid.scene.fields import Table
from volfluid.scene.movement import Motion, SolidKeyframe
from volfluid.scene.physics import (
    Box,
    Emitter,
    Fluid,
    Liquid,
    MeshFile,
    Probe,
    Shape,
    Solid,
    Sphere,
    Tank,
    Time,
)

_ZERO = (0.0, 0.0, 0.0)

# Never change a value. For a new setting, add the one that gives the behaviour from before it.
FIRST_DEFAULTS: dict[type[Table], dict[str, Any]] = {
    Time: {"fps": 30.0},
    Box: {"min": _ZERO, "max": (1.0, 1.0, 1.0)},
    Sphere: {"center": _ZERO, "radius": 0.1},
    MeshFile: {"scale": 1.0, "position": _ZERO, "frames": (), "in_metres": None},
    Shape: {"rotation": _ZERO},
    SolidKeyframe: {"time": 0.0, "translation": _ZERO, "rotation": _ZERO},
    Motion: {
        "shake": _ZERO,
        "rock": _ZERO,
        "period": None,
        "phase": 0.0,
        "table": None,
        "pivot": None,
    },
    Tank: {"slip": True, "restitution": 0.0},
    Fluid: {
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
    Liquid: {"velocity": _ZERO},
    Solid: {"name": None, "visible": True, "slip": True, "density": None, "container": False},
    Emitter: {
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
    Probe: {"kind": "pressure"},
    Whitewater: {"enabled": False, "amount": 1.0, "limit": 500_000},
    Smoke: {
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
    SmokeSource: {
        "center": _ZERO,
        "radius": 0.05,
        "velocity": None,
        "color": (0.1, 0.1, 0.1),
        "start": 0.0,
        "stop": None,
    },
    Dissolve: {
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
    SpawnCamera: {"position": None, "look_at": None, "fov": 40.0},
}


def first_defaults(kind: type[Table]) -> dict[str, Any]:
    """Return the entries for a kind of table, with those that it inherits."""
    entries: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        entries |= FIRST_DEFAULTS.get(base, {})
    return entries


def current_defaults(kind: type[Table]) -> dict[str, Any]:
    """Return the default that each setting of a kind of table has in this release."""
    fields = kind.model_fields.items()
    return {name: field.get_default(call_default_factory=True) for name, field in fields}


def omitted_values(kind: type[Table]) -> dict[str, Any]:
    """Return the value at which each setting of a kind of table is left out of cache keys."""
    return current_defaults(kind) | first_defaults(kind)


def without_omitted(table: Table) -> dict[str, Any]:
    """Return a table as JSON data, without the settings that cache keys leave out."""
    omitted_in = functools.cache(omitted_values)

    def trimmed(table: Table, dumped: dict[str, Any]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for name, omitted in omitted_in(type(table)).items():
            value = getattr(table, name)
            if isinstance(value, Table):
                inner = trimmed(value, dumped[name])
                if inner or omitted is None:
                    data[name] = inner
            elif is_table_list(value):
                data[name] = list(map(trimmed, value, dumped[name]))
            elif value != omitted:
                data[name] = dumped[name]
        return data

    return trimmed(table, table.model_dump(mode="json"))


def is_table_list(value: Any) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], Table)

"""Four kinds of flow that the FLIP solver was not tuned on, each with about 400,000 particles.

A `coarseness` above 1 multiplies the spacing, for a quick trial.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

import volfluid as vf

_TERRAIN_SIZE = 2.0, 0.8  # along x and z
_TERRAIN_NODES = 81, 33


def _scene(spacing: float, duration: float, tables: dict[str, Any]) -> vf.Scene:
    keys = {"fluid.solver": "flip", "fluid.spacing": spacing, "time.duration": duration}
    return vf.load_scene(None, tables | keys)


def deep_pool(_folder: Path, coarseness: float) -> vf.Scene:
    """A ball of water falls into a pool that is three times as deep as it is wide."""
    tables = {
        "tank": {"min": [0, 0, 0], "max": [0.4, 1.6, 0.4]},
        "liquid": [
            {"box": {"min": [0, 0, 0], "max": [0.4, 1.2, 0.4]}},
            {"sphere": {"center": [0.17, 1.4, 0.22], "radius": 0.08}},
        ],
    }
    return _scene(0.008 * coarseness, 1.0, tables)


def _write_terrain(path: Path) -> None:
    """Write an open sheet of bumps that falls by 1 in 8 along x, and is a shallow valley across."""
    axes = map(np.linspace, (0, 0), _TERRAIN_SIZE, _TERRAIN_NODES)
    x, z = np.meshgrid(*axes, indexing="ij")
    bumps = 0.015 * np.sin(13 * x + 2 * np.sin(9 * z)) * np.cos(17 * z)
    height = 0.3 - x / 8 + 0.2 * (z - _TERRAIN_SIZE[1] / 2) ** 2 + bumps

    node = np.arange(x.size).reshape(x.shape)
    quads = np.stack([node[:-1, :-1], node[:-1, 1:], node[1:, 1:], node[1:, :-1]], -1)
    faces = quads.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    trimesh.Trimesh(np.stack([x, height, z], -1).reshape(-1, 3), faces).export(path)


def stream(folder: Path, coarseness: float) -> vf.Scene:
    """A wide inflow runs down bumpy ground, a few cells deep, and into a drain."""
    _write_terrain(terrain := folder / "terrain.ply")
    inflow = {"position": [0.03, 0.37, 0.4], "direction": [1, 0, 0], "size": [0.6, 0.05]}
    tables = {
        "tank": {"min": [0, 0, 0], "max": [2.0, 0.6, 0.8]},
        "solid": [{"mesh": {"path": str(terrain)}}],
        "emitter": [inflow | {"speed": 1.2}],
        "drain": [{"box": {"min": [1.95, 0, 0], "max": [2.0, 0.6, 0.8]}}],
    }
    return _scene(0.005 * coarseness, 2.0, tables)


def fountain(_folder: Path, coarseness: float) -> vf.Scene:
    """The bundled scene, in which a jet falls back into a shallow basin."""
    keys = {"fluid.solver": "flip", "fluid.spacing": 0.005 * coarseness, "time.duration": 1.0}
    return vf.load_scene("fountain", keys)


def moving_mesh(folder: Path, coarseness: float) -> vf.Scene:
    """A ring is swung and turned to and fro through the surface of a pool."""
    trimesh.creation.torus(0.13, 0.04).export(ring := folder / "ring.ply")
    swing = {"shake": [0.25, 0, 0], "rock": [0, 60, 0], "period": 1.2, "phase": 90}
    tables = {
        "tank": {"min": [0, 0, 0], "max": [1.2, 0.8, 0.6]},
        "liquid": [{"box": {"min": [0, 0, 0], "max": [1.2, 0.28, 0.6]}}],
        "solid": [{"mesh": {"path": str(ring), "position": [0.85, 0.25, 0.3]}, "motion": swing}],
    }
    return _scene(0.008 * coarseness, 1.0, tables)


UNTUNED: dict[str, Callable[[Path, float], vf.Scene]] = {
    "a deep pool": deep_pool,
    "a thin stream over terrain": stream,
    "a fountain": fountain,
    "a moving mesh": moving_mesh,
}

"""Liquid particles in; meshes, pictures and video out.

The names in `__all__` are the public API, and every other module is internal. They load on first
use, so that `volfluid --help` does not wait for torch.
"""

import importlib
import os
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Otherwise torch's idle threads spin against the kernels'.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# Huge pages for large tensors, or page faults take half the time of a splat.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

if TYPE_CHECKING:
    from volfluid import testing
    from volfluid.comparison import compare
    from volfluid.core.errors import InputError, VolfluidError
    from volfluid.core.particles import Particles
    from volfluid.formats.particles.reader import read_particles
    from volfluid.frame import Frame, extract_mesh, splat
    from volfluid.metrics.images import ImageMetrics, image_metrics
    from volfluid.metrics.meshes import MeshMetrics, mesh_metrics
    from volfluid.metrics.particles import ParticleMetrics, particle_metrics
    from volfluid.pipeline.inputs.simulating import simulate
    from volfluid.renderers.image import Image
    from volfluid.renderers.pinhole import Camera
    from volfluid.renderers.registry import register_filter, register_method, register_surface
    from volfluid.renderers.renderer import render
    from volfluid.scene.loader import load_scene
    from volfluid.scene.schema import Scene
    from volfluid.sequence import Sequence, write_video
    from volfluid.simulation import Simulation
    from volfluid.volume.volume import Volume

__all__ = [
    "Camera", "Frame", "Image", "ImageMetrics", "InputError", "MeshMetrics", "ParticleMetrics",
    "Particles", "Scene", "Sequence", "Simulation", "VolfluidError", "Volume", "compare",
    "extract_mesh", "image_metrics", "load_scene", "mesh_metrics", "particle_metrics",
    "read_particles", "register_filter", "register_method", "register_surface", "render",
    "simulate", "splat", "testing", "write_video",
]  # fmt: skip

_HOMES = {
    "comparison": ("compare",),
    "core.errors": ("InputError", "VolfluidError"),
    "core.particles": ("Particles",),
    "formats.particles.reader": ("read_particles",),
    "frame": ("Frame", "extract_mesh", "splat"),
    "metrics.images": ("ImageMetrics", "image_metrics"),
    "metrics.meshes": ("MeshMetrics", "mesh_metrics"),
    "metrics.particles": ("ParticleMetrics", "particle_metrics"),
    "pipeline.inputs.simulating": ("simulate",),
    "simulation": ("Simulation",),
    "renderers.image": ("Image",),
    "renderers.pinhole": ("Camera",),
    "renderers.registry": ("register_filter", "register_method", "register_surface"),
    "renderers.renderer": ("render",),
    "scene.loader": ("load_scene",),
    "scene.schema": ("Scene",),
    "sequence": ("Sequence", "write_video"),
    "volume.volume": ("Volume",),
}


def __getattr__(name: str) -> object:
    if name == "testing":
        return importlib.import_module("volfluid.testing")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"volfluid.{home}"), name)
    raise AttributeError(f"module 'volfluid' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__

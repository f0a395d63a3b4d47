"""Liquid particles in; meshes, pictures and video out.

The public API is the names in `__init__.pyi`, and every other module is internal. They load on
first use, so that `volfluid --help` does not wait for torch.
"""

import os
from typing import TYPE_CHECKING

import lazy_loader

__version__ = "0.1.0"

# Otherwise torch's idle threads spin against the kernels'.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# Huge pages for large tensors, or page faults take half the time of a splat.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# ruff: noqa: F401
# TEMPORARY: lets the stub's names be followed as they move.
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
    from volfluid.pipeline.simulating import simulate
    from volfluid.renderers.api.camera import Camera
    from volfluid.renderers.api.registry import (
        register_filter,
        register_method,
        register_surface,
    )
    from volfluid.renderers.image import Image
    from volfluid.renderers.renderer import render
    from volfluid.scene.loader import load_scene
    from volfluid.scene.schema import Scene
    from volfluid.sequence import Sequence, write_video
    from volfluid.simulation import Simulation
    from volfluid.volume.volume import Volume

"""`vf.splat` and `vf.extract_mesh`: the two stages of a frame's surface, each called alone."""

from typing import TYPE_CHECKING

import torch

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles, map_tensors, require_particles, tensors_of
from volfluid.core.pytorch.modes import own_torch_modes, wants_gradient
from volfluid.core.pytorch.snapshots import Derived
from volfluid.frame.frame import Frame
from volfluid.frame.surface import mesh_or_notice, notice_mesh_has_no_gradient
from volfluid.scene.loader import SceneLike, as_scene
from volfluid.scene.schema import Scene
from volfluid.volume.sparse_grid import SparseGrid
from volfluid.volume.volume import Volume, grid_of

if TYPE_CHECKING:
    import trimesh


def splat(
    particles: Particles, scene: SceneLike | None = None, *, backend: str = "compiled"
) -> Volume:
    """Return the volume of `particles`, with the surface settings, tank and solids of `scene`."""
    require_particles("splat", particles)
    loaded = as_scene(scene)
    if wants_gradient(*tensors_of(particles)):
        return Volume(Derived(_splat_alone, particles, loaded, backend))
    return Volume(_splat_alone(map_tensors(particles, torch.Tensor.detach), loaded, backend))


def _splat_alone(particles: Particles, scene: Scene, backend: str) -> SparseGrid:
    return Frame(particles, scene, backend=backend).data.volume


@own_torch_modes()
def extract_mesh(volume: Volume) -> "trimesh.Trimesh":
    """Return the closed surface of `volume`, wound outward, with smooth vertex normals."""
    if not isinstance(volume, Volume):
        raise InputError(f"expected a Volume, got {type(volume).__name__}; make one with splat")
    grid = grid_of(volume)
    notice_mesh_has_no_gradient(grid)
    return mesh_or_notice(grid).to_trimesh()

"""The volume and the mesh of a frame's liquid, which are computed on first use."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch

from volfluid.core.errors import log
from volfluid.core.mesh import Mesh
from volfluid.core.particles import RELATIVE_SIZE, Particles, sizes_of
from volfluid.core.pytorch.modes import notice_detached, own_torch_modes
from volfluid.core.pytorch.retained_graph import RetainedGraph
from volfluid.meshing.marching_cubes import marching_cubes
from volfluid.solids.transforms import Array
from volfluid.volume.sparse_grid import SparseGrid

# Splats particles among the solids in their (S, 4, 4) poses, at a time in seconds.
Splatter = Callable[[Particles, Array, float], SparseGrid]


@dataclass(eq=False)
class FrameSurface:
    """The surface of the liquid, or of the smoke, in one state of a frame.

    A `Frame` replaces it when one of these attributes would change, so what it holds is never
    stale. Frames that differ only in their look share one.

    Attributes:
        source: the particles to splat, or a ready volume.
        poses: (S, 4, 4) of the solids, which the liquid meets.
        time: in seconds. It places a moving tank.
        splatter: makes the volume from those three.
        given: a user's volume or mesh, which takes the place of the one from `source`; or None.
        known_volume: the splat of `source`, once there is one.
        known_mesh: the volume's mesh, once there is one.
    """

    source: Particles | SparseGrid
    poses: Array
    time: float
    splatter: Splatter
    given: SparseGrid | Mesh | None = None
    known_volume: SparseGrid | None = None
    known_mesh: Mesh | None = None

    @property
    def stage(self) -> Literal["particles", "volume", "mesh"]:
        """How far the surface has been computed."""
        if self.known_mesh is not None:
            return "mesh"
        if self.known_volume is not None:
            return "volume"
        return "particles"

    @own_torch_modes()
    def volume(self) -> SparseGrid:
        """Return the fill fraction."""
        if isinstance(self.given, SparseGrid):
            return self.given
        if isinstance(self.source, SparseGrid):
            return self.source
        if self.known_volume is None:
            self.known_volume = self._splat(self.source)
        return self.known_volume

    @own_torch_modes()
    def mesh(self, *, may_be_empty: bool) -> Mesh:
        """Return the triangles. A notice explains an empty mesh, unless it `may_be_empty`."""
        if isinstance(self.given, Mesh):
            return self.given
        if self.known_mesh is None:
            extract = marching_cubes if may_be_empty else mesh_or_notice
            self.known_mesh = extract(self.volume())
        return self.known_mesh

    # The volume is kept, so it needs its gradient even if a renderer is the first to ask for it.
    @torch.enable_grad()
    def _splat(self, particles: Particles) -> SparseGrid:
        """Return a volume whose graph serves any number of backward passes."""
        graph = RetainedGraph()
        inner = copy.copy(particles)
        inner.positions = graph.enter(particles.positions)
        sizes = sizes_of(particles)
        if sizes is not None:
            inner.attributes = particles.attributes | {RELATIVE_SIZE: graph.enter(sizes)}

        volume = self.splatter(inner, self.poses, self.time)
        return replace(volume, values=graph.leave(volume.values))


def mesh_or_notice(volume: SparseGrid) -> Mesh:
    """Run marching cubes, and warn if the values of a user's array never reach its level."""
    mesh = marching_cubes(volume)
    if len(mesh.faces) > 0 or volume.dense_shape is None:
        return mesh

    values = volume.dense().detach()
    if values.any():
        low, high = values.aminmax()
        log.warning(
            f"the mesh is empty: the volume's level is {volume.level:g}, and its values range from "
            f"{float(low):g} to {float(high):g}; choose a level within them"
        )
    return mesh


def notice_mesh_has_no_gradient(volume: SparseGrid) -> None:
    """Warn a user who asks for the mesh of a volume that requires a gradient."""
    notice_detached("marching cubes", "take a loss from a picture or the volume", volume.values)

"""A frame as plain data, which is what the renderers and the exporters read."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.layers import SolidsLayer
from volfluid.core.mesh import Mesh
from volfluid.core.particles import Particles, drifted, tensors_of
from volfluid.core.pytorch.snapshots import snapshot
from volfluid.frame.surface import FrameSurface
from volfluid.solids.transforms import Array
from volfluid.volume.sparse_grid import SparseGrid

NO_PARTICLES = "this frame holds a volume and no particles; use raymarch or scatter"


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameData:
    """The layers of a frame, its place in the run, and its surface. It knows no scene.

    Once it has a volume it keeps that, whatever happens to the particles later. So the backward
    pass of a picture sees the volume that was drawn. `liquid` is None in a frame that was made
    from a volume, as that of smoke is.

    Attributes:
        liquid, cubes, whitewater, solids: as in `FrameLayers`.
        texture: of 2D smoke, as in `SmokeLayer`.
        number: the frame's number in its run.
        time: in seconds.
        device: where its tensors are.
        surface: computes and keeps `volume` and `mesh`.
        has_surface: false for smoke, and for liquid that is to look like smoke.
        ranges: the low and the high end of each attribute over the whole run, where they are known.
    """

    liquid: Particles | None
    cubes: Particles | None
    whitewater: Particles | None
    solids: SolidsLayer
    texture: Tensor | None
    number: int
    time: float
    device: torch.device
    surface: FrameSurface
    has_surface: bool
    ranges: dict[str, list[float]]

    @property
    def particles(self) -> Particles:
        """The liquid's particles, for code that cannot do without them."""
        if self.liquid is None:
            raise InputError(NO_PARTICLES)
        return self.liquid

    @property
    def volume(self) -> SparseGrid:
        return self.surface.volume()

    @property
    def mesh(self) -> Mesh:
        # Smoke may be too thin to have a surface, which is no mistake.
        return self.surface.mesh(may_be_empty=not self.has_surface)

    def spanning_points(self) -> Tensor:
        """Return (N, 3) points whose bounds are those of the liquid or the smoke."""
        if self.liquid is not None and self.surface.given is None:
            return self.liquid.positions.detach()
        if self.has_surface:
            return self.mesh.vertices
        return self.volume.brick_corners()

    def input_tensors(self) -> list[Tensor | None]:
        """Return the tensors that a caller may want a gradient for."""
        source = self.surface.source
        if isinstance(source, SparseGrid):
            return [source.values]
        return tensors_of(source)

    def snapshot(self) -> object:
        """Return a record that equals another frame's only if both would give the same picture."""
        # The surface stands for the liquid, the poses and the time, since it changes with them.
        layers = [self.whitewater, self.cubes, self.solids.twists, self.texture, self.ranges]
        return self.surface, self.number, snapshot(layers)

    def extrapolated(self, seconds: float, poses: Array) -> Self:
        """Return the frame a moment later, when the solids have these `poses`.

        All particles keep their velocities for that time.
        """
        time = self.time + seconds
        liquid = self.liquid
        surface = self.surface
        if liquid is not None and liquid.velocities is not None and surface.given is None:
            liquid = drifted(liquid, seconds)
            surface = FrameSurface(liquid, poses, time, surface.splatter)

        return replace(
            self,
            time=time,
            liquid=liquid,
            surface=surface,
            cubes=self.cubes and drifted(self.cubes, seconds),
            whitewater=self.whitewater and drifted(self.whitewater, seconds),
            solids=replace(self.solids, poses=poses),
        )

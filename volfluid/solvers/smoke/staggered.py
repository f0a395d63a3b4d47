"""A closed box of cells, with each component of the velocity on the faces across its axis."""

import functools
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from volfluid.core.runtime import Floats
from volfluid.solvers.smoke.box_blocks import BoxBlocks
from volfluid.solvers.smoke.spectral import BoundaryCondition, BoxLaplacian

# A tensor for each axis, with one more face along that axis than there are cells. The first and the
# last of those faces are the box's walls, where it is 0.
FaceVelocity: TypeAlias = list[Tensor]


@dataclass(frozen=True)
class StaggeredGrid:
    """The box and its walls. Scalars, such as the pressure, lie at the cells' centres."""

    shape: tuple[int, ...]  # the number of cells along each of two or three axes
    device: torch.device
    slip: bool = True  # whether the fluid slides freely along the walls
    lid_speed: float = 0.0  # along x, of the wall at the top of y. It needs walls that do not slip

    @property
    def axes(self) -> range:
        return range(len(self.shape))

    def zero_scalar(self) -> Tensor:
        return torch.zeros(self.shape, device=self.device)

    def zero_velocity(self) -> FaceVelocity:
        return [torch.zeros(self._resized(axis, 1), device=self.device) for axis in self.axes]

    @functools.cached_property
    def blocks(self) -> BoxBlocks:
        """The same cells as a `BlockGrid`, which only solids need."""
        return BoxBlocks(self.shape, self.device)

    @functools.cached_property
    def cell_laplacian(self) -> BoxLaplacian:
        """For a scalar, of which nothing passes the walls."""
        return BoxLaplacian(self.shape, [BoundaryCondition.NEUMANN] * len(self.shape), self.device)

    @functools.cached_property
    def face_laplacians(self) -> list[BoxLaplacian]:
        """For each component of the velocity, on its interior faces."""
        tangential = BoundaryCondition.NEUMANN if self.slip else BoundaryCondition.ZERO_AT_HALF_STEP
        laplacians = []
        for axis in self.axes:
            conditions = [tangential] * len(self.shape)
            conditions[axis] = BoundaryCondition.ZERO_AT_FULL_STEP
            laplacians.append(BoxLaplacian(self._resized(axis, -1), conditions, self.device))
        return laplacians

    def _resized(self, axis: int, change: int) -> tuple[int, ...]:
        counts = list(self.shape)
        counts[axis] += change
        return tuple(counts)


def interior_faces(faces: Tensor, axis: int) -> Tensor:
    """Return a view of the faces across `axis` that are not walls."""
    return faces.narrow(axis, 1, faces.shape[axis] - 2)


def average_along(values: Tensor, axis: int) -> Tensor:
    """Return the means of neighbours along `axis`: from faces to cells, or to interior faces."""
    count = values.shape[axis] - 1
    return values.narrow(axis, 0, count).lerp(values.narrow(axis, 1, count), 0.5)


def add_from_cells(velocity: FaceVelocity, axis: int, change: Tensor) -> None:
    """Add to one component of the velocity a `change` that is given at the cells' centres."""
    interior_faces(velocity[axis], axis).add_(average_along(change, axis))


def divergence(velocity: FaceVelocity) -> Tensor:
    """Return the net flow out of each cell."""
    total = velocity[0].diff(dim=0)
    for axis in range(1, len(velocity)):
        total += velocity[axis].diff(dim=axis)
    return total


def gradient(values: Tensor) -> FaceVelocity:
    """Return the differences of the cells' `values` across all faces, with 0 at the walls."""
    return [
        values.diff(dim=axis, prepend=values.narrow(axis, 0, 1), append=values.narrow(axis, -1, 1))
        for axis in range(values.ndim)
    ]


@dataclass
class FlatVelocity:
    """A `FaceVelocity` on nx by ny by nz cells, as kernels take it.

    A 2D grid lies along y and z, so that the last axis is always long.
    """

    u: Floats  # a stand-in in 2D
    v: Floats
    w: Floats
    nx: int  # 1 in 2D
    ny: int
    nz: int


def flatten_velocity(velocity: FaceVelocity) -> FlatVelocity:
    u, v, w = velocity[0], velocity[-2], velocity[-1]
    nx, ny, faces_along_z = (1, *w.shape)[-3:]
    return FlatVelocity(u.view(-1), v.view(-1), w.view(-1), nx, ny, faces_along_z - 1)

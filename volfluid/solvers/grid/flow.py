"""Incompressible flow in a closed box, around solids."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from volfluid.core.maths.conjugate_gradients import make_conjugate_gradients
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.runtime import Backend
from volfluid.solvers.grid.advection import CENTRES, advect
from volfluid.solvers.grid.laplacian import outflow
from volfluid.solvers.grid.spectral import MIRRORED, ZERO_AT_WALL, ZERO_BEYOND, Spectral

_TOLERANCE = 5e-5  # of the divergence that a projection starts with


def inner(faces: Tensor, axis: int) -> Tensor:
    """Return the faces across `axis` that are not walls."""
    return faces.narrow(axis, 1, faces.shape[axis] - 2)


def between(values: Tensor, axis: int) -> Tensor:
    """Return the means of neighbours along `axis`: from faces to centres, or the other way."""
    count = values.shape[axis] - 1
    return values.narrow(axis, 0, count).lerp(values.narrow(axis, 1, count), 0.5)


class Flow:
    """`velocity[k]` lies on the faces across axis k, in cells a second.

    `lid` is the speed along x of the wall at the top of y, which needs walls that do not slip.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        device: torch.device,
        *,
        slip: bool = True,
        lid: float = 0.0,
        maccormack: bool = False,
        backend: Backend = "compiled",
    ) -> None:
        self.shape, self.axes, self.iterations = shape, range(len(shape)), 0
        self.velocity = [
            torch.zeros([n + (k == axis) for k, n in enumerate(shape)], device=device)
            for axis in self.axes
        ]
        self._device, self._slip, self._lid = device, slip, lid
        self._maccormack, self._backend = maccormack, backend
        self._centres = Spectral(shape, (MIRRORED,) * len(shape), device)
        self._solvers = [make_conjugate_gradients(backend, _TOLERANCE) for _ in range(2)]
        self._air: Tensor | None = None  # 1 in the cells that no solid fills
        self._open: list[Tensor] = []
        self._solid_flow: Sequence[Tensor] = ()

    def block(self, solid: Tensor, velocity: Sequence[Tensor] = ()) -> None:
        """Fill the cells where `solid` is true. It moves with `velocity`, given at the centres."""
        self._air = (~solid).float()
        self._open = [between(self._air, axis).floor() for axis in self.axes]
        self._solid_flow = [
            between(part * solid, k) / between(solid.float(), k).clamp_min(0.5)
            for k, part in enumerate(velocity)
        ]

    def accelerate(self, axis: int, change: Tensor) -> None:
        """Add a `change` of velocity that is given at the centres."""
        inner(self.velocity[axis], axis).add_(between(change, axis))

    @functools.cached_property
    def _faces(self) -> list[Spectral]:
        along = MIRRORED if self._slip else ZERO_AT_WALL
        return [
            Spectral(
                inner(part, axis).shape,
                tuple(ZERO_BEYOND if k == axis else along for k in self.axes),
                self._device,
            )
            for axis, part in enumerate(self.velocity)
        ]

    def diffuse(self, amount: float) -> None:
        """Let viscosity act; `amount` is viscosity x dt."""
        inner(self.velocity[0], 0).select(1, -1).add_(2 * amount * self._lid)
        for axis, part in enumerate(self.velocity):
            inner(part, axis).copy_(self._faces[axis].diffused(inner(part, axis), amount))

    def divergence(self) -> Tensor:
        total = self.velocity[0].diff(dim=0)
        for axis in self.axes[1:]:
            total += self.velocity[axis].diff(dim=axis)
        return total if self._air is None else total.mul_(self._air)

    def _around_solids(self, source: Tensor, air: Tensor) -> Tensor:
        """Conjugate gradients, with the empty box's direct solve as the preconditioner."""
        source.addcmul_(air, fixed_sum(source) / fixed_sum(air).clamp_min(1), value=-1)
        self._solvers.reverse()  # a step's two projections take turns, and each knows its pace
        matrix = functools.partial(outflow, air, backend=self._backend)
        pressure, iterations = self._solvers[0].solve(matrix, source, self._centres.poisson)
        self.iterations += iterations
        return pressure

    def project(self) -> None:
        """Make the flow free of divergence."""
        for axis, opening in enumerate(self._open):
            inner(self.velocity[axis], axis).mul_(opening).add_(
                self._solid_flow[axis] if self._solid_flow else 0
            )
        source = self.divergence()
        potential = (
            self._centres.poisson(source)
            if self._air is None
            else self._around_solids(source, self._air)
        )
        for axis, part in enumerate(self.velocity):
            rise = potential.diff(dim=axis)
            inner(part, axis).add_(rise.mul_(self._open[axis]) if self._open else rise)

    def step(self, dt: float, viscosity: float) -> None:
        """After the forces: diffuse, project, advect and project."""
        if viscosity:
            self.diffuse(viscosity * dt)
        self.project()
        old = self.velocity
        self.velocity = [
            advect(old, old[k], k, dt, self._maccormack, self._backend) for k in self.axes
        ]
        for axis, part in enumerate(self.velocity):
            part.select(axis, 0).zero_()
            part.select(axis, -1).zero_()
        self.project()

    def carried(self, smoke: Tensor, dt: float, diffusion: float) -> Tensor:
        """Return a field at the centres after `dt`. None of it stays inside a solid."""
        smoke = advect(self.velocity, smoke, CENTRES, dt, self._maccormack, self._backend)
        if diffusion:
            smoke = self._centres.diffused(smoke, diffusion * dt).clamp_min_(0)
        return smoke if self._air is None else smoke.mul_(self._air)

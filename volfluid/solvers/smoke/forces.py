"""What stirs smoke, as accelerations at the cells' centres."""

import math

import torch
from torch import Tensor

from volfluid.core.maths.noise import perlin
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    IntVec,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)
from volfluid.solvers.grid.advection import Faces, faces_of
from volfluid.solvers.grid.flow import between

_NODES_PER_WAVE = 4


def _slope(values: Tensor, axis: int) -> Tensor:
    """Return twice the central difference, and 0 at the walls."""
    slope, count = torch.zeros_like(values), values.shape[axis] - 2
    torch.sub(
        values.narrow(axis, 2, count),
        values.narrow(axis, 0, count),
        out=slope.narrow(axis, 1, count),
    )
    return slope


def _size(parts: list[Tensor]) -> Tensor:
    total = parts[0].square()
    for part in parts[1:]:
        total.addcmul_(part, part)
    return total.sqrt_()


@func
def _centred(flow: Faces, deep: int, cell: IntVec) -> Vec:
    """Return the velocity at a cell's centre."""
    u = ((cell.x * flow.ny + cell.y) * flow.nz + cell.z) & LOW_BITS
    v, w = u + cell.x * flow.nz, (u + cell.x * flow.ny + cell.y) * deep
    across = flow.u[u] + flow.u[u + flow.ny * flow.nz], flow.v[v] + flow.v[v + flow.nz]
    return 0.5 * vec(across[0], across[1], (flow.w[w] + flow.w[w + 1]) * deep)


@func
def _inner(flow: Faces, cell: IntVec) -> IntVec:
    """Return 1 for each axis along which a cell has both its neighbours, and else 0."""
    return int(cell > 0) * int(cell < ivec(flow.nx, flow.ny, flow.nz) - 1)


@kernel
def _confine(flow: Faces, deep: int, strength: float, curl: Vectors, out: Floats) -> None:
    """As `confinement`. `out` has the force along x for every cell, then along y and z."""
    schedule(Cost.HEAVY)
    for task in range(tasks(flow.nx * flow.ny, flow.nz)):
        line, first, end = span(task, flow.nz)
        for z in range(first, end):
            cell, slopes = ivec(line // flow.ny, line % flow.ny, z), qd.Matrix.zero(qd.f32, 3, 3)
            for axis in qd.static(range(3)):
                step = qd.Vector.unit(3, axis, qd.i32) * _inner(flow, cell)
                ahead, behind = _centred(flow, deep, cell + step), _centred(flow, deep, cell - step)
                slopes[axis, :] = ahead - behind
            turn = slopes - slopes.transpose()
            curl[line * flow.nz + z] = vec(turn[1, 2], turn[2, 0], turn[0, 1])
    schedule(Cost.HEAVY)
    for task in range(tasks(flow.nx * flow.ny, flow.nz)):
        line, first, end = span(task, flow.nz)
        for z in range(first, end):
            cell, at = ivec(line // flow.ny, line % flow.ny, z), line * flow.nz + z
            steps, toward = _inner(flow, cell) * ivec(flow.ny * flow.nz, flow.nz, 1), vec(0.0)
            for axis in qd.static(range(3)):
                toward[axis] = curl[at + steps[axis]].norm() - curl[at - steps[axis]].norm()
            force = toward.cross(curl[at]) * (0.5 * strength / (toward.norm() + 1e-9))
            for axis in qd.static(range(3)):
                out[axis * curl.shape[0] + at] = force[axis]


def confinement(
    velocity: list[Tensor], strength: float, backend: Backend = "compiled"
) -> list[Tensor]:
    """Return ε N x ω, with N toward the stronger vorticity (Fedkiw, Stam and Jensen, 2001)."""
    if backend == "compiled":
        flow, axes = faces_of(velocity), len(velocity)
        out = flow.u.new_empty((3, *(flow.nx, flow.ny, flow.nz)[:axes]))
        _confine(flow, axes - 2, strength, out.new_empty((out.numel() // 3, 3)), out.view(-1))
        return list(out)[:axes]
    centred = [between(part, axis) for axis, part in enumerate(velocity)]
    planes = [(0, 1), (1, 2), (2, 0)][: 1 if len(velocity) == 2 else 3]
    curl = [_slope(centred[b], a).sub_(_slope(centred[a], b)) for a, b in planes]
    toward = [_slope(size, axis) for size in [_size(curl)] for axis in range(len(velocity))]
    scale = _size(toward).add_(1e-9).reciprocal_().mul_(strength / 2)
    force = [torch.zeros_like(part) for part in centred]
    for (a, b), spin in zip(planes, curl, strict=True):
        spin *= scale
        force[a].addcmul_(toward[b], spin)
        force[b].addcmul_(toward[a], spin, value=-1)
    return force


def turbulence(
    shape: tuple[int, ...], wavelength: float, drift: float, device: torch.device
) -> list[Tensor]:
    """Return smooth noise for each axis. It is renewed as `drift` grows by 1."""
    counts = [min(math.ceil(_NODES_PER_WAVE * n / wavelength) + 1, n) for n in shape]
    lines = [
        torch.linspace(0, n / wavelength, count) for n, count in zip(shape, counts, strict=True)
    ]
    points = torch.nn.functional.pad(torch.cartesian_prod(*lines), (0, 3 - len(shape)))
    points += torch.tensor([0.1, -0.3 * (len(shape) == 3), 1.0]) * drift + 0.37
    noise = torch.stack([perlin(points, seed).view(counts) for seed in range(len(shape))])
    coarse = noise.to(device, non_blocking=True)
    mode = "bilinear" if len(shape) == 2 else "trilinear"
    return list(
        torch.nn.functional.interpolate(coarse[None], shape, mode=mode, align_corners=True)[0]
    )

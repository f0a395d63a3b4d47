"""The lights' beams within a hazy liquid: their fluence and their flow, on a grid."""

from dataclasses import dataclass, replace

import torch

from volfluid.core.maths.inline import pcg_hash
from volfluid.core.runtime import Bits, Ints, Vec, func, ivec, qd, vec
from volfluid.renderers.media.dense_grid import DenseGrid, grid_over, no_grid
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.samplers.sampling import to_unit
from volfluid.renderers.shapes.hit import Ray
from volfluid.renderers.textures.images import soften

_MOST_NODES, _ONE = 1_500_000, 4096.0
_PITCHES_PER_CELL = 2.5
_OVERHANG = 1.5  # cells


@dataclass
class BeamSums:
    """What photons add to, in fixed point."""

    grid: DenseGrid
    sums: Ints  # (2, nx, ny, nz, 3) fluence and flow; one value if nothing scatters
    unit: float  # the fluence that a sum of 1 stands for


def empty_beam_sums(prepared: PreparedFrame, pitch: float, irradiance: float) -> BeamSums:
    """Return sums that suit photons this far apart, from lights of this `irradiance` in all."""
    grid, nodes = no_grid(prepared.device), 0
    if (
        prepared.turbidity
        and not prepared.turbidity.is_dense
        and prepared.liquid_bounds is not None
    ):
        cell = _PITCHES_PER_CELL * pitch
        grid = grid_over(prepared.liquid_bounds, cell, _MOST_NODES, prepared.device)
        nodes = grid.nx * grid.ny * grid.nz
    sums = torch.zeros(max(6 * nodes, 1), dtype=torch.int32, device=prepared.device)
    return BeamSums(grid, sums, irradiance * (pitch * grid.scale) ** 2 / _ONE)


@func
def deposit_beam(
    beams: BeamSums, extinction: Vec, ray: Ray, distance: float, power: Vec, key: Bits
) -> None:
    """Add a photon's power and direction to the nodes along its way, once in each cell.

    The way is lengthened at both ends, or the nodes at the surface would get only half.
    """
    along, counter = (to_unit(key) - _OVERHANG) / beams.grid.scale, key
    nx, ny, nz = beams.grid.nx, beams.grid.ny, beams.grid.nz
    while along < distance + _OVERHANG / beams.grid.scale:
        counter = pcg_hash(counter)
        jitter = vec(int(counter & 255), int(counter >> 8 & 255), int(counter >> 16 & 255)) / 256.0
        point = ray.origin + along * ray.direction
        node = qd.floor((point - beams.grid.corner) * beams.grid.scale + jitter, qd.i32)
        if node.min() >= 0 and (node < ivec(nx, ny, nz)).all():
            left = beams.grid.scale**2 / beams.unit * power
            left *= qd.min(transmittance(extinction, along), 2.0)
            at, count = 3 * ((node.x * ny + node.y) * nz + node.z), beams.sums.shape[0] // 2
            for k in qd.static(range(3)):
                beams.sums[at + k] += int(left[k] + 0.5)
                beams.sums[count + at + k] += int(left.y * ray.direction[k])
        along += 1.0 / beams.grid.scale


def beam_grid(beams: BeamSums) -> DenseGrid:
    """Return the sums as `Lighting.beams`."""
    if len(beams.sums) == 1:
        return beams.grid
    grid = beams.grid
    fluence = beams.sums.view(2, grid.nx, grid.ny, grid.nz, 3) * beams.unit
    return replace(grid, values=soften(soften(fluence).view(2, grid.nx, 1, -1)).view(-1))

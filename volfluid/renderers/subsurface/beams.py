"""The lights' beams within a haze, before they scatter: their fluence and their flux, on a grid."""

from dataclasses import dataclass, replace

import torch

from volfluid.core.maths.inline import pcg_hash
from volfluid.core.runtime import Bits, Ints, Vec, func, ivec, qd, vec
from volfluid.renderers.media.dense_grid import DenseGrid, grid_over, no_grid
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.media.mixture import soften_grid
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.samplers.independent import to_unit
from volfluid.renderers.shapes.hit import Ray

_MAX_NODES = 1_500_000  # 36 MB of sums
_FIXED_POINT_ONE = 4096.0  # about what one photon of all the lights' power adds to a sum
_PITCHES_PER_CELL = 2.5  # so about six photons cross a cell, which trades noise against blur
# A photon's way is lengthened by this many cells at both ends, or the nodes at the surface would
# get only half. Before its start its transmittance exceeds 1, and is bounded.
_OVERHANG = 1.5
_MAX_TRANSMITTANCE = 2.0


@dataclass
class BeamSums:
    """What photons add to, in fixed point."""

    grid: DenseGrid
    sums: Ints  # (2, nx, ny, nz, 3): the RGB fluence, and the flux of green. One value if no haze
    unit: float  # the fluence that a sum of 1 stands for


def empty_beam_sums(prepared: PreparedFrame, pitch: float, irradiance: float) -> BeamSums:
    """Return sums that suit photons a `pitch` apart, from lights of this `irradiance` in all."""
    grid = no_grid(prepared.device)
    count = 1
    is_haze = prepared.turbidity is not None and not prepared.turbidity.is_dense
    if is_haze and prepared.liquid_bounds is not None:
        cell = _PITCHES_PER_CELL * pitch
        grid = grid_over(prepared.liquid_bounds, cell, _MAX_NODES, prepared.device)
        count = 2 * grid.nx * grid.ny * grid.nz * 3
    sums = torch.zeros(count, dtype=torch.int32, device=prepared.device)
    return BeamSums(grid, sums, unit=irradiance * (pitch * grid.scale) ** 2 / _FIXED_POINT_ONE)


@func
def deposit_beam(
    beams: BeamSums, extinction: Vec, ray: Ray, distance: float, power: Vec, key: Bits
) -> None:
    """Add a photon's power and direction to the nodes along its way, once for each cell's length.

    Each time it goes to one nearby node at random, which on average interpolates trilinearly.
    """
    counts = ivec(beams.grid.nx, beams.grid.ny, beams.grid.nz)
    first_flux = beams.sums.shape[0] // 2
    along = (to_unit(key) - _OVERHANG) / beams.grid.scale
    bits = key
    while along < distance + _OVERHANG / beams.grid.scale:
        bits = pcg_hash(bits)
        jitter = vec(int(bits & 255), int((bits >> 8) & 255), int((bits >> 16) & 255)) / 256.0
        point = ray.origin + along * ray.direction
        node = qd.floor((point - beams.grid.corner) * beams.grid.scale + jitter, qd.i32)
        if node.min() >= 0 and (node < counts).all():
            fluence = beams.grid.scale**2 / beams.unit * power
            fluence *= qd.min(transmittance(extinction, along), _MAX_TRANSMITTANCE)
            at = 3 * ((node.x * counts.y + node.y) * counts.z + node.z)
            for k in qd.static(range(3)):
                beams.sums[at + k] += int(fluence[k] + 0.5)
                beams.sums[first_flux + at + k] += int(fluence.y * ray.direction[k])
        along += 1.0 / beams.grid.scale


def beam_grid(beams: BeamSums) -> DenseGrid:
    """Return the sums as `Lighting.beams`, blurred a little."""
    grid = beams.grid
    if len(beams.sums) == 1:
        return grid
    values = beams.sums.view(2, grid.nx, grid.ny, grid.nz, 3) * beams.unit
    blurred = torch.stack([soften_grid(layer) for layer in values])
    return replace(grid, values=blurred.view(-1))

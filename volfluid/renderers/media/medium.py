"""The coefficients of a medium, and the table that holds them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from volfluid.core.maths.inline import load_vec
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import Floats, Vec, func, qd, struct

# The columns of the table.
_IOR = 0
_EXTINCTION = 1
_SCATTERING = 4
_ANISOTROPY = 7
_ROW = 8

_NOTHING = 0.0, 0.0, 0.0


@struct
class Medium:
    """A homogeneous medium, or a varying one at a point or averaged along a ray."""

    ior: float
    extinction: Vec  # absorption plus scattering, in RGB and per spacing
    scattering: Vec
    anisotropy: float  # the g of `henyey_greenstein`


def medium_row(
    ior: float, extinction: Vec = _NOTHING, scattering: Vec = _NOTHING, anisotropy: float = 0.0
) -> list[float]:
    """Return a row for `media_table`. With only an index of refraction, the medium is clear."""
    return [ior, *extinction, *scattering, anisotropy]


def media_table(rows: Sequence[list[float]], device: torch.device) -> Tensor:
    return upload([value for row in rows for value in row], device)


@func
def load_medium(table: Floats, index: int) -> Medium:
    row = index * _ROW
    return Medium(
        ior=table[row + _IOR],
        extinction=load_vec(table, row + _EXTINCTION),
        scattering=load_vec(table, row + _SCATTERING),
        anisotropy=table[row + _ANISOTROPY],
    )


@func
def load_ior(table: Floats, index: int) -> float:
    return float(table[index * _ROW + _IOR])


@func
def transmittance(extinction: Vec, distance: float) -> Vec:
    """Return the share of light that is left after `distance`, by the Beer-Lambert law."""
    return qd.exp(-extinction * distance)

"""Convert linear colours from a file's primaries to those of sRGB, which volfluid renders in."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError

# The CIE x and y of red, green, blue and white, in the order of OpenEXR's `chromaticities`.
REC_709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
_XYZ = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)  # by which an EXR says that it holds CIE XYZ
_D65 = REC_709[6:]
_ACES_WHITE = (0.32168, 0.33767)
# By their names in the Color Interop Forum's IDs, such as "lin_ap1_scene".
_GAMUTS = {
    "rec709": REC_709,
    "ap0": (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, *_ACES_WHITE),
    "ap1": (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, *_ACES_WHITE),
    "rec2020": (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, *_D65),
    "p3d65": (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, *_D65),
    "adobergb": (0.64, 0.33, 0.21, 0.71, 0.15, 0.06, *_D65),
    "ciexyzd65": _XYZ,
}
_ROUNDING = 5e-4  # programs write the same primaries with three to seven digits
# From XYZ to the cone responses of the Bradford chromatic adaptation (Lam, 1985).
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def interop_chromaticities(interop_id: str) -> Sequence[float] | None:
    """Return the chromaticities of the linear colour space that has this ID, if it is known."""
    found = re.fullmatch(r"lin_(\w+)_(?:scene|display)", interop_id)
    return _GAMUTS.get(found[1]) if found else None


def _rgb_to_xyz(chromaticities: Sequence[float]) -> NDArray[np.float64]:
    """Return the matrix that takes (1, 1, 1) to the white, at a luminance of 1."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    colors = np.stack([x, y, 1 - x - y])
    primaries = colors[:, :3]
    if not (np.isfinite(colors).all() and y[3] > 0 and abs(np.linalg.det(primaries)) > 1e-6):
        raise InputError("its chromaticities describe no colour space; export it again")
    white = colors[:, 3] / y[3]
    return np.asarray(primaries * np.linalg.solve(primaries, white))


def in_rec_709(color: NDArray[np.float32], chromaticities: Sequence[float]) -> NDArray[np.float32]:
    """Convert (..., 3) colours, so that their white stays white.

    A colour that is more saturated than sRGB can show gets a component below zero.
    """
    if np.allclose(chromaticities, REC_709, rtol=0, atol=_ROUNDING):
        return color
    to_xyz = _rgb_to_xyz(chromaticities)
    target = _rgb_to_xyz(REC_709)
    if not np.allclose(chromaticities, _XYZ, rtol=0, atol=_ROUNDING):  # XYZ has no white of its own
        gains = (_BRADFORD @ target.sum(1)) / (_BRADFORD @ to_xyz.sum(1))
        to_xyz = np.linalg.solve(_BRADFORD, np.diag(gains) @ _BRADFORD @ to_xyz)
    return color @ np.linalg.solve(target, to_xyz).T.astype(np.float32)

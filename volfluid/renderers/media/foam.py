"""Whitewater as a medium of soft, lit blobs, which reflected and refracted rays pass through.

What the camera sees directly is laid over the picture instead, by `film.whitewater`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.bvh import NODE, build_bvh, renumbered, traverse
from volfluid.core.maths.inline import FAR, load_vec
from volfluid.core.pytorch.transfer import placeholder_tensor
from volfluid.core.runtime import Floats, InOut, Vec, func, qd, struct, vec
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.media.streaks import (
    BLOB_REACH,
    FOAM_DIMMING,
    LEAST_REACH_IN_PIXELS,
    Streaks,
)
from volfluid.renderers.shapes.hit import LIQUID, Ray

# The columns of `Foam.rows`.
_CENTRE = 0
_REACH = 3  # the radius at which the blob ends
_PEAK = 4  # the optical depth through its centre
_RADIANCE = 5
_ROW = 8

_OPAQUE_DEPTH = 7.0  # an optical depth that passes under 0.1 %; no further blob is looked for
# A guess at how far a bubble's light has come through the liquid, over the ray's own way to it.
_LIGHT_PATH = 0.7


@dataclass
class Foam:
    """The blobs, with one BVH over the bubbles and then one over the spray and the foam."""

    nodes: Floats  # a single value if there are no blobs
    rows: Floats
    bubbles_end: int = 0  # of their nodes


@struct
class _BlobSums:
    """What a ray has collected from the blobs so far."""

    extinction: Vec  # of the medium around them
    radiance: Vec  # each blob's, weighted by its optical depth
    optical_depth: float


def no_foam(device: torch.device) -> Foam:
    return Foam(placeholder_tensor((1,), device), placeholder_tensor((1,), device))


def _blob_tree(rows: Tensor) -> Tensor:
    centres = rows[:, _CENTRE : _CENTRE + 3]
    reaches = rows[:, _REACH, None]
    return build_bvh(centres - reaches, centres + reaches)


def foam_of(streaks: Streaks, is_bubble: Tensor, radiances: Tensor, pixel: float) -> Foam:
    """Return a blob for each of N `streaks`, with its (N, 3) radiance in air.

    A blob is made wider than a `pixel`, and so much fainter. One ray then samples it well.
    """
    reaches = (BLOB_REACH * streaks.radii).clamp_min(LEAST_REACH_IN_PIXELS * pixel)
    # The profile's mean over the blob's disc is a third of its peak.
    peaks = (3 * streaks.opacities * (streaks.radii / reaches) ** 2).clamp_max(1)
    rows = torch.cat([streaks.points, reaches[:, None], peaks[:, None], radiances], 1)

    bubbles = rows[is_bubble]
    others = rows[~is_bubble]
    bubble_nodes = _blob_tree(bubbles)
    other_nodes = renumbered(_blob_tree(others), len(bubble_nodes) // NODE, len(bubbles))
    nodes = torch.cat([bubble_nodes, other_nodes])
    return Foam(nodes, torch.cat([bubbles, others]).view(-1), len(bubble_nodes))


@func
def _add_blob(
    rows: Floats,
    _: Floats,
    item: int,
    origin: Vec,
    direction: Vec,
    limit: float,
    sums: InOut[_BlobSums],
) -> float:
    """Add one blob to the `sums`. It is a test for `traverse`, and returns 0 to end the search."""
    row = item * _ROW
    offset = load_vec(rows, row + _CENTRE) - origin
    distance = offset.dot(direction)
    profile = 1.0 - (offset - distance * direction).norm_sqr() / rows[row + _REACH] ** 2
    if profile > 0.0 and 0.0 < distance < limit:
        optical_depth = rows[row + _PEAK] * profile**2
        attenuation = transmittance(sums.extinction, (1.0 + _LIGHT_PATH) * distance)
        sums.radiance += optical_depth * attenuation * load_vec(rows, row + _RADIANCE)
        sums.optical_depth += optical_depth
    return float(qd.select(sums.optical_depth > _OPAQUE_DEPTH, 0.0, FAR))


@func
def _sum_blobs(foam: Foam, extinction: Vec, ray: Ray, distance: float) -> _BlobSums:
    """A ray in the liquid meets the bubbles, and any other ray the spray and the foam."""
    sums = _BlobSums(extinction, vec(0.0), 0.0)
    if foam.nodes.shape[0] > 1:
        end = qd.select(ray.medium == LIQUID, foam.bubbles_end, foam.nodes.shape[0])
        traverse(
            foam.nodes,
            end,
            foam.rows,
            foam.rows,
            ray.origin,
            ray.direction,
            distance,
            sums,
            _add_blob,
            True,
        )
    return sums


@func
def cross_foam(foam: Foam, medium: Medium, ray: Ray, distance: float) -> tuple[Vec, float]:
    """Return the radiance that whitewater adds along a ray in a `medium`, and its transmittance."""
    sums = _sum_blobs(foam, medium.extinction, ray, distance)
    passing = qd.exp(-sums.optical_depth)
    scale = medium.ior**2 * (1.0 - passing) / qd.max(sums.optical_depth, 1e-6)
    return sums.radiance * scale, passing


@func
def foam_shadow_factor(foam: Foam, ray: Ray, distance: float) -> float:
    """Return the share of a light that passes along a shadow ray in air, scattered or not."""
    sums = _sum_blobs(foam, vec(0.0), ray, distance)
    return float(1.0 / (1.0 + FOAM_DIMMING * sums.optical_depth))

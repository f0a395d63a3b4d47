"""What happens at the ends of recorded legs, to the first order. Vectors are (3, N)."""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.autograd import nudge
from volfluid.renderers.gradients.field import field_at
from volfluid.renderers.gradients.recording import Legs
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import LIQUID_SURFACE, MISS


def dot(a: Tensor, b: Tensor) -> Tensor:
    (ax, ay, az), (bx, by, bz) = a.unbind(0), b.unbind(0)
    return (ax * bx).addcmul(ay, by).addcmul(az, bz)


def across(change: Tensor, direction: Tensor) -> Tensor:
    """Return the part of a `change` that is at right angles to a unit `direction`."""
    return change - direction * dot(change, direction)


class Surfaces(NamedTuple):
    """The surface at each leg's end. `rise` and `tilt` are zeros with the volume's graph."""

    plane: Tensor  # its true unit normal, or zero in the sky
    rise: Tensor  # (N,) how far it moves along that
    tilt: Tensor  # the change of its shading normal, where the hit stays in place
    turning: Tensor  # (3, 3, N) and where that moves along each axis


def surfaces_of(prepared: PreparedFrame, padded: Tensor, legs: Legs) -> Surfaces:
    plane = legs.normal * (legs.primitive != MISS)
    rise, tilt = torch.zeros_like(legs.distance), torch.zeros_like(plane)
    if not len(rows := (legs.primitive == LIQUID_SURFACE).nonzero()[:, 0]):
        return Surfaces(plane, rise, tilt, legs.turning())
    field = field_at(prepared, padded, legs.point.index_select(1, rows))
    normal, smooth = legs.normal.index_select(1, rows), field.smooth.detach()
    scale = -dot(smooth, smooth).clamp_min(1e-12).rsqrt()
    # Where the liquid lies flush against a tank's wall, its normal is that of the wall.
    scale = scale * ((normal.abs().amax(0) < 1) | (scale * dot(smooth, normal) > 1 - 1e-5))
    turning = torch.stack([across(row * scale, normal) for row in field.bend])
    steepness = dot(field.slope, field.slope).sqrt()
    inverse = (steepness > 1e-6) / steepness.clamp_min(1e-6)
    return Surfaces(
        plane.index_copy(1, rows, field.slope * -inverse),
        rise.index_copy(0, rows, nudge(field.height) * inverse),
        tilt.index_copy(1, rows, across(nudge(field.smooth) * scale, normal)),
        legs.turning().contiguous().index_copy_(2, rows, turning),
    )


def fresnel(
    cos_in: Tensor, eta: Tensor, is_refracted: Tensor, is_whole: Tensor
) -> tuple[Tensor, Tensor]:
    """Return how much of the facing normal a new direction has, and its share of the radiance.

    It is the twin of `fresnel_dielectric`. The rest of that direction is the old one, times `eta`
    if it is refracted. A branch that `is_whole` has the light of both.
    """
    cos_out = (1 - eta * eta * (1 - cos_in * cos_in)).clamp_min(1e-8).sqrt()
    s = (eta * cos_in - cos_out) / (eta * cos_in + cos_out)
    p = (cos_in - eta * cos_out) / (cos_in + eta * cos_out)
    reflectance = 0.5 * (s * s + p * p)
    share = torch.where(is_refracted, 1 - reflectance, reflectance).masked_fill(is_whole, 1.0)
    along = torch.where(is_refracted, eta * cos_in - cos_out, 2 * cos_in)
    return along, torch.where(is_refracted, share * eta * eta, share)


class Bounces(NamedTuple):
    """How each leg starts from the one before. With c the cosine at which that one arrives,

    its direction is `scale` x that one's + `along` x `facing`, and it has a `share` of the light.
    """

    arriving: Tensor
    facing: Tensor
    side: Tensor  # (N,) 1 where that is the outward normal, and else -1
    scale: Tensor
    along: Tensor
    share: Tensor
    along_by_c: Tensor
    growth_by_c: Tensor  # of the share's logarithm
    turn_by_ior: Tensor  # by the logarithm of the liquid's index
    growth_by_ior: Tensor


def bounces_of(legs: Legs) -> Bounces:
    arriving, normal = (one.index_select(1, legs.parent) for one in (legs.direction, legs.normal))
    cosine, eta, sense = dot(arriving, normal), legs.eta[legs.parent], legs.sense[legs.parent]
    side, ratio = -cosine.sign(), eta.abs().clamp_min(1e-3)
    with torch.enable_grad():
        given = cosine.abs().requires_grad_(), torch.zeros_like(eta).requires_grad_()
        is_whole = legs.is_merged | (eta < 0)
        along, share = fresnel(given[0], ratio * (1 + given[1]), legs.is_refracted, is_whole)
        by_along, by_growth = (
            torch.autograd.grad(one.sum(), given, retain_graph=True)
            for one in (along, share.clamp_min(1e-6).log())
        )
    facing, scale = normal * side, ratio.where(legs.is_refracted, 1.0)
    turn = (facing * by_along[1] + arriving * (ratio * legs.is_refracted)) * sense
    known = arriving, facing, side, scale, along.detach(), share.detach()
    return Bounces(*known, by_along[0], by_growth[0], turn, by_growth[1] * sense)

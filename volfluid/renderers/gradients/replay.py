"""Replay recorded legs in torch, so that autograd can follow them. Vectors are (3, N).

Every value stays the recorded one, and only its change is carried along: a tensor of zeros that has
a graph. By the implicit function theorem a hit moves along its ray by -(δf + ∇f·δp) / ∇f·d.

Curved surfaces magnify such a change at each bounce, without bound. Once the rays of one pixel fan
out in all directions, one of them says nothing about their mean. So the step to the next pixel is
carried along in the same way first (Igehy, 1999), and a change fades where that has grown large.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, fixed_sum
from volfluid.renderers.context import RenderContext
from volfluid.renderers.gradients.recording import Legs
from volfluid.renderers.gradients.surfaces import (
    Bounces,
    Surfaces,
    across,
    bounces_of,
    dot,
    surfaces_of,
)
from volfluid.renderers.lights.sky import Sky
from volfluid.renderers.media.medium import LIQUID
from volfluid.renderers.shapes.hit import MISS

_GRAZING = 0.01  # the cosine below which a hit stops running away along its ray
_FANNED = 1.0  # radians between neighbouring rays, at which a change has faded by half


class Changes(NamedTuple):
    """What a picture depends on. All but the bricks are zeros with a graph, or without one."""

    padded: Tensor  # the narrow band's bricks
    ior: Tensor  # relative
    extinction: Tensor  # (3,) per spacing
    sky: Tensor  # (3,), or (H, W, 3)
    eye: Tensor  # (3,) local
    swing: Tensor  # (3, 3) the matrix from a camera ray's direction to its change


def sky_in(texels: Tensor, sky: Sky, direction: Tensor) -> Tensor:
    """Return the radiance of (3,) or (H, W, 3) `texels`. It is the twin of `sky_radiance`."""
    if texels.ndim == 1:
        return texels[:, None].expand(direction.shape)
    (x, y, z), (height, width) = direction, texels.shape[:2]
    column = (x.atan2(-z) / (2 * math.pi) + sky.turn - 0.5 / width) % 1 * width
    row = x.hypot(z).atan2(y) / math.pi * (height - 1)
    left, top = column.floor(), row.floor().clamp_max(height - 2)

    def line(at: Tensor) -> Tensor:
        indices = ((at * width + (left + step) % width).long() for step in (0, 1))
        before, after = (texels.reshape(-1, 3).index_select(0, index).T for index in indices)
        return before.lerp(after, column - left)

    return line(top).lerp(line(top + 1), row - top)


def camera_rays(changes: Changes, direction: Tensor) -> tuple[Tensor, Tensor]:
    """Return the changes of the origins and of the directions of rays from the camera."""
    turned = (changes.swing[..., None] * direction).sum(1)
    return changes.eye[:, None].expand(direction.shape), across(turned, direction)


class _Carried(NamedTuple):
    """The changes of each leg."""

    shift: Tensor  # of its end
    turn: Tensor  # of its direction
    growth: Tensor  # of the logarithm of its share of the light before
    farther: Tensor  # of its distance


def _carried(
    legs: Legs,
    surfaces: Surfaces,
    bounces: Bounces,
    start: tuple[Tensor, Tensor],
    ior: Tensor,
    faded: Callable[[slice, Tensor, Tensor], Tensor],
) -> _Carried:
    """Carry changes on from the camera. They are `faded` by each leg's turn and growth."""
    sizes, cosine = (
        [one.stop - one.start for one in legs.depths],
        dot(surfaces.plane, legs.direction),
    )
    per_rise, (shift, turn) = cosine / (cosine * cosine + _GRAZING**2), start
    sources = surfaces.rise, surfaces.tilt, ior * bounces.turn_by_ior, ior * bounces.growth_by_ior
    growth, found, last = torch.zeros_like(turn[0]), [], (0, turn)
    for rows, rise, tilt, bent, grown in zip(
        legs.depths, *(one.split(sizes, -1) for one in sources), strict=True
    ):
        if rows.start:
            own = Bounces._make(one[..., rows] for one in bounces)
            shift, turn, tilted = last[1].index_select(1, legs.parent[rows] - last[0]).split(3)
            tilted = tilted * own.side
            opening = dot(turn, own.facing) + dot(own.arriving, tilted)  # less the change of c
            turn = bent.addcmul(own.scale, turn).addcmul(own.along, tilted)
            turn = turn.addcmul(own.facing, own.along_by_c * opening, value=-1)
            growth = grown.addcmul(own.growth_by_c, opening, value=-1)
            kept = faded(rows, turn, growth)
            shift, turn, growth = shift * kept, turn * kept, growth * kept
        shift = shift.addcmul(turn, legs.distance[rows])
        farther = (rise - dot(surfaces.plane[:, rows], shift)) * per_rise[rows]
        shift, tilted = shift.addcmul(legs.direction[:, rows], farther), tilt
        for along, part in zip(surfaces.turning[..., rows], shift.unbind(0), strict=True):
            tilted = tilted.addcmul(along, part)
        found.append((shift, turn, growth, farther))
        last = rows.start, torch.cat([shift, turn, tilted])
    return _Carried._make(torch.cat(parts, -1) for parts in zip(*found, strict=True))


@torch.no_grad()
def _differentials(
    context: RenderContext, legs: Legs, surfaces: Surfaces, bounces: Bounces, spread: float
) -> tuple[Tensor, Tensor]:
    """Return each leg's fan and footprint, between rays that start `spread` radians apart."""
    fanned, footprint = torch.zeros_like(legs.distance), torch.zeros_like(legs.distance)

    def bounded(rows: slice, turn: Tensor, growth: Tensor) -> Tensor:
        square = dot(turn, turn) + (growth * bounces.share[rows]) ** 2
        fanned[rows] += square
        return (square / (4 * _FANNED**2)).clamp_min(1).rsqrt()

    first = legs.direction[:, legs.depths[0]]
    for axis in context.prepared.tensor([context.view.right, context.view.up]):
        start = torch.zeros_like(first), across(spread * axis[:, None].expand_as(first), first)
        shift, turn, *_ = _carried(legs, surfaces, bounces, start, fanned.new_zeros(()), bounded)
        aside = across(turn.where(legs.primitive == MISS, shift), legs.direction)
        footprint += 0.5 * dot(aside, aside)
    return fanned.sqrt_(), footprint.sqrt_().clamp_min_(0.1 * spread)


def _with_followers(legs: Legs, values: Tensor) -> Tensor:
    """Return the sum of (3, N) `values` over each leg and all that follow from it."""
    total = values.T.clone(memory_format=torch.contiguous_format)
    for rows, before in zip(legs.depths[:0:-1], legs.depths[-2::-1], strict=True):
        total[before] = add_rows(total[before], legs.parent[rows] - before.start, total[rows])
    return total.T


def replayed(
    context: RenderContext, changes: Changes, legs: Legs, spread: float, by_color: Tensor
) -> Tensor:
    """Return the change of a loss whose gradient by the rays' colours is `by_color`."""
    prepared, is_sky, is_wet = context.prepared, legs.primitive == MISS, legs.medium == LIQUID
    surfaces, bounces = surfaces_of(prepared, changes.padded, legs), bounces_of(legs)
    fanned, footprint = _differentials(context, legs, surfaces, bounces, spread)
    kept = 1 / (1 + (fanned / _FANNED) ** 4)
    start = camera_rays(changes, legs.direction[:, legs.depths[0]])
    change = _carried(legs, surfaces, bounces, start, changes.ior, lambda rows, *_: kept[rows])

    # Beer and Lambert's law, and that radiance in the liquid is ior² times that in the sky.
    absorption = prepared.tensor(prepared.material.absorption)[:, None] * prepared.spacing
    fading = changes.extinction[:, None] * legs.length - 2 * changes.ior * is_sky
    fading = fading.addcmul(absorption, change.farther * (legs.length == legs.distance))
    by = by_color.index_select(0, legs.ray).T
    total = _with_followers(legs, by * legs.added) * (change.growth - fading * is_wet)
    total = total.addcmul(legs.slopes(footprint, by_color), change.turn.where(is_sky, change.shift))
    if not changes.sky.requires_grad:
        return fixed_sum(total)
    seen = sky_in(changes.sky, context.sky.sharp, legs.direction[:, is_sky])
    return fixed_sum(total) + fixed_sum(seen * (by * legs.weight)[:, is_sky])

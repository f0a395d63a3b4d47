"""Motion blur and depth of field, from one sharp picture.

For each of some instants and points of the lens, every pixel is moved to where it would then be,
and the nearest one wins. The mean of those pictures is the result. What is seen in a mirror or
through the liquid moves with the surface that shows it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.tensors import GOLDEN_STEP, R2_STEPS
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)
from volfluid.renderers.cameras.view import View, blur_radius, project
from volfluid.renderers.context import RenderContext
from volfluid.renderers.film.points import Points, seen_points
from volfluid.renderers.image import Image
from volfluid.renderers.shapes.hit import FLOOR, LIQUID_SURFACE, MISS
from volfluid.renderers.textures.images import beside, bilinear

_FEWEST, _MOST = 12, 64  # samples
_EMPTY = 0x7FFFFFFF  # above the bits of any depth
_SMOOTH, _RIPPLED = 0.08, 0.6  # changes of the normal along a streak
_BEHIND = 1.02  # times a depth: what is farther belongs to something else


@dataclass
class _Moves:
    """How each pixel moves, and one sample's picture."""

    width: int
    height: int
    flow: Vectors  # its streak along x and y, and its `blur_radius`
    depth: Floats
    nearest: Ints  # the bits of the least depth that has landed on it
    source: Ints  # and where that came from


@kernel
def _flow(view: View, points: Points, motion: Vectors, out: _Moves) -> None:
    """Project each pixel's `motion`. One beside a solid holds some of it, and moves with it."""
    schedule(Cost.LIGHT)
    for pixel in range(motion.shape[0]):
        shown, x, y = pixel, pixel % view.width, pixel // view.width
        for axis in qd.static(range(2)):
            others = qd.Vector(beside(pixel, x, y, view.width, view.height, axis))
            for k in qd.static(range(2)):
                is_fringe = MISS <= points.primitive[pixel] <= FLOOR < points.primitive[others[k]]
                shown = qd.select(is_fringe, others[k], shown)
        point, half = points.position[shown], 0.5 * motion[shown]
        depth = qd.max(project(view, point).z, 1e-3)
        streak = (project(view, point + half) - project(view, point - half)).xy
        streak *= qd.min(1.0, view.width / streak.norm(1e-12))
        radius = qd.math.clamp(blur_radius(view, depth), -view.height, view.height)
        out.flow[pixel], out.depth[pixel] = vec(streak.x, streak.y, radius), depth


@func
def _shift(moves: _Moves, pixel: int, sample: Vec) -> Any:
    """Return how far a pixel moves, for a `sample` of the lens's x and y and of the time."""
    return moves.flow[pixel].xy * sample.z + moves.flow[pixel].z * sample.xy


@func
def _pixel_at(moves: _Moves, at: Any) -> int:
    near = qd.math.clamp(qd.floor(at + 0.5, qd.i32), 0, qd.Vector([moves.width, moves.height]) - 1)
    return int(near.y * moves.width + near.x)


@kernel
def _hold_smooth(moves: _Moves, normal: Vectors) -> None:
    """Shorten the streaks where the liquid's `normal` stays the same along them.

    A smooth stream slides over what shows through it, and leaves that sharp.
    """
    schedule(Cost.LIGHT)
    for pixel in range(normal.shape[0]):
        if normal[pixel].norm_sqr() > 0.0:
            here, turn = qd.Vector([pixel % moves.width, pixel // moves.width]) * 1.0, 0.0
            for share in qd.static((-1.0, -0.5, -0.25, 0.25, 0.5, 1.0)):
                other = _pixel_at(moves, here + share * moves.flow[pixel].xy)
                turn = qd.max(turn, (normal[other] - normal[pixel]).norm())
            kept = qd.math.smoothstep(_SMOOTH, _RIPPLED, turn)
            moves.flow[pixel] = moves.flow[pixel] * vec(kept, kept, 1.0)


@func
def _land(moves: _Moves, x: int, y: int, sample: Vec, is_second: Static) -> None:
    pixel = y * moves.width + x
    at = qd.floor(qd.Vector([x, y]) + _shift(moves, pixel, sample) + 0.5, qd.i32)
    if at.min() >= 0 and at.x < moves.width and at.y < moves.height:
        there, depth = at.y * moves.width + at.x, qd.bit_cast(moves.depth[pixel], qd.i32)
        if qd.static(is_second):
            if moves.nearest[there] == depth:
                qd.atomic_max(moves.source[there], pixel)
        else:
            qd.atomic_min(moves.nearest[there], depth)


@func
def _uncovered(moves: _Moves, here: Any, depth: float) -> int:
    """Return the nearest pixel that lies behind a `depth`, for a place that has been uncovered."""
    found, turn, reach = -1, 0, 1.0
    while found < 0 and reach < moves.height / 4:
        angle = 2 * math.pi * GOLDEN_STEP * turn
        other = _pixel_at(moves, here + reach * qd.Vector([qd.cos(angle), qd.sin(angle)]))
        found = qd.select(moves.depth[other] > _BEHIND * depth, other, -1)
        turn, reach = turn + 1, reach * 1.15
    return found


@kernel
def _find_behind(moves: _Moves, out: Ints) -> None:
    """Find a pixel to stand for what each one hides, or -1. A pixel at rest uncovers nothing."""
    schedule(Cost.MEDIUM)
    for pixel in range(out.shape[0]):
        here = qd.Vector([pixel % moves.width, pixel // moves.width]) * 1.0
        out[pixel] = -1
        if moves.flow[pixel].norm_sqr() > 0.25:
            out[pixel] = _uncovered(moves, here, moves.depth[pixel])


@kernel
def _add_sample(moves: _Moves, sample: Vec, behind: Ints, planes: Floats, total: Vectors) -> None:
    """Add one sample's picture of the two RGB `planes` to their `total`."""
    schedule(Cost.TINY)
    for pixel in range(moves.depth.shape[0]):
        moves.nearest[pixel], moves.source[pixel] = _EMPTY, -1
    schedule(Cost.ROW)
    for task in range(tasks(moves.height, moves.width)):
        y, first, end = span(task, moves.width)
        for x in range(first, end):
            _land(moves, x, y, sample, False)
    schedule(Cost.ROW)
    for task in range(tasks(moves.height, moves.width)):
        y, first, end = span(task, moves.width)
        for x in range(first, end):
            _land(moves, x, y, sample, True)
    schedule(Cost.ROW)
    for task in range(tasks(moves.height, moves.width)):
        y, first, end = span(task, moves.width)
        for x in range(first, end):
            pixel, here = y * moves.width + x, qd.Vector([x, y]) * 1.0
            source, own = moves.source[pixel], _shift(moves, pixel, sample)
            # Where a surface is stretched, no pixel of it may land. Its own move then tells.
            guess = _pixel_at(moves, here - own)
            is_same = (_shift(moves, guess, sample) - own).norm_sqr() < 1.0
            is_same |= qd.abs(moves.depth[guess] / moves.depth[pixel] - 1.0) < _BEHIND - 1.0
            at = here - own
            if source >= 0 and not (is_same and _BEHIND * moves.depth[guess] < moves.depth[source]):
                at = here - _shift(moves, source, sample)
            elif not is_same and (behind[pixel] < 0 or moves.depth[guess] < moves.depth[pixel]):
                at = here  # what belongs here was hidden, and is taken to be like this
            elif not is_same:
                hidden = behind[pixel]
                at = here - _shift(moves, hidden, sample)
                if moves.depth[_pixel_at(moves, at)] < _BEHIND * moves.depth[pixel]:
                    at = qd.Vector([hidden % moves.width, hidden // moves.width]) * 1.0
            if (at - here).norm_sqr() > 4.0:  # it must not take in a neighbour that stays put
                at = qd.floor(at + 0.5)
            for plane in qd.static(range(2)):
                start = plane * moves.depth.shape[0]
                seen = bilinear(planes, start, moves.width, moves.height, at.x, at.y)
                total[start + pixel] = total[start + pixel] + seen


def _moves(context: RenderContext, image: Image) -> _Moves:
    view, shutter = context.view, context.shutter
    points = seen_points(context, image, shutter.seconds if shutter else 0.0)
    count = len(points.motion)
    depth, buffers = points.motion.new_empty(count), points.primitive.new_empty((2, count))
    moves = _Moves(view.width, view.height, torch.empty_like(points.motion), depth, *buffers)
    _flow(view, points, points.motion, moves)
    if shutter:
        _hold_smooth(
            moves, image.normal.reshape(-1, 3) * (points.primitive == LIQUID_SURFACE)[:, None]
        )
        by_camera = shutter.apparent_motions(
            points.position, torch.zeros_like(points.motion)
        ).contiguous()
        own = moves.flow[:, :2].clone()
        _flow(view, points, by_camera, moves)
        moves.flow[:, :2] += own
    return moves


@kernel
def _spread(moves: _Moves, gaps: Floats, step: int, planes: Vectors, out: Vectors) -> None:
    """Blur over a `step` of pixels, among those that move alike and whose `gaps` are that wide.

    Two pixels give each other equal shares, so no light is gained or lost.
    """
    schedule(Cost.LIGHT)
    for pixel in range(gaps.shape[0]):
        here, count = qd.Vector([pixel % moves.width, pixel // moves.width]), gaps.shape[0]
        color, cover = planes[pixel], planes[count + pixel]
        for around in range(9 * int(gaps[pixel] > step)):
            other = _pixel_at(moves, here + step * qd.Vector([around % 3 - 1, around // 3 - 1]))
            gap = qd.min(gaps[pixel], gaps[other])
            share = qd.math.clamp(gap / step - 1.0, 0.0, 1.0) * qd.select(around & 1, 1 / 8, 1 / 16)
            share *= float((moves.flow[other] - moves.flow[pixel]).norm() < 2.0 * gap)
            color += share * (planes[other] - planes[pixel])
            cover += share * (planes[count + other] - planes[count + pixel])
        out[pixel], out[count + pixel] = color, cover


def _softened(moves: _Moves, planes: Tensor, gaps: Tensor) -> Tensor:
    """Blur each pixel over the `gaps` between its samples, or a highlight would show as dots."""
    for step in (1 << power for power in range(int(gaps.max()).bit_length())):
        given, planes = planes, torch.empty_like(planes)
        _spread(moves, gaps, step, given.view(-1, 3), planes.view(-1, 3))
    return planes


def _samples(count: int, pixel_aspect: float) -> list[Vec]:
    """Return evenly spread points on the lens, each with a time in the shutter."""
    times, samples = sorted(range(count), key=lambda index: index * R2_STEPS[0] % 1), []
    for index, time in enumerate(times):
        radius, angle = math.sqrt((index + 0.5) / count), 2 * math.pi * GOLDEN_STEP * index
        across = radius * math.cos(angle) / pixel_aspect
        samples.append((across, radius * math.sin(angle), (time + 0.5) / count - 0.5))
    return samples


def exposure_for(context: RenderContext, geometry: Image) -> Callable[[Image], Image]:
    """Return a function that averages an image's colour, mask and alpha over the shutter and the
    lens. It takes any image with the depths and normals of `geometry`."""
    if min(context.view.width, context.view.height) < 2:
        return lambda image: image
    moves = _moves(context, geometry)
    streaks, radii = moves.flow[:, :2].norm(dim=1), moves.flow[:, 2].abs()
    longest, widest = torch.stack([streaks.max(), radii.max()]).tolist()
    if max(longest, widest) < 0.1:
        return lambda image: image
    count = round(min(max(longest, math.pi * widest**2, _FEWEST), _MOST))
    gaps = torch.maximum(streaks / count, radii * math.sqrt(math.pi / count))
    behind = torch.empty_like(moves.source)
    _find_behind(moves, behind)

    def expose(image: Image) -> Image:
        alpha = image.mask if image.alpha is None else image.alpha
        planes = torch.stack([image.color, torch.stack([image.mask, alpha, alpha], 2)])
        planes = _softened(moves, planes, gaps)
        total = torch.zeros_like(planes)
        for sample in _samples(count, context.view.pixel_aspect):
            _add_sample(moves, sample, behind, planes.view(-1), total.view(-1, 3))
        color, (mask, alpha, _) = total[0] / count, (total[1] / count).clamp(0, 1).unbind(2)
        kept = None if image.alpha is None else alpha.contiguous()
        return replace(image, color=color, mask=mask.contiguous(), alpha=kept)

    return expose

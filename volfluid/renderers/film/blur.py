"""Motion blur and depth of field, by warping one sharp picture.

A sample is a point on the lens and a time in the shutter. For each sample, every pixel is moved to
where it would then be, and the nearest one wins. The mean of those pictures is the result. What is
seen in a mirror or through the liquid moves with the surface that shows it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.maths.tensors import GOLDEN_STEP, R2_STEPS
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Static,
    Vec,
    Vec2,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
    vec2,
)
from volfluid.renderers.cameras.view import View, blur_radius, project
from volfluid.renderers.context import RenderContext
from volfluid.renderers.film.visible_points import VisiblePoints, moving_points
from volfluid.renderers.image import Image
from volfluid.renderers.shapes.hit import FLOOR, LIQUID_SURFACE, MISS
from volfluid.renderers.textures.images import beside, bilinear

# Each sample costs three passes over the picture. With too few, the gaps are blurred instead.
_FEWEST_SAMPLES = 12
_MOST_SAMPLES = 64
_INVISIBLE_BLUR = 0.1  # pixels
_NO_DEPTH = 0x7FFFFFFF  # above the bits of any depth
_NO_PIXEL = -1
# The rest are chosen by eye.
_SMOOTH_TURN = 0.08  # liquid whose normal changes less than this along a streak stays sharp
_RIPPLED_TURN = 0.6  # and from this change on it is blurred in full
_DEPTH_RATIO = 1.02  # what is farther than this times a depth belongs to another surface
_SPIRAL_GROWTH = 1.15  # of the search's radius, from one step to the next


@dataclass
class _Warp:
    """How each pixel moves, and the depth buffer of the sample at hand."""

    width: int
    height: int
    flow: Vectors  # its streak along x and y, and its `blur_radius`, all in pixels
    depth: Floats  # in the sharp picture
    nearest: Ints  # the bits of the least depth that has landed on it
    source: Ints  # the pixel that this depth came from, or _NO_PIXEL


def blur_for(context: RenderContext, geometry: Image) -> Callable[[Image], Image]:
    """Return a function that averages an image over the shutter and the lens.

    It blurs the colour, the mask and the alpha of any image with the depths of `geometry`.
    """
    if min(context.size) < 2:
        return unblurred
    warp = _make_warp(context, geometry)
    streaks = warp.flow[:, :2].norm(dim=1)
    radii = warp.flow[:, 2].abs()
    longest, widest = torch.stack([streaks.max(), radii.max()]).tolist()
    if max(longest, widest) < _INVISIBLE_BLUR:
        return unblurred

    # One sample for each pixel of the longest streak or of the widest disc, within bounds.
    count = round(min(max(longest, math.pi * widest**2, _FEWEST_SAMPLES), _MOST_SAMPLES))
    gaps = torch.maximum(streaks / count, radii * math.sqrt(math.pi / count))
    hidden = torch.empty_like(warp.source)
    _find_hidden(warp, hidden)

    def blur(image: Image) -> Image:
        """Return the mean of the image's warps."""
        alpha = image.mask if image.alpha is None else image.alpha
        coverages = torch.stack([image.mask, alpha, alpha], 2)  # so that they blur as a colour does
        planes = _close_gaps(warp, torch.stack([image.color, coverages]), gaps)

        total = torch.zeros_like(planes)
        for sample in _samples(count, context.view.pixel_aspect):
            _add_sample(warp, sample, hidden, planes.view(-1), total.view(-1, 3))

        coverages = (total[1] / count).clamp(0, 1)
        return replace(
            image,
            color=total[0] / count,
            mask=coverages[..., 0].contiguous(),
            alpha=None if image.alpha is None else coverages[..., 1].contiguous(),
        )

    return blur


def unblurred(image: Image) -> Image:
    return image


def _samples(count: int, pixel_aspect: float) -> list[Vec]:
    """Return points of Vogel's spiral on the unit lens, each with a time from -½ to ½."""
    shuffled_times = sorted(range(count), key=lambda index: index * R2_STEPS[0] % 1)
    samples = []
    for index, time in enumerate(shuffled_times):
        radius = math.sqrt((index + 0.5) / count)
        angle = 2 * math.pi * GOLDEN_STEP * index
        x = radius * math.cos(angle) / pixel_aspect
        y = radius * math.sin(angle)
        samples.append((x, y, (time + 0.5) / count - 0.5))
    return samples


# How each pixel moves


def _make_warp(context: RenderContext, image: Image) -> _Warp:
    """Find each pixel's streak, by its own motion and the camera's, and its circle of confusion."""
    view = context.view
    shutter = context.shutter
    points = moving_points(context, image, shutter.seconds if shutter else 0.0)
    warp = _Warp(
        view.width,
        view.height,
        flow=torch.empty_like(points.motion),
        depth=points.motion.new_empty(len(points.motion)),
        nearest=torch.empty_like(points.primitive),
        source=torch.empty_like(points.primitive),
    )
    _project_motion(view, points, points.motion, warp)
    if shutter is None:
        return warp

    is_liquid = points.primitive == LIQUID_SURFACE
    _shorten_smooth_streaks(warp, torch.where(is_liquid[:, None], image.normal.reshape(-1, 3), 0.0))
    own_streaks = warp.flow[:, :2].clone()

    by_camera = shutter.apparent_motions(points.position, torch.zeros_like(points.motion))
    _project_motion(view, points, by_camera.contiguous(), warp)
    warp.flow[:, :2] += own_streaks
    return warp


@kernel
def _project_motion(view: View, points: VisiblePoints, motion: Vectors, out: _Warp) -> None:
    """Write each pixel's `flow` and `depth`, for this `motion` of the points.

    A pixel of the sky or the floor beside a solid shows some of that solid, and moves with it.
    """
    schedule(Cost.LIGHT)
    for pixel in range(motion.shape[0]):
        x = pixel % view.width
        y = pixel // view.width
        shown = pixel
        if MISS <= points.primitive[pixel] <= FLOOR:
            for axis in qd.static(range(2)):
                neighbours = qd.Vector(beside(pixel, x, y, view.width, view.height, axis))
                for side in qd.static(range(2)):
                    if points.primitive[neighbours[side]] > FLOOR:
                        shown = neighbours[side]

        point = points.position[shown]
        half_motion = 0.5 * motion[shown]
        streak = (project(view, point + half_motion) - project(view, point - half_motion)).xy
        streak *= qd.min(1.0, view.width / streak.norm(1e-12))

        depth = qd.max(project(view, point).z, 1e-3)
        radius = qd.math.clamp(blur_radius(view, depth), -view.height, view.height)
        out.flow[pixel] = vec(streak.x, streak.y, radius)
        out.depth[pixel] = depth


@kernel
def _shorten_smooth_streaks(warp: _Warp, normal: Vectors) -> None:
    """Shorten the streaks along which the liquid's `normal` stays the same. It is 0 elsewhere.

    A smooth stream slides over what shows through it, and leaves that sharp.
    """
    schedule(Cost.LIGHT)
    for pixel in range(normal.shape[0]):
        if normal[pixel].norm_sqr() > 0.0:
            here = _position_of(warp, pixel)
            turn = 0.0
            for share in qd.static((-1.0, -0.5, -0.25, 0.25, 0.5, 1.0)):
                other = _pixel_at(warp, here + share * warp.flow[pixel].xy)
                turn = qd.max(turn, (normal[other] - normal[pixel]).norm())

            kept = qd.math.smoothstep(_SMOOTH_TURN, _RIPPLED_TURN, turn)
            warp.flow[pixel] = warp.flow[pixel] * vec(kept, kept, 1.0)


@func
def _position_of(warp: _Warp, pixel: int) -> Vec2:
    return vec2(pixel % warp.width, pixel // warp.width)


@func
def _pixel_at(warp: _Warp, position: Vec2) -> int:
    """Return the picture's nearest pixel."""
    last = qd.Vector([warp.width, warp.height]) - 1
    nearest = qd.math.clamp(qd.floor(position + 0.5, qd.i32), 0, last)
    return int(nearest.y * warp.width + nearest.x)


@func
def _displacement(warp: _Warp, pixel: int, sample: Vec) -> Vec2:
    """Return how far a pixel moves, for a `sample` of the lens's x and y and of the time."""
    return warp.flow[pixel].xy * sample.z + warp.flow[pixel].z * sample.xy


# What a moving pixel uncovers


@kernel
def _find_hidden(warp: _Warp, out: Ints) -> None:
    """Find a pixel to stand for what each one hides, or _NO_PIXEL. One at rest uncovers nothing."""
    schedule(Cost.MEDIUM)
    for pixel in range(out.shape[0]):
        out[pixel] = _NO_PIXEL
        if warp.flow[pixel].norm_sqr() > 0.5**2:
            out[pixel] = _nearest_behind(warp, _position_of(warp, pixel), warp.depth[pixel])


@func
def _nearest_behind(warp: _Warp, centre: Vec2, depth: float) -> int:
    """Search along a spiral for a pixel that lies behind a `depth`."""
    found = _NO_PIXEL
    step = 0
    radius = 1.0
    while found == _NO_PIXEL and radius < warp.height / 4:
        angle = 2 * math.pi * GOLDEN_STEP * step
        other = _pixel_at(warp, centre + radius * vec2(qd.cos(angle), qd.sin(angle)))
        if warp.depth[other] > _DEPTH_RATIO * depth:
            found = other
        step += 1
        radius *= _SPIRAL_GROWTH
    return found


# One sample's picture


@kernel
def _add_sample(warp: _Warp, sample: Vec, hidden: Ints, planes: Floats, total: Vectors) -> None:
    """Warp the two RGB `planes` for one sample, and add them to their `total`."""
    schedule(Cost.TINY)
    for pixel in range(warp.depth.shape[0]):
        warp.nearest[pixel] = _NO_DEPTH
        warp.source[pixel] = _NO_PIXEL

    schedule(Cost.ROW)
    for task in range(tasks(warp.height, warp.width)):
        y, first, end = span(task, warp.width)
        for x in range(first, end):
            _scatter(warp, x, y, sample, False)

    schedule(Cost.ROW)
    for task in range(tasks(warp.height, warp.width)):
        y, first, end = span(task, warp.width)
        for x in range(first, end):
            _scatter(warp, x, y, sample, True)

    schedule(Cost.ROW)
    for task in range(tasks(warp.height, warp.width)):
        y, first, end = span(task, warp.width)
        for x in range(first, end):
            at = _source_position(warp, hidden, x, y, sample)
            for plane in qd.static(range(2)):
                start = plane * warp.depth.shape[0]
                value = bilinear(planes, start, warp.width, warp.height, at.x, at.y)
                index = start + y * warp.width + x
                total[index] = total[index] + value  # which is not atomic, unlike +=


@func
def _scatter(warp: _Warp, x: int, y: int, sample: Vec, is_second_pass: Static) -> None:
    """Move a pixel. The first pass finds the least depth where it lands, and the second whose."""
    pixel = y * warp.width + x
    landing = qd.floor(vec2(x, y) + _displacement(warp, pixel, sample) + 0.5, qd.i32)
    if landing.min() >= 0 and landing.x < warp.width and landing.y < warp.height:
        target = landing.y * warp.width + landing.x
        depth_bits = qd.bit_cast(warp.depth[pixel], qd.i32)  # ordered as the floats are
        if qd.static(is_second_pass):
            if warp.nearest[target] == depth_bits:
                qd.atomic_max(warp.source[target], pixel)
        else:
            qd.atomic_min(warp.nearest[target], depth_bits)


@func
def _source_position(warp: _Warp, hidden: Ints, x: int, y: int, sample: Vec) -> Vec2:
    """Return the place in the sharp picture that a pixel shows in one sample."""
    pixel = y * warp.width + x
    here = vec2(x, y)
    depth = warp.depth[pixel]

    # Where a surface is stretched, none of its pixels may land here. So also step back along this
    # pixel's own move, which is right if that leads to the same surface.
    own_move = _displacement(warp, pixel, sample)
    position = here - own_move
    guess = _pixel_at(warp, position)
    moves_alike = (_displacement(warp, guess, sample) - own_move).norm_sqr() < 1.0
    is_as_deep = qd.abs(warp.depth[guess] / depth - 1.0) < _DEPTH_RATIO - 1.0
    is_same_surface = moves_alike or is_as_deep

    landed = warp.source[pixel]
    takes_landed = landed != _NO_PIXEL
    if takes_landed and is_same_surface:
        takes_landed = _DEPTH_RATIO * warp.depth[guess] >= warp.depth[landed]

    if takes_landed:
        position = here - _displacement(warp, landed, sample)
    elif not is_same_surface:  # the sharp picture does not show what belongs here
        stand_in = hidden[pixel]
        if stand_in == _NO_PIXEL or warp.depth[guess] < depth:
            position = here
        else:
            position = here - _displacement(warp, stand_in, sample)
            if warp.depth[_pixel_at(warp, position)] < _DEPTH_RATIO * depth:
                position = _position_of(warp, stand_in)

    # After a long move, interpolation could take in a neighbour that stays put.
    if (position - here).norm_sqr() > 2.0**2:
        position = qd.floor(position + 0.5)
    return position


# The gaps between samples


def _close_gaps(warp: _Warp, planes: Tensor, gaps: Tensor) -> Tensor:
    """Blur each pixel over the `gaps` between its samples, or a highlight would show as dots.

    It is an à-trous filter: the same 3 x 3 kernel, with a stride that doubles in each pass.
    """
    for power in range(int(gaps.max()).bit_length()):
        smoothed = torch.empty_like(planes)
        _diffuse(warp, gaps, 2**power, planes.view(-1, 3), smoothed.view(-1, 3))
        planes = smoothed
    return planes


@kernel
def _diffuse(warp: _Warp, gaps: Floats, stride: int, planes: Vectors, out: Vectors) -> None:
    """Blur over a `stride` of pixels, among those that move alike and whose `gaps` are that wide.

    Two pixels give each other equal shares, so no light is gained or lost.
    """
    schedule(Cost.LIGHT)
    for pixel in range(gaps.shape[0]):
        count = gaps.shape[0]
        color = planes[pixel]
        coverage = planes[count + pixel]
        if gaps[pixel] > stride:
            here = _position_of(warp, pixel)
            for tap in range(9):
                other = _pixel_at(warp, here + stride * vec2(tap % 3 - 1, tap // 3 - 1))
                gap = qd.min(gaps[pixel], gaps[other])
                if (warp.flow[other] - warp.flow[pixel]).norm() < 2.0 * gap:
                    binomial = qd.select(tap & 1, 1 / 8, 1 / 16)  # an edge's, or a corner's
                    share = qd.math.clamp(gap / stride - 1.0, 0.0, 1.0) * binomial
                    color += share * (planes[other] - planes[pixel])
                    coverage += share * (planes[count + other] - planes[count + pixel])
        out[pixel] = color
        out[count + pixel] = coverage

"""Finish a picture of one ray per pixel: add the floor's checker, and find the pixels at an edge.

The checker is added afterwards because the places where the neighbours' rays land give each
pixel's true footprint, even through the liquid. A tile's edge then needs no further rays.
"""

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Vec2,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec2,
)
from volfluid.renderers.cameras.view import View
from volfluid.renderers.integrators.whitted.rays import LAST_FLOOR_LABEL, TracedRays
from volfluid.renderers.textures.checker import pixel_pattern
from volfluid.renderers.textures.images import beside

# These trade further rays for jagged edges.
_BRIGHTNESS_FLOOR = 1.0  # added to the exposed R + G + B, so that steps in the dark do not count
_CONTRAST = 1.13  # the product of two opposite neighbours' brightness, over the pixel's squared
_MOST_DISTORTION = 0.5  # how much a footprint may change from one side to the other, over its size


@func
def _checker_place(traced: TracedRays, pixel: int) -> Vec2:
    return vec2(traced.checker_place[2 * pixel], traced.checker_place[2 * pixel + 1])


@func
def _lands_alike(traced: TracedRays, pixel: int, neighbour: int) -> int:
    """Tell whether a neighbour's ray lands on the floor too, with no edge between them."""
    has_same_label = traced.label[neighbour] == traced.label[pixel]
    return int(neighbour != pixel and has_same_label and traced.checker_place[2 * neighbour] < FAR)


@func
def _footprint_side(traced: TracedRays, before: int, pixel: int, after: int) -> tuple[Vec2, int]:
    """Return one side of a pixel's footprint in tiles, and whether it is uncertain.

    It is the mean step to the two opposite neighbours, or the shorter step if they disagree.
    """
    has_before = _lands_alike(traced, pixel, before)
    has_after = _lands_alike(traced, pixel, after)
    step_before = _checker_place(traced, pixel) - _checker_place(traced, before)
    step_after = _checker_place(traced, after) - _checker_place(traced, pixel)
    if not has_before:
        step_before = qd.select(has_after, step_after, 0.0)
    if not has_after:
        step_after = step_before

    side = 0.5 * (step_before + step_after)
    is_distorted = (step_before - step_after).norm_sqr() > _MOST_DISTORTION**2 * side.norm_sqr()
    if is_distorted:
        side = qd.select(step_before.norm_sqr() < step_after.norm_sqr(), step_before, step_after)
    return side, int(is_distorted or not (has_before and has_after))


@func
def _has_contrast(brightness: Floats, before: int, pixel: int, after: int) -> int:
    ratio = brightness[before] * brightness[after] / brightness[pixel] ** 2
    is_inner = before != pixel and after != pixel
    return int(is_inner and (ratio > _CONTRAST or ratio * _CONTRAST < 1.0))


@kernel
def _add_checker_and_mark_edges(
    width: int,
    height: int,
    gain: float,
    traced: TracedRays,
    plain: Floats,
    checkered: Floats,
    marks: Ints,
) -> None:
    """Add the floor's checker to each pixel's colour, and mark the pixels that need more rays.

    `gain` is the exposure's factor. `plain` and `checkered` are room for the brightness before and
    after. Between the two loops, `marks` says where the checker's footprint is uncertain.
    """
    schedule(Cost.ROW)
    for task in range(tasks(height, width)):
        y, first, end = span(task, width)
        for x in range(first, end):
            pixel = y * width + x
            plain[pixel] = _BRIGHTNESS_FLOOR + gain * traced.color[pixel].sum()
            is_uncertain = 0
            if traced.checker_place[2 * pixel] < FAR:
                left, right = beside(pixel, x, y, width, height, 0)
                above, below = beside(pixel, x, y, width, height, 1)
                across, is_across_uncertain = _footprint_side(traced, left, pixel, right)
                down, is_down_uncertain = _footprint_side(traced, above, pixel, below)
                is_uncertain = is_across_uncertain | is_down_uncertain
                pattern = pixel_pattern(_checker_place(traced, pixel), across, down)
                traced.color[pixel] = traced.color[pixel] + pattern * traced.checker_gain[pixel]
            checkered[pixel] = _BRIGHTNESS_FLOOR + gain * traced.color[pixel].sum()
            marks[pixel] = is_uncertain

    schedule(Cost.ROW)
    for task in range(tasks(height, width)):
        y, first, end = span(task, width)
        for x in range(first, end):
            pixel = y * width + x
            label = traced.label[pixel]
            is_edge = 0
            for axis in qd.static(range(2)):
                before, after = beside(pixel, x, y, width, height, axis)
                is_edge |= int(traced.label[before] != label or traced.label[after] != label)
                # The sky, and the floor where it is seen directly, get no rays for their contrast.
                if label < 0 or label > LAST_FLOOR_LABEL:
                    is_edge |= _has_contrast(plain, before, pixel, after)
                    is_edge |= marks[pixel] & _has_contrast(checkered, before, pixel, after)
            marks[pixel] = is_edge


def add_checker_and_find_edges(view: View, traced: TracedRays, exposure: float) -> Tensor:
    """Finish the colours of a whole picture in place, and return the indices of its edge pixels.

    Contrast is judged as the picture is shown, at an `exposure` in stops.
    """
    plain, checkered = traced.label.new_empty((2, len(traced.label)))
    marks = torch.empty_like(plain, dtype=torch.int32)
    _add_checker_and_mark_edges(
        view.width, view.height, 2.0**exposure, traced, plain, checkered, marks
    )
    return marks.nonzero()[:, 0]

"""Trace a ray through each pixel, and more through those at an edge.

The floor's pattern is added afterwards. Where the neighbours' rays land then gives each pixel's
true footprint, even through the liquid, so a tile's edge needs no further rays.
"""

import functools

import torch
from torch import Tensor

from volfluid.core.inline import FAR
from volfluid.core.runtime import Floats, Ints, Vectors, func, kernel, qd
from volfluid.core.tensors import unit
from volfluid.renderers.camera import View
from volfluid.renderers.checker import pixel_pattern
from volfluid.renderers.image import Image
from volfluid.renderers.lighting import Lighting
from volfluid.renderers.stage import COUNTS, Stage
from volfluid.renderers.tracer import LAST_FLOOR_LABEL, Budget, Traced, Tracer

_FAINT = 0.04
_CONTRAST = 1.13  # of the brightness, between a pixel and two opposite neighbours
_BENT = 0.5  # how much a footprint may change from one side to the other, over its size


@functools.lru_cache(maxsize=2)
def _centre_rays(key: tuple[object, ...], device: torch.device) -> Tensor:
    view = View(*key)  # type: ignore[arg-type]
    columns, rows = (
        torch.arange(count, device=device) + 0.5 for count in (view.width, view.height)
    )
    return view.directions(columns, rows[:, None]).view(-1, 3)


def centre_rays(stage: Stage) -> Tensor:
    """Return the unit ray through each pixel's centre, as (H x W, 3)."""
    return _centre_rays(tuple(vars(stage.view).values()), stage.device)


@func
def _beside(pixel: int, x: int, y: int, width: int, height: int, axis: int) -> tuple[int, int]:
    """Return the pixels before and after one. At the picture's border it stands in for them."""
    at = qd.select(axis, y, x)
    count = qd.select(axis, height, width)
    step = qd.select(axis, width, 1)
    return pixel - step * int(at > 0), pixel + step * int(at < count - 1)


@func
def _is_rough(brightness: Floats, before: int, pixel: int, after: int) -> int:
    ratio = brightness[before] * brightness[after] / brightness[pixel] ** 2
    is_inner = before != pixel and after != pixel
    return int(is_inner and (ratio > _CONTRAST or ratio * _CONTRAST < 1.0))


@kernel
def _develop(
    width: int,
    height: int,
    label: Floats,
    landing: Floats,
    gain: Vectors,
    color: Vectors,
    plain: Floats,
    shown: Floats,
    edge: Ints,
) -> None:
    """Add the pattern to `color`, and mark the pixels that one ray does not describe."""
    qd.loop_config(block_dim=8)
    for y in range(height):
        for x in range(width):
            pixel, is_bent = y * width + x, 0
            plain[pixel] = 1.0 + color[pixel].sum()
            if landing[2 * pixel] < FAR:
                at = qd.Vector([landing[2 * pixel], landing[2 * pixel + 1]])
                sides = qd.Matrix.zero(qd.f32, 2, 2)
                for axis in qd.static(range(2)):
                    before, after = _beside(pixel, x, y, width, height, axis)
                    a = at - qd.Vector([landing[2 * before], landing[2 * before + 1]])
                    b = qd.Vector([landing[2 * after], landing[2 * after + 1]]) - at
                    has_a = before != pixel and label[before] == label[pixel] and a.x > -1e20
                    has_b = after != pixel and label[after] == label[pixel] and b.x < 1e20
                    a = qd.select(has_a, a, qd.select(has_b, b, 0.0))
                    b = qd.select(has_b, b, a)
                    sides[axis, :] = 0.5 * (a + b)
                    if (a - b).norm_sqr() > _BENT**2 * sides[axis, :].norm_sqr():
                        sides[axis, :] = qd.select(a.norm_sqr() < b.norm_sqr(), a, b)
                        is_bent = 1
                    is_bent |= int(not (has_a and has_b))
                pattern = pixel_pattern(at, sides[0, :], sides[1, :])
                color[pixel] = color[pixel] + pattern * gain[pixel]
            shown[pixel], edge[pixel] = 1.0 + color[pixel].sum(), is_bent
    qd.loop_config(block_dim=16)
    for y in range(height):
        for x in range(width):
            pixel, differs, is_rough = y * width + x, False, 0
            for axis in qd.static(range(2)):
                before, after = _beside(pixel, x, y, width, height, axis)
                differs |= label[before] != label[pixel] or label[after] != label[pixel]
                if label[pixel] < 0 or label[pixel] > LAST_FLOOR_LABEL:
                    is_rough |= _is_rough(plain, before, pixel, after)
                    is_rough |= edge[pixel] & _is_rough(shown, before, pixel, after)
            edge[pixel] = int(differs) | is_rough


def _developed(view: View, traced: Traced) -> Tensor:
    """Finish the colours of `traced` in place, and return the pixels at an edge."""
    plain, shown = traced.label.new_empty((2, len(traced.label)))
    edge = torch.empty_like(plain, dtype=torch.int32)
    given = traced.label, traced.landing.view(-1), traced.gain, traced.color
    _develop(view.width, view.height, *given, plain, shown, edge)
    return edge.nonzero()[:, 0]


def more_rays(tracer: Tracer, light: Lighting, color: Tensor, pixels: Tensor) -> Traced | None:
    """Blend further rays into the flat `color` of some `pixels`, and return those rays."""
    stage, view, settings = tracer.stage, tracer.stage.view, tracer.stage.scene.render
    if (count := settings.antialias) == 1 or len(pixels) == 0:
        return None
    # A rotated grid: one ray in each row and each column.
    rows = {4: (1, 3, 0, 2)}.get(count, [(3 * i + 1) % count for i in range(count)])
    x, y = (stage.tensor([list(range(count)), rows]) + 0.5) / count
    at = pixels[:, None]
    rays = view.directions(at % view.width + x, at // view.width + y).view(-1, 3)
    budget = Budget(settings.bounces, _FAINT, count**-0.5 / view.focal, glint=1.0, defers=0)
    more = tracer(light, stage.sky, budget, stage.tensor([view.position]), rays)
    color[pixels] = (color[pixels] + more.color.view(-1, count, 3).sum(1)) / (count + 1)
    return more


def expose(tracer: Tracer, light: Lighting) -> Image:
    """Return the camera's picture of the tracer's stage."""
    stage, view = tracer.stage, tracer.stage.view
    settings, eye = stage.scene.render, stage.tensor([view.position])
    budget = Budget(settings.bounces, _FAINT, 1 / view.focal, glint=1.0, defers=1)
    first = tracer(light, stage.sky, budget, eye, centre_rays(stage))
    if settings.view in COUNTS:
        stage.counts = tracer.probe(eye, centre_rays(stage))
    color, distance, mask = first.color, first.distance, (first.distance > 0).float()

    pixels, count = _developed(view, first), settings.antialias
    if more := more_rays(tracer, light, color, pixels):
        hits = (more.distance > 0).view(-1, count).sum(1)
        missed = (mask[pixels] == 0) & (hits > 0)  # at the centre: take what the other rays found
        distance[pixels[missed]] = more.distance.view(-1, count)[missed].amax(1)
        first.normal[pixels[missed]] = unit(more.normal.view(-1, count, 3)[missed].sum(1))
        mask[pixels] = (mask[pixels] + hits) / (count + 1)
    return stage.image(color, mask, first.normal, distance)

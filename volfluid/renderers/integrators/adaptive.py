"""Adaptive sampling: one ray through each pixel, and more through the pixels at an edge.

The floor's pattern is added afterwards. Where the neighbours' rays land then gives each pixel's
true footprint, even through the liquid, so a tile's edge needs no further rays.
"""

import enum
import functools
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Longs,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)
from volfluid.core.transfer import constant
from volfluid.renderers.camera import View, pixel_ray
from volfluid.renderers.context import COUNTS, RawImage, RenderContext
from volfluid.renderers.integrators.probing import probe
from volfluid.renderers.integrators.whitted import (
    LAST_FLOOR_LABEL,
    ON_ROUGH,
    Rays,
    Samples,
    TraceSettings,
    trace,
)
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.shapes.intersect import Traceable, media_at
from volfluid.renderers.textures.checker import pixel_pattern
from volfluid.renderers.textures.images import beside

# A branch's `min_weight` and its `negligible` one. Glass shows by its faint reflections, and so
# does a sky with bright lamps.
_WEIGHTS, _FINE_WEIGHTS, _DRAFT_WEIGHTS = (0.04, 0.002), (0.008, 0.0005), (1.0, 0.3)
_DRAFT_BOUNCES = 4
_ROUGH_RAYS = 8  # times `render.antialias`
_CONTRAST = 1.13  # of the brightness, between a pixel and two opposite neighbours
_BENT = 0.5  # how much a footprint may change from one side to the other, over its size


class Detail(enum.Enum):
    """How much of a picture is wanted."""

    FULL = enum.auto()
    DRAFT = enum.auto()  # few bounces, and of the weaker branches only the first reflection
    GEOMETRY = enum.auto()  # its colours mean nothing


@kernel
def _camera_rays(view: View, pixels: Longs, offsets: Floats, out: Vectors) -> None:
    """Make the unit rays through some `pixels`, at each (x, y) of the `offsets` within them."""
    schedule(Cost.TINY)
    for ray in range(out.shape[0]):
        index = int(qd.u32(ray) // qd.u32(offsets.shape[0] >> 1))
        pixel, at = int(pixels[index]), 2 * ray - index * offsets.shape[0]
        y = int(qd.u32(pixel) // qd.u32(view.width))
        _origin, step = pixel_ray(view, pixel - y * view.width + offsets[at], y + offsets[at + 1])
        out[ray] = step.normalized()


def pixel_rays(view: View, pixels: Tensor, count: int) -> Tensor:
    """Return `count` rays through each pixel, in a rotated grid: one in each row and column."""
    rows = {4: (1, 3, 0, 2)}.get(
        count, [((3 if count <= 16 else 13) * i + 1) % count for i in range(count)]
    )
    offsets = tuple((at + 0.5) / count for place in enumerate(rows) for at in place)
    out = torch.empty((len(pixels) * count, 3), device=pixels.device)
    _camera_rays(view, pixels, constant(offsets, pixels.device), out)
    return out


@functools.lru_cache(maxsize=2)
def _centre_rays(key: tuple[object, ...], device: torch.device) -> Tensor:
    view = View(*key)  # type: ignore[arg-type]
    return pixel_rays(view, torch.arange(view.width * view.height, device=device), 1)


@func
def _has_contrast(brightness: Floats, before: int, pixel: int, after: int) -> int:
    ratio = brightness[before] * brightness[after] / brightness[pixel] ** 2
    is_inner = before != pixel and after != pixel
    return int(is_inner and (ratio > _CONTRAST or ratio * _CONTRAST < 1.0))


@kernel
def _add_checker_and_mark_edges(
    width: int, height: int, samples: Samples, plain: Floats, shown: Floats, edge: Ints
) -> None:
    """Add the floor's pattern to each pixel's sample, and mark those that need more rays.

    `plain` and `shown` are room for the brightness without the pattern and with it.
    """
    schedule(Cost.ROW)
    for task in range(tasks(height, width)):
        y, first, end = span(task, width)
        for x in range(first, end):
            pixel, is_bent = y * width + x, 0
            plain[pixel] = 1.0 + samples.color[pixel].sum()
            if samples.landing[2 * pixel] < FAR:
                at = qd.Vector([samples.landing[2 * pixel], samples.landing[2 * pixel + 1]])
                sides = qd.Matrix.zero(qd.f32, 2, 2)
                for axis in qd.static(range(2)):
                    before, after = beside(pixel, x, y, width, height, axis)
                    a = at - qd.Vector(
                        [samples.landing[2 * before], samples.landing[2 * before + 1]]
                    )
                    b = qd.Vector([samples.landing[2 * after], samples.landing[2 * after + 1]]) - at
                    has_a = (
                        before != pixel
                        and samples.label[before] == samples.label[pixel]
                        and a.x > -1e20
                    )
                    has_b = (
                        after != pixel
                        and samples.label[after] == samples.label[pixel]
                        and b.x < 1e20
                    )
                    a = qd.select(has_a, a, qd.select(has_b, b, 0.0))
                    b = qd.select(has_b, b, a)
                    sides[axis, :] = 0.5 * (a + b)
                    if (a - b).norm_sqr() > _BENT**2 * sides[axis, :].norm_sqr():
                        sides[axis, :] = qd.select(a.norm_sqr() < b.norm_sqr(), a, b)
                        is_bent = 1
                    is_bent |= int(not (has_a and has_b))
                pattern = pixel_pattern(at, sides[0, :], sides[1, :])
                samples.color[pixel] = samples.color[pixel] + pattern * samples.gain[pixel]
            shown[pixel], edge[pixel] = 1.0 + samples.color[pixel].sum(), is_bent
    schedule(Cost.ROW)
    for task in range(tasks(height, width)):
        y, first, end = span(task, width)
        for x in range(first, end):
            pixel, differs, has_contrast = y * width + x, False, 0
            for axis in qd.static(range(2)):
                before, after = beside(pixel, x, y, width, height, axis)
                differs |= (
                    samples.label[before] != samples.label[pixel]
                    or samples.label[after] != samples.label[pixel]
                )
                if samples.label[pixel] < 0 or samples.label[pixel] > LAST_FLOOR_LABEL:
                    has_contrast |= _has_contrast(plain, before, pixel, after)
                    has_contrast |= edge[pixel] & _has_contrast(shown, before, pixel, after)
            edge[pixel] = int(differs) | has_contrast


def _edge_pixels(view: View, samples: Samples) -> Tensor:
    """Finish the colours of `samples` in place, and return the pixels at an edge."""
    plain, shown = samples.label.new_empty((2, len(samples.label)))
    edge = torch.empty_like(plain, dtype=torch.int32)
    _add_checker_and_mark_edges(view.width, view.height, samples, plain, shown, edge)
    return edge.nonzero()[:, 0]


def trace_settings(context: RenderContext, rays: int, detail: Detail) -> TraceSettings:
    """Return the settings for this many further `rays` of a pixel, or at 0 for its first."""
    has_finishes, has_lamps = context.prepared.has_finishes, len(context.sky.lamps.directions)
    bounces = context.scene.render.bounces * (1 + has_finishes)
    weights = _FINE_WEIGHTS if has_finishes or has_lamps else _WEIGHTS
    if is_draft := detail is Detail.DRAFT and not has_finishes:
        bounces, weights = min(bounces, _DRAFT_BOUNCES), _DRAFT_WEIGHTS
    is_shaded = detail is not Detail.GEOMETRY
    return TraceSettings(
        bounces=bounces,
        min_weight=weights[0],
        spread=max(rays, 1) ** -0.5 / context.view.focal,
        glint=1.0,
        defer_checker=int(is_shaded and not rays),
        per_pixel=max(rays, 1),
        is_shaded=int(is_shaded),
        negligible=weights[1],
        is_draft=int(is_draft),
    )


def supersample(
    context: RenderContext,
    traceable: Traceable,
    light: Lighting,
    color: Tensor,
    pixels: Tensor,
    count: int,
    detail: Detail = Detail.FULL,
) -> Samples | None:
    """Blend `count` rays into the flat `color` of some `pixels`, and return what those rays saw."""
    if count == 1 or len(pixels) == 0:
        return None
    rays = Rays(
        context.eye, media_at(traceable, context.eye), pixel_rays(context.view, pixels, count)
    )
    more = trace(traceable, light, context.sky.sharp, trace_settings(context, count, detail), rays)
    color[pixels] = (color[pixels] + more.color.view(-1, count, 3).sum(1)) / (count + 1)
    return more


@kernel
def _cover(pixels: Longs, count: int, more: Samples, first: Samples, mask: Floats) -> None:
    """Count `more` rays into the `mask`. Where a pixel's `first` ray missed, take what they hit."""
    schedule(Cost.LIGHT)
    for i in range(pixels.shape[0]):
        pixel, hits, farthest, total = int(pixels[i]), 0, 0.0, vec(0.0)
        for ray in range(i * count, (i + 1) * count):
            hits += int(more.distance[ray] > 0.0)
            farthest, total = qd.max(farthest, more.distance[ray]), total + more.normal[ray]
        if mask[pixel] == 0.0 and hits > 0:
            first.distance[pixel], first.normal[pixel] = (
                farthest,
                total / qd.max(total.norm(), 1e-15),
            )
        mask[pixel] = (mask[pixel] + hits) / (count + 1)


def render_adaptive(
    context: RenderContext, traceable: Traceable, light: Lighting, detail: Detail = Detail.FULL
) -> RawImage:
    """Return the picture that the branching tracer makes of a world under a `light`."""
    view, render, eye = context.view, context.scene.render, context.eye
    directions = _centre_rays(tuple(vars(view).values()), eye.device)
    rays = Rays(eye, media_at(traceable, eye), directions)
    first = trace(traceable, light, context.sky.sharp, trace_settings(context, 0, detail), rays)
    counts = probe(traceable, render.bounces, rays) if render.view in COUNTS else ()
    mask, pixels = (first.distance > 0).float(), _edge_pixels(view, first)
    batches: list[tuple[Tensor, int]] = [(pixels, render.antialias)]
    if any(solid.solid.roughness for solid in context.prepared.solids):
        rough, count = first.label == ON_ROUGH, _ROUGH_RAYS * render.antialias
        parts = rough.nonzero()[:, 0].split(len(rough) // count + 1)  # to bound the memory
        batches = [(pixels[~rough[pixels]], render.antialias), *((part, count) for part in parts)]
    for chosen, count in batches:
        if more := supersample(context, traceable, light, first.color, chosen, count, detail):
            _cover(chosen, count, more, first, mask)
    drawn_with = None if detail is Detail.GEOMETRY else light
    image = context.image(
        first.color, mask, first.normal, first.distance, *counts, light=drawn_with
    )
    return replace(image, supersampled=[batch for batch in batches if batch[1] > 1])

"""Trace a ray through each pixel, and more through those at an edge."""

import functools

import torch
from torch import Tensor

from volfluid.core.tensors import unit
from volfluid.renderers.camera import View
from volfluid.renderers.image import Image
from volfluid.renderers.lighting import Lighting
from volfluid.renderers.liquid import ABSENT
from volfluid.renderers.props import FLOOR, NOTHING
from volfluid.renderers.stage import COUNTS, Stage
from volfluid.renderers.tracer import Budget, Tracer

_FAINT = 0.04
_CONTRAST = 0.12  # of the brightness, between a pixel and the mean of two opposite neighbours
_LAST_FLOOR_LABEL = 2 * (FLOOR - NOTHING) + 1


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


def _edges(color: Tensor, label: Tensor) -> Tensor:
    """Mark the (H, W) pixels that one ray does not describe. The floor filters its own pattern."""
    red, green, blue = color.unbind(2)
    brightness = (red + green).add_(blue).log1p_()
    rough, edge = (
        torch.zeros_like(label, dtype=torch.bool),
        torch.zeros_like(label, dtype=torch.bool),
    )
    for axis, count in enumerate(label.shape):
        if count > 2:
            rough.narrow(axis, 1, count - 2).logical_or_(
                brightness.diff(2, axis).abs_() > _CONTRAST
            )
            differs = label.diff(dim=axis) != 0
            edge.narrow(axis, 0, count - 1).logical_or_(differs)
            edge.narrow(axis, 1, count - 1).logical_or_(differs)
    return edge | rough & ((label < 0) | (label > _LAST_FLOOR_LABEL))


def expose(tracer: Tracer, light: Lighting) -> Image:
    """Return the camera's picture of the tracer's stage."""
    stage, view = tracer.stage, tracer.stage.view
    settings, eye = stage.scene.render, stage.tensor([view.position])
    budget = Budget(settings.bounces, _FAINT, 1 / view.focal, 1.0)
    first = tracer(light, stage.sky, budget, eye, centre_rays(stage))
    if settings.view in COUNTS and tracer.kind != ABSENT:
        stage.counts = tracer.probe(eye, centre_rays(stage))
    color, distance, mask = first.color, first.distance.contiguous(), (first.distance > 0).float()

    shape, count = (view.height, view.width), settings.antialias
    pixels = _edges(color.view(*shape, 3), first.label.reshape(shape)).view(-1).nonzero()
    if count > 1 and len(pixels):
        index = torch.arange(
            count, device=stage.device
        )  # a rotated grid: one ray a row and a column
        rows = {4: (1, 3, 0, 2)}.get(count, [(3 * i + 1) % count for i in range(count)])
        x, y = (index + 0.5) / count, (stage.tensor(rows) + 0.5) / count
        rays = view.directions(pixels % view.width + x, pixels // view.width + y).view(-1, 3)
        budget = Budget(settings.bounces, _FAINT, count**-0.5 / view.focal, 1.0)
        more, pixels = tracer(light, stage.sky, budget, eye, rays), pixels[:, 0]
        color[pixels] = (color[pixels] + more.color.view(-1, count, 3).sum(1)) / (count + 1)
        hits = (more.distance > 0).view(-1, count).sum(1)
        missed = (mask[pixels] == 0) & (hits > 0)  # at the centre: take what the other rays found
        distance[pixels[missed]] = more.distance.view(-1, count)[missed].amax(1)
        first.normal[pixels[missed]] = unit(more.normal.view(-1, count, 3)[missed].sum(1))
        mask[pixels] = (mask[pixels] + hits) / (count + 1)
    return stage.image(color, mask, first.normal, distance)

"""The share of a gradient that comes from the liquid's outline, which no single ray sees move.

Wherever one pixel's centre sees liquid and its neighbour's does not, the outline is found between
them by bisection. If it moves along its normal n by v, the liquid gains v |n_x| of a pixel at each
crossing of a row and v |n_y| at each of a column, which adds up to ∫ v dl.
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.transfer import upload_like
from volfluid.renderers.camera import View
from volfluid.renderers.context import RenderContext
from volfluid.renderers.gradients.recording import Legs, Scenery
from volfluid.renderers.gradients.replay import Changes, camera_rays
from volfluid.renderers.gradients.surfaces import across, dot, surfaces_of
from volfluid.renderers.integrators.adaptive import Detail, trace_settings
from volfluid.renderers.integrators.whitted import Rays, trace
from volfluid.renderers.shapes.hit import LIQUID_SURFACE, MISS
from volfluid.renderers.shapes.intersect import media_at

_BISECTIONS = 8
_RIM = 0.04  # pixels inside the outline, within which the replay fades and this term stands in
_TOUCHING = 0.25  # spacings along the ray, within which the liquid meets a solid at its outline


def _unit(vectors: Tensor) -> Tensor:
    return vectors * dot(vectors, vectors).clamp_min(1e-12).rsqrt()


def _through(view: View, places: Tensor) -> Tensor:
    """Return the directions through (2, N) columns and rows, as `pixel_ray` does."""
    right, up, forward = upload_like([view.right, view.up, view.forward], places)[..., None]
    x = (places[0] - (0.5 * view.width - view.shift_x * view.height)) * view.pixel_aspect
    y = (0.5 + view.shift_y) * view.height - places[1]
    return _unit(forward + (x * right + y * up) / view.focal)


def _crossings(is_liquid: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (2, N) centres of the neighbours on the inner and on the outer side."""
    inner, outer = [], []
    for axis, step in ((1, (1, 0)), (0, (0, 1))):
        y, x = (is_liquid.diff(dim=axis)).nonzero().T
        first = torch.stack([x, y]) + 0.5
        second = first + upload_like(step, first)[:, None]
        inner.append(first.where(is_liquid[y, x], second))
        outer.append(second.where(is_liquid[y, x], first))
    return torch.cat(inner, 1), torch.cat(outer, 1)


def outline_change(
    context: RenderContext, scenery: Scenery, changes: Changes, by_color: Tensor, by_mask: Tensor
) -> Tensor:
    """Return the change of a loss whose gradients are (H, W, 3) `by_color` and (H, W) `by_mask`."""
    view, medium = context.view, media_at(scenery.traceable, context.eye)

    def rays(places: Tensor) -> Rays:
        return Rays(context.eye, medium, _through(view, places).T.contiguous())

    def is_liquid(places: Tensor) -> Tensor:
        settings = trace_settings(context, 1, Detail.GEOMETRY)
        seen: Tensor = trace(*scenery, settings, rays(places)).distance
        return seen > 0

    centres = torch.ones_like(by_mask).nonzero().T.flip(0) + 0.5
    inner, outer = _crossings(is_liquid(centres).view_as(by_mask))
    if not inner.numel():
        return by_mask.new_zeros(())
    step = outer - inner
    for _ in range(_BISECTIONS):
        is_inner = is_liquid(middle := (inner + outer) / 2)
        inner, outer = middle.where(is_inner, inner), outer.where(is_inner, middle)

    liquid, beyond = slice(count := inner.shape[1]), slice(count, 2 * count)
    settings = trace_settings(context, 1, Detail.FULL)
    legs = Legs(scenery, settings, rays(torch.cat([inner, outer], 1)))
    rise = surfaces_of(context.prepared, changes.padded, legs).rise[liquid]
    way, distance = legs.direction[:, liquid], legs.distance[liquid].clamp_min(1e-6)
    gap = torch.where(legs.primitive[beyond] == MISS, torch.inf, legs.distance[beyond] - distance)
    # It is a silhouette, or a line on a solid. Where a solid or glass is in front, it stays.
    is_free = (legs.primitive[liquid] == LIQUID_SURFACE) & (gap > -_TOUCHING)
    outward, solid, touches = legs.normal[:, liquid], legs.normal[:, beyond], gap < _TOUCHING
    lean = across(outward, solid)
    line = torch.linalg.cross(torch.linalg.cross(lean, solid, dim=0), way, dim=0)
    normal = _unit(line.where(touches, across(outward, way)))
    pace = torch.where(touches, dot(lean, normal) / dot(lean, lean).clamp_min(0.01), 1.0)

    shift, turn = camera_rays(changes, way)
    sweep = (rise * pace - dot(shift.addcmul(turn, distance), normal)) / distance
    # How far a step of one pixel takes the ray across the outline.
    along_x, along_y = (
        dot(_through(view, inner + upload_like(one, inner)[:, None]) - way, normal)
        for one in ((1, 0), (0, 1))
    )
    crossing = along_x * step[0] + along_y * step[1]
    gained = sweep * crossing / (along_x**2 + along_y**2).clamp_min(1e-20)
    x, y = inner.long()
    jump = trace(*scenery, settings, rays(inner - _RIM * step)).color - legs.colors[beyond]
    worth = by_mask[y, x] + dot(by_color[y, x].T, jump.T)
    return fixed_sum(gained * (worth * is_free))

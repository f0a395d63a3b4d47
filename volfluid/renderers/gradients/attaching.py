"""Give a picture of `raymarch` its place in torch's graph."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.maths.autograd import attached, nudge
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.gradients.inputs import ABSORPTION, IOR, VALUES, changes_of
from volfluid.renderers.gradients.recording import Legs, Scenery
from volfluid.renderers.gradients.replay import Changes, replayed
from volfluid.renderers.gradients.silhouettes import outline_change
from volfluid.renderers.image import Image
from volfluid.renderers.integrators.adaptive import Detail, pixel_rays, trace_settings
from volfluid.renderers.integrators.whitted import Rays
from volfluid.renderers.irradiance.illumination import traced_lighting
from volfluid.renderers.shapes.intersect import media_at

_BATCH = 32_000  # rays in one replay, at up to 10 kB each


def _losses(
    context: RenderContext,
    raw: RawImage,
    changes: Changes,
    by_color: Tensor,
    by_mask: Tensor,
    *,
    everywhere: bool,
) -> Iterator[Tensor]:
    """Yield the change of a loss in parts. Pixels with no liquid count only `everywhere`."""
    prepared = context.prepared
    traceable = prepared.with_liquid(prepared.surface_kind)
    scenery = Scenery(traceable, traced_lighting(prepared, traceable), context.sky.sharp)
    if any(one.requires_grad for one in (changes.padded, changes.eye, changes.swing)):
        yield outline_change(context, scenery, changes, by_color, by_mask)

    by_ray, medium = by_color.view(-1, 3).clone(), media_at(traceable, context.eye)
    for pixels, count in raw.supersampled:
        by_ray[pixels] /= count + 1
    matters = by_ray.any(1)
    if not (everywhere or prepared.has_finishes or context.submerged):
        matters &= raw.mask.view(-1) > 0
    for pixels, count in [(torch.arange(len(by_ray), device=by_ray.device), 1), *raw.supersampled]:
        settings = trace_settings(context, count, Detail.FULL)
        for some in filter(len, pixels[matters[pixels]].split(_BATCH // count)):
            rays = Rays(context.eye, medium, pixel_rays(context.view, some, count))
            by = by_ray[some].repeat_interleave(count, 0)
            yield replayed(context, changes, Legs(scenery, settings, rays), settings.spread, by)


def _notice_limits(context: RenderContext, tensors: Mapping[str, Tensor]) -> None:
    prepared, camera = context.prepared, context.scene.camera
    is_cloudy = prepared.turbidity is not None or prepared.shares is not None
    if is_cloudy and ABSORPTION in tensors:
        raise InputError(
            f"parameters: {ABSORPTION} has no gradient in a mixture, or in a liquid that scatters; "
            "detach it"
        )
    left = {
        "motion blur": camera.shutter,
        "depth of field": camera.aperture,
        "whitewater": prepared.frame.whitewater,
        "how light scatters or mixes in the liquid": is_cloudy,
    }
    if names := [name for name, is_there in left.items() if is_there]:
        log.warning(f"gradients leave out {' and '.join(names)}, and so are not exact")


def with_gradients(
    image: Image, context: RenderContext, raw: RawImage, tensors: Mapping[str, Tensor]
) -> Image:
    """Return the `image` that was finished from `raw`, as a function of some `tensors`."""
    _notice_limits(context, tensors)
    plain = {key: one.detach() for key, one in tensors.items()}
    everywhere = bool(set(plain) - {VALUES, IOR, ABSORPTION})

    @torch.enable_grad()
    def pullback(by_color: Tensor, by_mask: Tensor) -> tuple[Tensor, ...]:
        leaves = {key: one.clone().requires_grad_() for key, one in plain.items()}
        changes = changes_of(context, leaves)
        # Each part goes back only this far, so that its graph can be freed.
        stops = Changes._make(one.detach().requires_grad_(one.requires_grad) for one in changes)
        for loss in _losses(context, raw, stops, by_color, by_mask, everywhere=everywhere):
            if loss.requires_grad:
                loss.backward()
        for change, stop in zip(changes, stops, strict=True):
            if stop.grad is not None:
                change.backward(stop.grad, retain_graph=True)
        return tuple(
            torch.zeros_like(one) if one.grad is None else one.grad for one in leaves.values()
        )

    shown = (raw.color, raw.mask) if image.alpha is not None else (image.color, image.mask)
    color, mask = attached(shown, list(tensors.values()), pullback)
    if image.alpha is None:
        return replace(image, color=color, mask=mask)
    uncovered = torch.where(raw.mask < 1, (1 - image.alpha) / (1 - raw.mask), 1.0).clamp(0, 1)
    alpha = image.alpha + uncovered * nudge(mask)
    color = image.color + nudge(color * alpha[..., None])
    return replace(image, color=color, mask=image.mask + nudge(mask), alpha=alpha)

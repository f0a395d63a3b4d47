"""Give a picture of `raymarch` its place in torch's graph.

`by_x` is the gradient of the loss with respect to x.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.pytorch.autograd import with_pullback, zero_with_gradient
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.gradients.inputs import (
    ABSORPTION,
    IOR,
    VALUES,
    InputChanges,
    input_changes,
)
from volfluid.renderers.gradients.path_segments import LitWorld, trace_segments
from volfluid.renderers.gradients.replay import interior_change
from volfluid.renderers.gradients.silhouettes import outline_change
from volfluid.renderers.image import Image
from volfluid.renderers.integrators.photon_mapping import traced_lighting
from volfluid.renderers.integrators.whitted.adaptive import Detail, pixel_rays, whitted_settings
from volfluid.renderers.integrators.whitted.rays import RayBatch
from volfluid.renderers.intersect import media_at

_BATCH = 32_000  # rays in one replay, at up to 10 kB each
_LIQUID_KEYS = {VALUES, IOR, ABSORPTION}  # which change only the rays that meet the liquid


def _loss_changes(
    context: RenderContext,
    raw: RawImage,
    inputs: InputChanges,
    by_color: Tensor,
    by_mask: Tensor,
    *,
    changes_only_liquid: bool,
) -> Iterator[Tensor]:
    """Yield the change of the loss in parts: the outline's, and then each batch of rays'."""
    prepared = context.prepared
    traceable = prepared.with_liquid(prepared.surface_kind)
    lit_world = LitWorld(traceable, traced_lighting(prepared, traceable), context.sky.sharp)
    if any(tensor.requires_grad for tensor in (inputs.padded, inputs.eye, inputs.camera_frame)):
        yield outline_change(context, lit_world, inputs, by_color, by_mask)

    by_ray = by_color.view(-1, 3).clone()  # for each ray of a pixel
    for pixels, count in raw.supersampled:
        by_ray[pixels] /= count + 1

    matters = by_ray.any(1)
    shows_liquid_elsewhere = traceable.features.has_specular_solids or context.submerged
    if changes_only_liquid and not shows_liquid_elsewhere:
        matters &= raw.mask.view(-1) > 0

    eye_medium = media_at(traceable, context.eye)
    all_pixels = torch.arange(len(by_ray), device=by_ray.device)
    for pixels, count in [(all_pixels, 1), *raw.supersampled]:
        settings = whitted_settings(context, count, Detail.FULL)
        for batch in filter(len, pixels[matters[pixels]].split(_BATCH // count)):
            rays = RayBatch(context.eye, eye_medium, pixel_rays(context.view, batch, count))
            segments = trace_segments(lit_world, settings, rays)
            by_batch = by_ray[batch].repeat_interleave(count, 0)
            yield interior_change(context, inputs, segments, settings.spread, by_batch)


def _check_limits(context: RenderContext, tensors: Mapping[str, Tensor]) -> None:
    """Refuse a gradient that cannot be had, and give notice of what the others leave out."""
    prepared = context.prepared
    is_cloudy = prepared.turbidity is not None or prepared.shares is not None
    if is_cloudy and ABSORPTION in tensors:
        raise InputError(
            f"parameters: {ABSORPTION} has no gradient in a mixture, or in a liquid that scatters; "
            "detach it"
        )

    effects = {
        "motion blur": context.settings.camera.shutter,
        "depth of field": context.settings.camera.aperture,
        "whitewater": prepared.frame.whitewater,
        "how light scatters or mixes in the liquid": is_cloudy,
    }
    left_out = [name for name, is_present in effects.items() if is_present]
    if left_out:
        log.warning(f"gradients leave out {' and '.join(left_out)}, and so are not exact")


@torch.enable_grad()
def _backward(
    context: RenderContext,
    raw: RawImage,
    tensors: Mapping[str, Tensor],
    by_color: Tensor,
    by_mask: Tensor,
) -> list[Tensor]:
    """Return the gradient by each of the `tensors`, which are detached."""
    leaves = {key: tensor.clone().requires_grad_() for key, tensor in tensors.items()}
    inputs = input_changes(context, leaves)

    # Each part of the loss goes back only as far as these, so that its graph can be freed.
    cut = InputChanges._make(one.detach().requires_grad_(one.requires_grad) for one in inputs)
    only_liquid = set(tensors) <= _LIQUID_KEYS
    for part in _loss_changes(
        context, raw, cut, by_color, by_mask, changes_only_liquid=only_liquid
    ):
        if part.requires_grad:
            part.backward()

    for original, copy in zip(inputs, cut, strict=True):
        if copy.grad is not None:
            original.backward(copy.grad, retain_graph=True)
    return [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves.values()]


def with_gradients(
    image: Image, context: RenderContext, raw: RawImage, tensors: Mapping[str, Tensor]
) -> Image:
    """Return the `image` that was finished from `raw`, as a function of some `tensors`."""
    _check_limits(context, tensors)
    detached = {key: tensor.detach() for key, tensor in tensors.items()}

    def pullback(by_color: Tensor, by_mask: Tensor) -> list[Tensor]:
        return _backward(context, raw, detached, by_color, by_mask)

    if image.alpha is None:
        color, mask = with_pullback((image.color, image.mask), list(tensors.values()), pullback)
        return replace(image, color=color, mask=mask)

    # A transparent picture is premultiplied. Its alpha grows with the liquid's mask, in so far as
    # no solid covers the rest of the pixel.
    color, mask = with_pullback((raw.color, raw.mask), list(tensors.values()), pullback)
    uncovered = torch.where(raw.mask < 1, (1 - image.alpha) / (1 - raw.mask), 1.0).clamp(0, 1)
    alpha = image.alpha + uncovered * zero_with_gradient(mask)
    premultiplied = image.color + zero_with_gradient(color * alpha[..., None])
    return replace(
        image, color=premultiplied, mask=image.mask + zero_with_gradient(mask), alpha=alpha
    )

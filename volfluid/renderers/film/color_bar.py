"""A colour bar in the corner of a picture."""

import math
from dataclasses import replace

import numpy as np
import PIL.Image
import torch
from PIL import ImageDraw, ImageFont

from volfluid.core.display import radiance_shown_as
from volfluid.core.ramp import ramp
from volfluid.core.transfer import to_device
from volfluid.formats.images import to_bytes
from volfluid.renderers.image import ColorBar, Image

_SMALLEST = 160, 90  # a smaller picture has no room for one
_LETTERS = 28  # that fit along the bar


def ticks_of(low: float, high: float) -> list[tuple[float, str]]:
    """Return two to five round values within a range, and labels that tell them apart."""
    power = math.floor(math.log10(high - low)) - 1
    for lead in (1, 2, 5, 10, 20, 50):
        step = lead * 10.0**power
        first, last = math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6)
        digits = max(math.floor(math.log10(max(abs(low), abs(high)))) - power + 1, 5)
        ticks = [(k * step, f"{k * step:.{digits}g}") for k in range(first, last + 1)]
        if len(ticks) <= max(min(5, _LETTERS // max(len(text) + 1 for _, text in ticks)), 2):
            break
    return ticks


def with_color_bar(image: Image, scale: ColorBar) -> Image:
    height, width = image.mask.shape
    if width < _SMALLEST[0] or height < _SMALLEST[1]:
        return image
    em = max(min(height // 30, width // 40), 8)
    panel = PIL.Image.new("RGB", (18 * em, 4 * em), (24, 24, 24))
    bar = ramp(torch.linspace(scale.start, 1, 16 * em)).expand(em * 3 // 4, -1, -1)
    panel.paste(PIL.Image.fromarray(to_bytes(bar.contiguous())), (em, 3 * em // 2))
    draw, font = ImageDraw.Draw(panel), ImageFont.load_default(em)
    draw.text((9 * em, 0.75 * em), scale.title.replace("³", "3"), "white", font, "mm")
    for value, text in ticks_of(scale.low, scale.high):
        x = em + (16 * em - 1) * (value - scale.low) / (scale.high - scale.low)
        draw.line((x, 2.25 * em, x, 2.55 * em), "white", max(em // 12, 1))
        half = font.getlength(text) / 2 + 2
        draw.text((min(max(x, half), panel.width - half), 3.25 * em), text, "white", font, "mm")
    corner = slice(height - panel.height, height), slice(width - panel.width, width)
    color, alpha = image.color.clone(), None if image.alpha is None else image.alpha.clone()
    srgb = torch.from_numpy(np.array(panel)) / 255
    shown = radiance_shown_as(srgb, image.exposure, is_filmic=image.is_filmic)
    color[corner] = to_device(shown, color.device)
    if alpha is not None:
        alpha[corner] = 1.0
    return replace(image, color=color, alpha=alpha)

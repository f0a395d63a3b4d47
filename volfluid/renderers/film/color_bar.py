"""A colour bar in the corner of a picture."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import PIL.Image
import torch
from PIL import ImageDraw, ImageFont

from volfluid.core.color.ramp import ramp
from volfluid.core.color.tone_mapping import radiance_shown_as
from volfluid.core.pytorch.transfer import to_device
from volfluid.formats.images import to_bytes
from volfluid.renderers.image import ColorBar, Image

# A smaller picture has no room for a bar.
_LEAST_WIDTH = 160
_LEAST_HEIGHT = 90
_LEAST_FONT = 8  # pixels
_BAR_LENGTH = 16  # in ems of the font
_BAR_LETTERS = 28  # that fit along it
_PANEL_COLOR = 24, 24, 24


class Tick(NamedTuple):
    """A mark on the bar."""

    value: float
    label: str


def ticks_of(low: float, high: float) -> list[Tick]:
    """Return two to five round values within a range, with labels that tell them apart."""
    power = math.floor(math.log10(high - low)) - 1
    leading_power = math.floor(math.log10(max(abs(low), abs(high))))
    digits = max(leading_power - power + 1, 5)

    for multiple in (1, 2, 5, 10, 20, 50):
        step = multiple * 10.0**power
        first = math.ceil(low / step - 1e-6)
        last = math.floor(high / step + 1e-6)
        ticks = [Tick(k * step, f"{k * step:.{digits}g}") for k in range(first, last + 1)]

        letters_each = max(len(tick.label) + 1 for tick in ticks)
        room = min(_BAR_LETTERS // letters_each, 5)
        if len(ticks) <= max(room, 2):
            break
    return ticks


def with_color_bar(image: Image, scale: ColorBar) -> Image:
    """Return the image with a bar in its bottom right corner, if it has room for one."""
    height, width = image.mask.shape
    if width < _LEAST_WIDTH or height < _LEAST_HEIGHT:
        return image

    panel = _draw_panel(scale, em=max(min(height // 30, width // 40), _LEAST_FONT))
    srgb = torch.from_numpy(np.array(panel)) / 255
    radiance = radiance_shown_as(srgb, image.exposure, is_filmic=image.is_filmic)

    corner = slice(height - panel.height, height), slice(width - panel.width, width)
    color = image.color.clone()
    color[corner] = to_device(radiance, color.device)
    if image.alpha is None:
        return replace(image, color=color)
    alpha = image.alpha.clone()
    alpha[corner] = 1.0
    return replace(image, color=color, alpha=alpha)


def _draw_panel(scale: ColorBar, em: int) -> PIL.Image.Image:
    """Draw the title, the bar and its ticks, for a font that is `em` pixels high."""
    length = _BAR_LENGTH * em
    panel = PIL.Image.new("RGB", (length + 2 * em, 4 * em), _PANEL_COLOR)
    bar = ramp(torch.linspace(scale.start, 1, length)).expand(em * 3 // 4, -1, -1)
    panel.paste(PIL.Image.fromarray(to_bytes(bar.contiguous())), (em, 3 * em // 2))

    draw = ImageDraw.Draw(panel)
    font = ImageFont.load_default(em)
    title = scale.title.replace("³", "3")  # which the font lacks
    draw.text((panel.width // 2, 0.75 * em), title, "white", font, anchor="mm")

    for tick in ticks_of(scale.low, scale.high):
        x = em + (length - 1) * (tick.value - scale.low) / (scale.high - scale.low)
        draw.line((x, 2.25 * em, x, 2.55 * em), "white", width=max(em // 12, 1))
        margin = font.getlength(tick.label) / 2 + 2
        label_x = min(max(x, margin), panel.width - margin)
        draw.text((label_x, 3.25 * em), tick.label, "white", font, anchor="mm")
    return panel

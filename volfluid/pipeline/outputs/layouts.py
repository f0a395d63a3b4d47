"""Several methods' pictures in one: a labelled grid, or a wipe between two.

The sizes and the colours of the labels are chosen by eye.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from volfluid.formats.video import Picture

_SMALLEST_TEXT = 9  # pixels
_LINES_PER_PICTURE = 22  # a picture's height, in sizes of its text
_LABEL_BACKGROUND = 0, 0, 0, 170  # RGBA
_WIPE_SWING = 0.25  # of the width, to each side of the middle


class VideoLabel:
    """A line of white text on a dark ground, for the top of each picture of a video."""

    def __init__(self, text: str) -> None:
        self._tag = functools.cache(functools.partial(_draw_tag, text))

    def on(self, picture: Picture, *, right: bool = False, width_share: float = 1.0) -> Picture:
        """Return a picture with this label at the top left or `right`, in a share of its width."""
        image = Image.fromarray(picture)
        tag = self._tag(int(image.width * width_share), image.height)
        left = image.width - tag.width if right else 0
        image.paste(tag, (left, 0), tag)
        return np.asarray(image)


def _draw_tag(text: str, width: int, height: int) -> Image.Image:
    """Draw a label for a picture of this size. Its text shrinks until it fits, with its margins."""
    size = max(height // _LINES_PER_PICTURE, _SMALLEST_TEXT)
    font = ImageFont.load_default(size)
    while size > _SMALLEST_TEXT and font.getlength(text) > width - size > 0:
        size -= 1
        font = ImageFont.load_default(size)

    tag_size = int(font.getlength(text)) + size, size * 8 // 5
    tag = Image.new("RGBA", tag_size, _LABEL_BACKGROUND)
    ImageDraw.Draw(tag).text((size // 2, size * 4 // 5), text, "white", font, anchor="lm")
    return tag


def grid_shape(count: int) -> tuple[int, int]:
    """Return the columns and the rows for so many pictures: near a square, but three in a row."""
    columns = 3 if count == 3 else math.ceil(math.sqrt(count))
    return columns, math.ceil(count / columns)


def grid(pictures: Sequence[Picture], labels: Sequence[VideoLabel]) -> Picture:
    """Tile pictures of one size. Cells that are left over are black."""
    columns, rows = grid_shape(len(pictures))
    tiles = [label.on(picture) for picture, label in zip(pictures, labels, strict=True)]
    tiles += [np.zeros_like(tiles[0])] * (columns * rows - len(tiles))
    strips = [np.hstack(tiles[row * columns : (row + 1) * columns]) for row in range(rows)]
    return np.vstack(strips)


def wipe(pictures: Sequence[Picture], labels: Sequence[VideoLabel], progress: float) -> Picture:
    """Show the first picture left of a line, which swings once as `progress` goes from 0 to 1."""
    left, right = pictures
    left_label, right_label = labels
    width = left.shape[1]
    line = round(width * (0.5 + _WIPE_SWING * math.sin(2 * math.pi * progress)))

    both = np.hstack([left[:, :line], right[:, line:]])
    both[:, max(line - 1, 0) : line + 1] = 255
    labelled = left_label.on(both, width_share=0.5)
    return right_label.on(labelled, right=True, width_share=0.5)

"""What the examples share: a loss, a loop, and a picture of the result."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw
import torch
from torch import Tensor

import volfluid as vf


def blurred_loss(ours: Tensor, target: Tensor, levels: int = 4) -> Tensor:
    """Compare two (H, W, ...) pictures at several scales. The coarse ones reach further."""
    difference = (ours - target).reshape(*ours.shape[:2], -1).permute(2, 0, 1)
    pooled = (torch.nn.functional.avg_pool2d(difference, 2**level) for level in range(levels))
    return torch.stack([one.square().mean() for one in pooled]).sum()


def minimise(loss: Callable[[int], Tensor], groups: Iterable[dict[str, Any]], steps: int) -> None:
    """Run Adam on the loss of each step, at rates that fall to zero."""
    optimiser = torch.optim.Adam(groups, betas=(0.7, 0.95), eps=1e-12)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        optimiser.zero_grad()
        (value := loss(step)).backward()
        optimiser.step()
        schedule.step()
        if step % 10 == 0:
            print(f"step {step}: loss {value.item():.3g}")


def save(path: Path, start: vf.Image, result: vf.Image, target: vf.Image) -> None:
    """Write the three side by side."""
    sheet = PIL.Image.fromarray(np.hstack([one.srgb() for one in (start, result, target)]))
    for place, label in enumerate(("start", "result", "target")):
        corner = place * sheet.width // 3 + 4, 2
        PIL.ImageDraw.Draw(sheet).text(corner, label, "white", stroke_width=1, stroke_fill="black")
    sheet.save(path)
    print(f"wrote {path}")

"""The FLIP error: how different two pictures look to someone who flips between them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def _writable_array(picture: Tensor) -> NDArray[np.float32]:
    return np.array(picture.detach().cpu().numpy(), dtype=np.float32, order="C")


def flip_map(reference: Tensor, image: Tensor) -> Tensor:
    """Return the (H, W) FLIP error between two (H, W, 3) sRGB pictures with values from 0 to 1."""
    import flip_evaluator

    errors, *_ = flip_evaluator.evaluate(
        _writable_array(reference), _writable_array(image), "LDR", applyMagma=False
    )
    return torch.from_numpy(np.array(errors)).view(reference.shape[:2])

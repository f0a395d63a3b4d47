"""Diffusion of the particles' shares of each material. Lengths are in particle spacings."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.solvers.sph.state import State
from volfluid.solvers.sph.viscosity import EXPLICIT_LIMIT

_MOST_TURNS = 300  # in one step


def diffuse_shares(
    state: State, names: list[str], laplacian: Callable[[Tensor], Tensor], amount: float
) -> None:
    """Let the attributes `names` diffuse by Fick's law, for this diffusivity times a step.

    What one particle gives, its neighbour gets, so each share's sum stays as it is.
    """
    turns = math.ceil(1.5 * amount / EXPLICIT_LIMIT)  # which keeps the shares from 0 to 1
    if turns > _MOST_TURNS:
        raise InputError(
            f"fluid.diffusivity is over {turns // _MOST_TURNS} times the limit at this spacing; "
            "lower it, or check that it is in m²/s"
        )
    for first in range(0, len(names) if len(state.x) else 0, 3):
        own = names[first : first + 3]
        shares = torch.stack([state.attributes[name] for name in (own * 3)[:3]], 1).to(state.x)
        for _ in range(turns):
            shares = shares.add(laplacian(shares), alpha=amount / turns)
        after = zip(own, shares.unbind(1), strict=False)
        state.attributes = state.attributes | {n: rows.to(state.attributes[n]) for n, rows in after}

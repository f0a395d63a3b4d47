"""TEMPORARY: what `FrameLayers` replaces."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.layers import FrameLayers
from volfluid.core.particles import Particles
from volfluid.solids.transforms import Array

_Saved = dict[str, NDArray[Any]]
_Savable = dict[str, Any]


class Plume(NamedTuple):
    """Smoke on its grid."""

    density: Tensor  # (X, Y, Z) from 0 to 1
    origin: Array  # where its first value lies
    cell_size: float
    texture: Tensor | None  # in 2D; see `Frame`

    def arrays(self) -> _Savable:
        """Return it as a stored frame has it."""
        grid = {"smoke": self.density, "origin": self.origin, "cell_size": self.cell_size}
        return grid | ({} if self.texture is None else {"texture": self.texture})

    @classmethod
    def stored_in(cls, arrays: _Saved, device: torch.device) -> "Plume | None":
        """Return the smoke of a stored frame, if it has any."""
        if "smoke" not in arrays:
            return None
        texture = torch.from_numpy(arrays["texture"]).to(device) if "texture" in arrays else None
        density = torch.from_numpy(arrays["smoke"]).to(device)
        return cls(density, arrays["origin"], float(arrays["cell_size"]), texture)


@dataclass(frozen=True)
class Instant:
    """A simulation's state as it is stored and drawn, in the world."""

    fluid: Particles | Plume
    poses: Array  # (S, 4, 4) of the solids
    # Further sets of points, each under the name of its attribute of `Frame`, such as "cubes".
    points: dict[str, Particles] = field(default_factory=dict)
    twists: Array | None = None  # see `Frame`
    probes: dict[str, Array] = field(default_factory=dict)  # see `Frame`


def as_instant(layers: FrameLayers) -> Instant:
    smoke = layers.smoke
    fluid = Plume(**vars(smoke)) if smoke else layers.liquid
    assert fluid is not None
    points = {} if layers.cubes is None else {"cubes": layers.cubes}
    return Instant(fluid, layers.solids.poses, points, layers.solids.twists, layers.probes)

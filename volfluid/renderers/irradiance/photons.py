"""Where a light's photons end. An integrator fills this record, and `caustics` makes it light."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.runtime import Floats, Vec, Vectors, func
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.shapes.hit import MISS


@dataclass
class Photons:
    """One photon for each pixel of a light's view, row by row."""

    position: Vectors  # where it lands
    normal: Vectors  # of the surface there
    throughput: Vectors  # the share of its power that arrives
    primitive: Floats  # what it lands on. It is MISS too if nothing bent it: that is direct light
    # These two make the shadow map.
    shadow_coverage: Floats  # of its pixel, by liquid or glass
    first_hit_depth: Floats  # from the light's view to where it was first bent


def empty_photons(view: View, device: torch.device) -> Photons:
    """Return photons for a kernel to fill."""
    count = view.width * view.height
    position, normal, throughput = torch.empty((3, count, 3), device=device)
    primitive, coverage, depth = torch.empty((3, count), device=device)
    return Photons(position, normal, throughput, primitive, coverage, depth)


def opaque_photons(coverage: Tensor, depth: Tensor) -> Photons:
    """Return the photons of something that lets no light through, from the light's view of it."""
    zeros = coverage.new_zeros((coverage.numel(), 3))
    lost = coverage.new_full((coverage.numel(),), MISS)
    return Photons(zeros, zeros, zeros, lost, coverage.reshape(-1), depth.reshape(-1))


@func
def photon_ray(view: View, photon: int) -> tuple[Vec, Vec]:
    """Return the origin and the direction of a photon of a light's parallel `view`."""
    return pixel_ray(view, photon % view.width + 0.5, photon // view.width + 0.5)

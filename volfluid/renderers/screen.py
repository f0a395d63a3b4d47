"""`screen`: the particles' depth, smoothed in the picture, with no volume and no mesh."""

import torch
from torch import Tensor

from volfluid.core.runtime import floats
from volfluid.core.tensors import dot, length, outer, unit
from volfluid.renderers.camera import View
from volfluid.renderers.depth_filters import normals_of, smoothed
from volfluid.renderers.image import Image
from volfluid.renderers.layers import Layer, draw_layers
from volfluid.renderers.splats import Splats, balls, draw_splats
from volfluid.renderers.stage import Stage
from volfluid.volume.anisotropy import fit_kernels

_RADIUS = 0.72  # spheres this large leave no gap in a sheet of particles
_SHRINK = 0.5  # from the support of the volume's anisotropic kernels to a splat
_FILTER_RADIUS = 2.0
_DISC = 1.1, 0.1  # its radius, and half its thickness
_EXPOSED = 0.08  # a kernel that moves this far from its particle lies at the surface


def _splats(stage: Stage, points: Tensor) -> tuple[Splats, Tensor]:
    """Return the splats, and where that is known the way from each into the liquid."""
    if not (stage.scene.render.anisotropic or stage.submerged) or len(points) == 0:
        return balls(points, _RADIUS), torch.zeros_like(points)
    kernels = fit_kernels(points, points, torch.ones_like(points[:, 0]), 1.0, "compiled")
    shaped = Splats(
        *map(floats, (kernels.centre, kernels.diagonal / _SHRINK**2, kernels.mixed / _SHRINK**2))
    )
    return shaped if stage.scene.render.anisotropic else balls(
        points, _RADIUS
    ), kernels.centre - points


def _way_out(stage: Stage, x: Tensor, inward: Tensor) -> Splats:
    """Return flat discs on the surface through which rays from the camera leave for the air."""
    leaving = (length(inward) > _EXPOSED) & (dot(inward, x - stage.tensor(stage.view.position)) < 0)
    leaving &= (x[:, 1] > stage.props.floor_height + 2) | (inward[:, 1] < 0.7 * length(inward))
    for solid in stage.solids:
        distance, normal = solid.distance(x)
        leaving &= (distance > 2) | (dot(inward, normal) < 0.7 * length(inward))
    normal = -unit(inward[leaving])
    form = outer(normal) * _DISC[1] ** -2
    return Splats(x[leaving] + 0.6 * normal, form[:, :3] + _DISC[0] ** -2, form[:, 3:].contiguous())


def screen(stage: Stage) -> Image:
    splats, inward = _splats(stage, stage.local_points(stage.frame.particles.positions))
    settings = stage.scene.render
    radius = settings.filter_radius / stage.spacing if settings.filter_radius else _FILTER_RADIUS

    def layer(view: View, submerged: bool) -> Layer:
        shown = _way_out(stage, splats.centre, inward) if submerged else splats
        drawn = draw_splats(view, shown)
        depth = smoothed(view, drawn.depth.view(-1), settings.filter, radius)
        normal = normals_of(view, depth).view(view.height, view.width, 3)
        return Layer(
            depth.view_as(drawn.depth),
            normal,
            _even(drawn.thickness, drawn.coverage, view, stage),
            drawn.coverage,
        )

    return draw_layers(stage, layer)


def _even(thickness: Tensor, coverage: Tensor, view: View, stage: Stage) -> Tensor:
    """Average the thickness over about a spacing, since single particles show in it."""
    pixels = view.focal if view.parallel else 1 / stage.pixel
    width = 2 * min(round(0.7 * pixels), (min(thickness.shape) - 1) // 2) + 1
    both = torch.stack([thickness, coverage])
    for axis in (1, 2):
        margins = (0, 0) * (2 - axis) + (width // 2 + 1, width // 2)
        running = torch.nn.functional.pad(both, margins).cumsum(axis)
        both = running.narrow(axis, width, both.shape[axis]) - running.narrow(
            axis, 0, both.shape[axis]
        )
    return both[0].clamp_min(0) / both[1].clamp_min(1.0)

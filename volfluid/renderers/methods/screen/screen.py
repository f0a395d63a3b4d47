"""`screen`: the particles' depth, smoothed in the picture, with no volume and no mesh."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from volfluid.core.crowding import require_uncrowded
from volfluid.core.maths.tensors import dot, length, outer, unit
from volfluid.core.neighbours.grid import sort_by_cell
from volfluid.renderers.cameras.view import View
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.gbuffer import GBuffer, make_gbuffer, shade_deferred
from volfluid.renderers.deferred.splats import Splats, balls, draw_splats
from volfluid.renderers.method import Method
from volfluid.renderers.methods.screen.depth_filters import evened, normals_of, smoothed
from volfluid.volume.splatting.anisotropy import fit_ellipsoids, fit_sized_ellipsoids

DepthFilter = Callable[[Tensor, Tensor], Tensor]  # of the depth, and the width of each pixel there
_RADIUS = 0.72  # spheres this large leave no gap in a sheet of particles
_SHRINK = 0.5  # from the support of the volume's anisotropic kernels to a splat
_FILTER_RADIUS = 2.0
_DISC = 1.1, 0.1  # its radius, and half its thickness
_EXPOSED = 0.08  # a kernel that moves this far from its particle lies at the surface


def _splats(context: RenderContext, points: Tensor) -> tuple[Splats, Tensor]:
    """Return the splats, and where that is known the way from each into the liquid."""
    sizes = context.prepared.particle_sizes
    if not (context.scene.render.anisotropic or context.submerged) or len(points) == 0:
        return balls(points, _RADIUS, sizes), torch.zeros_like(points)
    require_uncrowded(points, 1.0)
    rest = points.new_ones(len(points)), 1.0
    if sizes is None:
        # In the order of their cells, the threads draw in different parts of the picture.
        points = points.index_select(0, sort_by_cell(points)[0])
        kernels = fit_ellipsoids(points, points, *rest, "compiled")
    else:
        kernels = fit_sized_ellipsoids(points, points, sizes, *rest, "compiled")
    shaped = kernels.centre, kernels.diagonal / _SHRINK**2, kernels.mixed / _SHRINK**2
    is_shaped = context.scene.render.anisotropic
    splats = Splats(*shaped) if is_shaped else balls(points, _RADIUS, sizes)
    return splats, kernels.centre - points


def _way_out(context: RenderContext, x: Tensor, inward: Tensor) -> Splats:
    """Return flat discs on the surface through which rays from the camera leave for the air."""
    leaving = (length(inward) > _EXPOSED) & (dot(inward, x - context.eye) < 0)
    leaving &= (x[:, 1] > context.prepared.geometry.floor_height + 2) | (
        inward[:, 1] < 0.7 * length(inward)
    )
    for solid in context.prepared.opaque_solids:
        distance, normal = solid.distance(x)
        leaving &= (distance > 2) | (dot(inward, normal) < 0.7 * length(inward))
    normal = -unit(inward[leaving])
    form = outer(normal) * _DISC[1] ** -2
    return Splats(x[leaving] + 0.6 * normal, form[:, :3] + _DISC[0] ** -2, form[:, 3:].contiguous())


def _filtered(view: View, depth: Tensor, spacing: float, own_filter: DepthFilter) -> Tensor:
    """Apply a user's filter, which works in metres. It cannot change which pixels show liquid."""
    metres = torch.where(depth > 0, depth * spacing, torch.inf)
    pixel = (torch.full_like(depth, spacing) if view.parallel else metres) / view.focal
    return torch.where(depth > 0, own_filter(metres, pixel) / spacing, 0.0).contiguous()


def _draw(context: RenderContext, own_filter: DepthFilter | None = None) -> RawImage:
    prepared, settings = context.prepared, context.scene.render
    splats, inward = _splats(context, prepared.local_points(prepared.frame.particles.positions))
    radius = settings.filter_radius / prepared.spacing if settings.filter_radius else _FILTER_RADIUS

    def gbuffer(view: View, submerged: bool) -> GBuffer:
        shown = _way_out(context, splats.centre, inward) if submerged else splats
        drawn = draw_splats(view, shown, None if submerged else prepared.particle_sizes)
        if own_filter:
            depth = _filtered(view, drawn.depth, prepared.spacing, own_filter).view(-1)
        else:
            depth = smoothed(view, drawn.depth.view(-1), settings.filter, radius)
        normal = normals_of(view, depth)
        # Single particles show in the thickness, so it is averaged over about a spacing.
        reach = round(0.7 * (view.focal if view.parallel else 1 / prepared.pixel))
        thickness = evened(view, drawn.thickness, drawn.coverage, reach)
        return make_gbuffer(depth, normal, thickness, drawn.coverage)

    return shade_deferred(context, gbuffer)


_READS = "material", "render.filter", "render.anisotropic"
METHOD = Method(_draw, "particles", reads=_READS, refracts=True)


def with_filter(own_filter: DepthFilter) -> Method:
    """Return `screen` with another depth filter."""
    return METHOD._replace(draw=functools.partial(_draw, own_filter=own_filter))

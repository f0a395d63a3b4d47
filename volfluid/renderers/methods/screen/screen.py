"""`screen`: the particles' depth, smoothed in the picture, with no volume and no mesh."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, length, symmetric_outer, unit
from volfluid.core.neighbours.grid import sort_by_cell
from volfluid.core.statistics.crowding import require_uncrowded
from volfluid.renderers.cameras.view import View
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.gbuffer import GBuffer, make_gbuffer
from volfluid.renderers.deferred.shading import shade_deferred
from volfluid.renderers.deferred.splats import Splats, balls, draw_splats
from volfluid.renderers.method import Method
from volfluid.renderers.methods.screen.depth_filters import DEPTH_FILTERS
from volfluid.renderers.methods.screen.depth_maps import covered_mean, normals_of
from volfluid.volume.splatting.anisotropy import fit_ellipsoids, fit_sized_ellipsoids

# A user's filter. It takes the depth in metres, and the width of each pixel there.
UsersFilter = Callable[[Tensor, Tensor], Tensor]

# Lengths are in spacings. All but the first are chosen by eye.
_BALL_RADIUS = 0.72  # just over half a square's diagonal, so a sheet of particles has no gap
_KERNEL_TO_SPLAT = 0.5  # a splat's size over the support of the volume's anisotropic kernel
_THICKNESS_BLUR = 0.7  # to each side, or single particles would show in the thickness
# The discs that stand for the surface, seen from under it.
_DISC_RADIUS = 1.1
_DISC_HALF_THICKNESS = 0.1
_DISC_LIFT = 0.6  # from its splat's centre
_SURFACE_SHIFT = 0.08  # a kernel that moves this far from its particle lies at the surface
_WALL_DISTANCE = 2  # within it, a surface that faces a wall is taken to be wet
_FACING_COSINE = 0.7


def _draw(context: RenderContext, users_filter: UsersFilter | None = None) -> RawImage:
    """Splat the particles, smooth their depth, and shade the surface that it describes."""
    prepared = context.prepared
    render = context.settings.render
    splats, inward = _particle_splats(context)

    def gbuffer(view: View, submerged: bool) -> GBuffer:
        """Return the smoothed surface as the camera or a light sees it."""
        if submerged:
            drawn = draw_splats(view, _surface_discs(context, splats.centre, inward))
        else:
            drawn = draw_splats(view, splats, prepared.particle_sizes)

        if users_filter is None:
            smooth = DEPTH_FILTERS[render.filter]
            depth = smooth(view, drawn.depth.view(-1), render.filter_radius / prepared.spacing)
        else:
            depth = _apply_users_filter(users_filter, view, drawn.depth, prepared.spacing)

        pixels_per_spacing = view.focal if view.parallel else 1 / prepared.pixel_width
        reach = round(_THICKNESS_BLUR * pixels_per_spacing)
        thickness = covered_mean(view, drawn.thickness, drawn.coverage, reach)
        return make_gbuffer(depth, normals_of(view, depth), thickness, drawn.coverage)

    return shade_deferred(context, gbuffer)


def _particle_splats(context: RenderContext) -> tuple[Splats, Tensor]:
    """Return a splat for each particle, and the (N, 3) shift of its kernel into the liquid.

    The kernels are fitted only if they shape the splats, or if the camera is in the liquid.
    """
    prepared = context.prepared
    points = prepared.local_points(prepared.frame.particles.positions)
    sizes = prepared.particle_sizes
    is_anisotropic = context.settings.render.anisotropic
    if not (is_anisotropic or context.submerged) or len(points) == 0:
        return balls(points, _BALL_RADIUS, sizes), torch.zeros_like(points)

    require_uncrowded(points, 1.0)
    volumes = points.new_ones(len(points))
    if sizes is None:
        # In the order of their cells, the threads draw in different parts of the picture.
        order, _cells = sort_by_cell(points)
        points = points.index_select(0, order)
        kernels = fit_ellipsoids(points, points, volumes, 1.0, "compiled")
    else:
        kernels = fit_sized_ellipsoids(points, points, sizes, volumes, 1.0, "compiled")

    inward = kernels.centre - points
    if not is_anisotropic:
        return balls(points, _BALL_RADIUS, sizes), inward
    shrink = _KERNEL_TO_SPLAT**2
    return Splats(kernels.centre, kernels.diagonal / shrink, kernels.mixed / shrink), inward


def _surface_discs(context: RenderContext, centres: Tensor, inward: Tensor) -> Splats:
    """Return flat discs on the surface through which rays from the camera leave for the air."""
    prepared = context.prepared
    shift = length(inward)
    faces_away = dot(inward, centres - context.eye) < 0
    is_exit = (shift > _SURFACE_SHIFT) & faces_away

    is_over_floor = centres[:, 1] > prepared.geometry.floor_height + _WALL_DISTANCE
    is_exit &= is_over_floor | (inward[:, 1] < _FACING_COSINE * shift)
    for solid in prepared.opaque_solids:
        distance, normal = solid.distance(centres)
        is_exit &= (distance > _WALL_DISTANCE) | (dot(inward, normal) < _FACING_COSINE * shift)

    outward = -unit(inward[is_exit])
    flattening = symmetric_outer(outward) * _DISC_HALF_THICKNESS**-2
    return Splats(
        centre=centres[is_exit] + _DISC_LIFT * outward,
        diagonal=flattening[:, :3] + _DISC_RADIUS**-2,
        mixed=flattening[:, 3:].contiguous(),
    )


def _apply_users_filter(
    users_filter: UsersFilter, view: View, depth: Tensor, spacing: float
) -> Tensor:
    """Return the flat depth after a filter in metres. It cannot change which pixels show liquid."""
    is_liquid = depth > 0
    metres = torch.where(is_liquid, depth * spacing, torch.inf)
    if view.parallel:
        pixel_width = torch.full_like(depth, spacing) / view.focal
    else:
        pixel_width = metres / view.focal
    smoothed = users_filter(metres, pixel_width) / spacing
    return torch.where(is_liquid, smoothed, 0.0).contiguous().view(-1)


METHOD = Method(
    _draw,
    needs="particles",
    reads=("material", "render.filter", "render.anisotropic"),
    refracts=True,
    version=3,
)


def with_filter(users_filter: UsersFilter) -> Method:
    """Return `screen` with another depth filter."""
    return METHOD._replace(draw=functools.partial(_draw, users_filter=users_filter))

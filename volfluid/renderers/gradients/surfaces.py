"""The surfaces at the ends of path segments, and the bounces off them, to the first order."""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.pytorch.autograd import zero_with_gradient
from volfluid.renderers.gradients.field import sample_level_set
from volfluid.renderers.gradients.finite_differences import solid_normal_jacobians
from volfluid.renderers.gradients.path_segments import PathSegments
from volfluid.renderers.gradients.vectors import dot, perpendicular_part
from volfluid.renderers.integrators.whitted.segments import METAL_ETA
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import LIQUID_SURFACE, MISS

_FLAT = 1e-6  # a gradient of the fill, per spacing, below which the surface has no place


class EndSurfaces(NamedTuple):
    """The surface at each segment's end. The two changes are zeros with the volume's graph."""

    geometric_normal: Tensor  # unit, or zero in the sky
    displacement: Tensor  # (N,) how far the surface moves along that
    normal_change: Tensor  # of the shading normal, if the hit stays in place
    normal_jacobian: Tensor  # (3, 3, N) and its change as the hit moves along each axis


def end_surfaces(prepared: PreparedFrame, padded: Tensor, segments: PathSegments) -> EndSurfaces:
    """Return how the surfaces depend on the `padded` bricks of the frame's narrow band."""
    solids = EndSurfaces(
        geometric_normal=torch.where(segments.primitive == MISS, 0.0, segments.normal),
        displacement=torch.zeros_like(segments.distance),
        normal_change=torch.zeros_like(segments.normal),
        normal_jacobian=solid_normal_jacobians(segments.lit_world.traceable, segments.log),
    )
    on_liquid = (segments.primitive == LIQUID_SURFACE).nonzero()[:, 0]
    if not len(on_liquid):
        return solids

    fill = sample_level_set(prepared, padded, segments.end_point.index_select(1, on_liquid))
    steepness = dot(fill.gradient, fill.gradient).sqrt()
    length_per_fill = (steepness > _FLAT) / steepness.clamp_min(_FLAT)

    # The shading normal is the spline's gradient times `to_normal`. Where the liquid lies flush
    # against a tank's wall it is the wall's instead, and does not change.
    normal = segments.normal.index_select(1, on_liquid)
    spline_gradient = fill.spline_gradient.detach()
    to_normal = -dot(spline_gradient, spline_gradient).clamp_min(1e-12).rsqrt()
    is_along_axis = normal.abs().amax(0) >= 1
    is_the_splines = to_normal * dot(spline_gradient, normal) > 1 - 1e-5
    to_normal = torch.where(is_along_axis & ~is_the_splines, 0.0, to_normal)

    normal_change = perpendicular_part(zero_with_gradient(fill.spline_gradient) * to_normal, normal)
    jacobian = [perpendicular_part(row * to_normal, normal) for row in fill.spline_hessian]
    return EndSurfaces(
        solids.geometric_normal.index_copy(1, on_liquid, fill.gradient * -length_per_fill),
        solids.displacement.index_copy(
            0, on_liquid, zero_with_gradient(fill.value) * length_per_fill
        ),
        solids.normal_change.index_copy(1, on_liquid, normal_change),
        solids.normal_jacobian.contiguous().index_copy_(2, on_liquid, torch.stack(jacobian)),
    )


def _fresnel(
    cos_in: Tensor, eta: Tensor, is_transmitted: Tensor, has_all_light: Tensor
) -> tuple[Tensor, Tensor]:
    """Return `Bounces.normal_part` and `Bounces.share`. It is the twin of `fresnel_dielectric`."""
    cos_out = (1 - eta * eta * (1 - cos_in * cos_in)).clamp_min(1e-8).sqrt()
    r_s = (eta * cos_in - cos_out) / (eta * cos_in + cos_out)
    r_p = (cos_in - eta * cos_out) / (cos_in + eta * cos_out)
    reflectance = 0.5 * (r_s * r_s + r_p * r_p)

    share = torch.where(is_transmitted, 1 - reflectance, reflectance)
    share = share.masked_fill(has_all_light, 1.0)
    normal_part = torch.where(is_transmitted, eta * cos_in - cos_out, 2 * cos_in)
    return normal_part, torch.where(is_transmitted, share * eta * eta, share)


class Bounces(NamedTuple):
    """How each segment starts from its parent, and the derivatives of that.

    Its direction is `incident_part` x `incident` + `normal_part` x `facing_normal`, and it gets a
    `share` of its parent's weight. `x_by_cos` is the derivative of x by the cosine of incidence,
    and `x_by_ior` that by the logarithm of the liquid's index.
    """

    incident: Tensor  # the parent's direction
    facing_normal: Tensor  # on the parent's side
    side: Tensor  # (N,) 1 where that is the outward normal, and else -1
    incident_part: Tensor
    normal_part: Tensor
    share: Tensor
    normal_part_by_cos: Tensor
    log_share_by_cos: Tensor
    direction_by_ior: Tensor
    log_share_by_ior: Tensor

    def rows(self, rows: slice) -> "Bounces":
        return Bounces._make(values[..., rows] for values in self)


def bounces_of(segments: PathSegments) -> Bounces:
    """Return the bounce at each segment's start. Those from the camera get meaningless values."""
    incident = segments.direction.index_select(1, segments.parent)
    normal = segments.normal.index_select(1, segments.parent)
    cosine = dot(incident, normal)
    side = -cosine.sign()
    logged_eta = segments.eta[segments.parent]
    eta = logged_eta.abs().clamp_min(1e-3)
    has_all_light = segments.is_merged | (logged_eta == METAL_ETA)

    with torch.enable_grad():
        cos_in = cosine.abs().requires_grad_()
        log_eta_change = torch.zeros_like(eta).requires_grad_()
        variables = cos_in, log_eta_change
        normal_part, share = _fresnel(
            cos_in, eta * (1 + log_eta_change), segments.is_transmitted, has_all_light
        )
        normal_part_by_cos, normal_part_by_eta = torch.autograd.grad(
            normal_part.sum(), variables, retain_graph=True
        )
        log_share_by_cos, log_share_by_eta = torch.autograd.grad(
            share.clamp_min(1e-6).log().sum(), variables
        )

    facing_normal = normal * side
    incident_part_by_eta = eta.where(segments.is_transmitted, 0.0)
    direction_by_eta = facing_normal * normal_part_by_eta + incident * incident_part_by_eta
    eta_by_ior = segments.eta_exponent[segments.parent]
    return Bounces(
        incident=incident,
        facing_normal=facing_normal,
        side=side,
        incident_part=eta.where(segments.is_transmitted, 1.0),
        normal_part=normal_part.detach(),
        share=share.detach(),
        normal_part_by_cos=normal_part_by_cos,
        log_share_by_cos=log_share_by_cos,
        direction_by_ior=direction_by_eta * eta_by_ior,
        log_share_by_ior=log_share_by_eta * eta_by_ior,
    )

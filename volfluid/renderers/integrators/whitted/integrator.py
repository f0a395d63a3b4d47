"""The loop of the Whitted integrator (Whitted, 1980), and the ways to launch it.

A ray splits into a reflection and a transmission at each specular surface. Diffuse surfaces end a
branch, and take their light from the irradiance maps.
"""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

from torch import Tensor

from volfluid.core.maths.inline import pcg_hash
from volfluid.core.maths.tensors import exclusive_cumsum
from volfluid.core.runtime import EITHER, Cost, InOut, Static, Vec, func, kernel, qd, schedule
from volfluid.core.runtime.watching import watchers
from volfluid.renderers.bsdfs.bsdf import BSDF, Lobes
from volfluid.renderers.bsdfs.dispatch import sample_bsdf
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.integrators.branch_stack import empty_stack
from volfluid.renderers.integrators.whitted.rays import (
    RayBatch,
    TracedRays,
    WhittedSettings,
    ray_of,
)
from volfluid.renderers.integrators.whitted.segments import (
    SegmentLog,
    empty_log,
    log_end,
    log_segment,
    log_split,
    no_log,
)
from volfluid.renderers.integrators.whitted.shading import (
    absorbing_length,
    cross_medium,
    sees_glint,
    shade_end,
    shade_rough,
)
from volfluid.renderers.integrators.whitted.tree import (
    Branch,
    RayTree,
    new_tree,
    pop_branch,
    record_first_liquid_hit,
    root_branch,
    split_branch,
)
from volfluid.renderers.intersect import intersect
from volfluid.renderers.irradiance.final_gathering import Gatherer
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.lights.sky import Sky
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.samplers.sobol import sobol_2d
from volfluid.renderers.shapes.hit import Hit
from volfluid.renderers.world.materials import Materials, bsdf_at
from volfluid.renderers.world.traceable import Traceable, World

_WATCHED_RAYS = 32_768  # in one launch, where the work may be given up between two

# For gathering diffuse light. With `unbent_below` over 1, the weaker branch of every split goes on
# unbent.
_GATHERING = WhittedSettings(
    bounces=5, unbent_below=2.0, spread=0.5, shows_lights=0, defers_checker=0
)


@func
def _trace_tree(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    settings: WhittedSettings,
    rays: RayBatch,
    index: int,
    keeps_log: Static,
    log: SegmentLog,
) -> RayTree:
    """Sum the radiance over the branches of ray `index`, depth first."""
    tree = new_tree(settings)
    stack = empty_stack()
    branch = root_branch(settings, ray_of(rays, index))
    while True:
        # Go to the next surface, through the medium.
        arriving = branch  # a copy, for the log
        sees_dielectrics = branch.bounces_left > 0
        hit = intersect(world, features, branch.ray, sees_dielectrics)
        length = absorbing_length(tree, branch, hit)
        radiance = cross_medium(world.materials, features, light, tree, branch, hit, length)

        # Split at a specular surface, and go on with the stronger branch.
        bsdf = _bsdf_within_budget(world.materials, features, branch, hit)
        if bsdf.has_reflection:
            radiance += shade_rough(world, features, light, settings, tree, branch, hit, bsdf)
            settles_geometry = record_first_liquid_hit(settings, tree, branch, hit, bsdf)
            if settles_geometry and not settings.wants_radiance:
                break
            lobes = _sample_lobes(features, settings, rays, index, branch, bsdf)
            is_dense = light.subsurface.is_dense
            split_branch(
                world.materials, features, settings, is_dense, tree, stack, branch, hit, bsdf, lobes
            )

        # Any other surface ends the branch, as the sky does. So does the base under a coat.
        ends_here = _ends_branch(bsdf)
        if ends_here:
            radiance += shade_end(world, features, light, sky, settings, tree, branch, hit)

        _add_segment(
            keeps_log, log, settings, index, tree, arriving, branch, hit, bsdf, length, radiance
        )

        if ends_here:
            if stack.size == 0:
                break
            branch = pop_branch(tree, stack)
    return tree


@func
def _ends_branch(bsdf: BSDF) -> int:
    """Tell whether a branch is shaded at a hit: on a diffuse base, which a miss has too."""
    return bsdf.has_diffuse


@func
def _bsdf_within_budget(materials: Materials, features: Static, branch: Branch, hit: Hit) -> BSDF:
    """Return the BSDF at a hit. To a branch with no bounces left, metal and plastic are diffuse.

    Such a branch never hits liquid or glass, since it passes through them.
    """
    bsdf = bsdf_at(materials, features, branch.ray, hit)
    if branch.bounces_left == 0:
        bsdf.has_reflection = 0
        bsdf.has_diffuse = 1
    return bsdf


@func
def _sample_lobes(
    features: Static,
    settings: WhittedSettings,
    rays: RayBatch,
    index: int,
    branch: Branch,
    bsdf: BSDF,
) -> Lobes:
    """Sample the BSDF. On a rough surface, the rays of one pixel share out the facets.

    The pixel's direction seeds their numbers, so it keeps them while the camera stands still.
    """
    u = 0.0
    v = 0.0
    if qd.static(features.has_roughness):
        if bsdf.alpha > 0.0:
            place_in_pixel = index % settings.rays_per_pixel
            bits = qd.bit_cast(rays.directions[index - place_in_pixel], qd.u32)
            key = pcg_hash(bits.x ^ pcg_hash(bits.z)) ^ qd.u32(branch.bounces_left)
            u, v = sobol_2d(key, place_in_pixel)
    return sample_bsdf(features, bsdf, branch.ray.direction, u, v)


@func
def _add_segment(
    keeps_log: Static,
    log: SegmentLog,
    settings: WhittedSettings,
    index: int,
    tree: InOut[RayTree],
    arriving: Branch,
    shaded: Branch,
    hit: Hit,
    bsdf: BSDF,
    length: float,
    radiance: Vec,
) -> None:
    """Add a segment to the tree of ray `index` and to any log, with its branch before and after."""
    if qd.static(keeps_log):
        log.counts[index] = tree.segments + 1
        if log.has_rows:
            row = log_segment(log, index, tree.segments, arriving, hit, length, radiance)
            if bsdf.has_reflection:
                log_split(log, row, arriving.ray.medium, bsdf)
            if _ends_branch(bsdf):
                log_end(log, row, shaded, sees_glint(settings, shaded))
    tree.radiance += radiance
    tree.segments += 1


@kernel(features=(Features.NONE, *combinations_to_check(~Features.NONE)), keeps_log=EITHER)
def _trace(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    settings: WhittedSettings,
    rays: RayBatch,
    out: TracedRays,
    keeps_log: Static,
    log: SegmentLog,
) -> None:
    """Trace each of the `rays`. With `keeps_log`, also write their segments to the `log`."""
    schedule(Cost.HEAVY)
    for index in range(rays.directions.shape[0]):
        tree = _trace_tree(world, features, light, sky, settings, rays, index, keeps_log, log)
        out.color[index] = tree.radiance
        out.liquid_normal[index] = tree.liquid_normal
        out.liquid_distance[index] = tree.liquid_distance
        out.label[index] = float(tree.label)
        out.checker_gain[index] = tree.checker_gain
        out.checker_place[2 * index] = tree.checker_place.x
        out.checker_place[2 * index + 1] = tree.checker_place.y


def trace(
    traceable: Traceable, light: Lighting, sky: Sky, settings: WhittedSettings, rays: RayBatch
) -> TracedRays:
    """Return what the `rays` see."""
    out = TracedRays.empty(rays)
    log = no_log(rays.directions.device)
    if not watchers or len(rays.origins) > 1:
        _trace(*traceable, light, sky, settings, rays, out, False, log)
        return out

    step = _WATCHED_RAYS // settings.rays_per_pixel * settings.rays_per_pixel
    for first in range(0, len(rays.directions), step):
        some_rays = rays.part(first, first + step)
        some_out = out.part(first, first + step)
        _trace(*traceable, light, sky, settings, some_rays, some_out, False, log)
    return out


def trace_with_log(
    traceable: Traceable, light: Lighting, sky: Sky, settings: WhittedSettings, rays: RayBatch
) -> tuple[SegmentLog, Tensor]:
    """Return all segments of N `rays`, and their (N, 3) colours. A first pass counts them."""
    out = TracedRays.empty(rays)
    counting = empty_log(rays.media.new_zeros(len(rays.directions)), 0)
    _trace(*traceable, light, sky, settings, rays, out, True, counting)

    first_rows = exclusive_cumsum(counting.counts)
    log = empty_log(first_rows[:-1].clone(), int(first_rows[-1]))
    _trace(*traceable, light, sky, settings, rays, out, True, log)
    return log, out.color


def _diffuse_radiance(traceable: Traceable, light: Lighting, sky: Sky, *rays: Tensor) -> Tensor:
    radiance: Tensor = trace(traceable, light, sky, _GATHERING, RayBatch(*rays)).color
    return radiance


def gatherer(prepared: PreparedFrame, traceable: Traceable) -> Gatherer:
    """Return this integrator in the form that `gather_ambient` takes."""
    return Gatherer(prepared, traceable, _diffuse_radiance)

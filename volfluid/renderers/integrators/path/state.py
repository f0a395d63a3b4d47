"""A pass of samples, the state of one path, and how a path starts."""

from dataclasses import dataclass

from volfluid.core.maths.inline import max_component, pcg_hash
from volfluid.core.runtime import InOut, Ints, Vec, Vectors, func, qd, struct, vec
from volfluid.renderers.cameras.view import View, lens_ray
from volfluid.renderers.integrators.branch_stack import BranchStack
from volfluid.renderers.lights.sky import DIRECT, MIRRORED
from volfluid.renderers.samplers.roulette import russian_roulette
from volfluid.renderers.samplers.sampler import Sampler
from volfluid.renderers.shapes.hit import Ray

# The sampler's dimensions at the camera.
_PIXEL_DIMENSION = 0
_LENS_DIMENSION = 3

# A path's footprint, over the width of a pixel at its distance. The jitter of the samples filters
# textures already, so this only has to calm them far away.
FOOTPRINT = 0.3

_ANISOTROPIC_SCATTERINGS = 12  # after these, a walk has forgotten the way that it came in


@dataclass
class SamplePass:
    """Some samples of every pixel, for one of the picture's two independent halves."""

    seed: int  # of the half's samplers
    number: int  # from 1; it seeds this pass's photons
    samples_per_pixel: int  # the greatest of its `counts`
    photon_samples: int  # the samples that its photons suffice for; their pitch goes as 1 / √this
    done: Ints  # (H x W,) each pixel's samples so far
    counts: Ints  # (H x W,) and in this pass
    radiance: Vectors  # (H x W, 3) the half's sum, which this pass adds to
    coverage: Vectors  # (H x W, 3) the sums of `PathState.coverage`, likewise
    is_cut_out: int  # 1 to leave out the sky and the floor where the camera sees them directly


@struct
class RandomWalk:
    """What a path has done within a liquid that scatters."""

    mis_weights: Vec  # of the colour channels; see `media.homogeneous`
    scatterings: int
    scatterings_since_surface: int
    surface_point: Vec  # where it left the last surface
    surface_normal: Vec  # there, pointing away from the side that it left on


@struct
class PathState:
    """One path from the camera, up to the origin of its `ray`."""

    ray: Ray
    throughput: Vec
    radiance: Vec  # that it has found so far
    # Three counts for the masks: it is on the liquid; it is on the liquid or a solid; and it is
    # known whether it is on the liquid, which it is not for a path that glass has reflected.
    coverage: Vec
    sampler: Sampler
    walk: RandomWalk

    is_alive: int
    surface_hits: int
    travelled: float
    is_diffuse: int  # whether it has scattered diffusely, at a surface or in a medium
    is_seen_directly: int  # whether it has only passed through glass since the camera
    lobe_probability: float  # of its specular choices so far, which `glint_along` divides out
    blur: float  # the root of the sum of α² over the rough surfaces that it has met
    sky_part: int  # the version of the sky that it sees; AMBIENT once the lights were sampled


@func
def is_isotropic(walk: RandomWalk) -> int:
    """Tell whether a walk in a dense liquid may go on `without_forward_scattering`.

    Its flights are then longer, and so fewer.
    """
    return int(walk.scatterings >= _ANISOTROPIC_SCATTERINGS)


@func
def camera_ray(view: View, pixel: int, sampler: Sampler, medium: int) -> Ray:
    """Return the ray of one sample of a pixel, from a point of the lens."""
    x, y = sampler.stratified_2d(_PIXEL_DIMENSION)
    lens_u = 0.0
    lens_v = 0.0
    if view.aperture > 0.0:
        lens_u, lens_v = sampler.stratified_2d(_LENS_DIMENSION)
    column = pixel % view.width + x
    row = pixel // view.width + y
    origin, direction = lens_ray(view, column, row, lens_u, lens_v)
    return Ray(origin, direction.normalized(), medium)


@func
def new_path(ray: Ray, sampler: Sampler) -> PathState:
    """Return a path that starts at the camera."""
    return PathState(
        ray=ray,
        throughput=vec(1.0),
        radiance=vec(0.0),
        coverage=vec(0.0),
        sampler=sampler,
        walk=RandomWalk(vec(1 / 3), 0, 0, ray.origin, -ray.direction),
        is_alive=1,
        surface_hits=0,
        travelled=0.0,
        is_diffuse=0,
        is_seen_directly=1,
        lobe_probability=1.0,
        blur=0.0,
        sky_part=DIRECT,
    )


@func
def push_split(
    stack: InOut[BranchStack], path: PathState, ray: Ray, factor: Vec, probability: float
) -> None:
    """Push a path that splits off along `ray`, which it did with a `probability`.

    Only paths that have met nothing but smooth, specular surfaces split.
    """
    seed = path.sampler.key >> 8  # a float holds 24 bits exactly
    extras = path.travelled, path.lobe_probability * probability, path.surface_hits, seed, 0.0
    stack.push(ray, path.throughput * factor, extras)


@func
def pop_split(stack: InOut[BranchStack], pixel_sampler: Sampler) -> PathState:
    """Return the path that was pushed last, with numbers of its own."""
    ray, throughput, extras = stack.pop()
    travelled, probability, surface_hits, seed, _spare = extras
    sampler = Sampler(pcg_hash(pixel_sampler.key ^ qd.u32(seed)), pixel_sampler.index)

    path = new_path(ray, sampler)
    path.throughput = throughput
    path.travelled = travelled
    path.lobe_probability = probability
    path.surface_hits = int(surface_hits)
    path.is_seen_directly = 0
    path.sky_part = MIRRORED
    return path


@func
def throughput_in_air(path: PathState, ior: float) -> float:
    """Return how much a path in a medium of this index matters, by its largest channel."""
    return float(max_component(path.throughput) * ior**2)


@func
def play_roulette(path: InOut[PathState], ior: float, u: float) -> None:
    """End a faint path by the uniform number `u`, or else make it stronger."""
    path.throughput *= russian_roulette(throughput_in_air(path, ior), u)
    path.is_alive = int(max_component(path.throughput) > 0.0)

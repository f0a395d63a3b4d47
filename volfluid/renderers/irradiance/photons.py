"""Trace a light's photons through liquid and glass, and off metal. `caustics` makes them light."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import pcg_hash
from volfluid.core.runtime import Cost, Floats, Static, Vec, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.bsdfs.materials import branches, is_dielectric, is_specular
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.features import EXTRAS, WITH_LIQUID
from volfluid.renderers.intersect import intersect
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.media.mixture import is_mixed, mean_medium
from volfluid.renderers.samplers.independent import to_unit
from volfluid.renderers.shapes.hit import AIR, LIQUID, MISS, Ray, hit_point
from volfluid.renderers.shapes.intersect import Traceable, World
from volfluid.renderers.subsurface.beams import BeamSums, deposit_beam
from volfluid.renderers.world.materials import medium_of

_MOST_BOUNCES = 32
# Seeds that choose no branch at random.
STRONGEST, FIRST_MIRRORED = 0, -1


@dataclass
class Photons:
    """Where a light's rays end. There is one for each pixel of the light's view, row by row."""

    position: Vectors
    normal: Vectors  # of the surface there
    power: Vectors  # the share that arrives
    primitive: Floats  # what it lands on; MISS too where nothing bent it, as direct light
    coverage: Floats  # of its pixel, by liquid or glass
    depth: Floats  # from the light's camera to where it was first bent, along the view's axis


def empty_photons(view: View, device: torch.device) -> Photons:
    count = view.width * view.height
    return Photons(
        *torch.empty((3, count, 3), device=device), *torch.empty((3, count), device=device)
    )


def opaque_photons(coverage: Tensor, depth: Tensor) -> Photons:
    """Return the photons of something that lets no light through, from the light's view of it."""
    nothing = coverage.new_zeros((coverage.numel(), 3))
    lost = torch.full_like(nothing[:, 0], MISS).contiguous()
    return Photons(nothing, nothing, nothing, lost, coverage.reshape(-1), depth.reshape(-1))


@kernel(shapes=WITH_LIQUID)
def _trace_photons(
    world: World, shapes: Static, view: View, each: Vec, seed: int, beams: BeamSums, out: Photons
) -> None:
    """Follow a photon from each pixel of a light's `view` to the first diffuse surface.

    In a medium that scatters it also adds to the `beams`, where `each` photon starts with a power.
    """
    schedule(Cost.HEAVY, loops_atomics=True)
    for photon in range(view.width * view.height):
        end, direction = pixel_ray(view, photon % view.width + 0.5, photon // view.width + 0.5)
        ray, power, depth, coverage = Ray(end, direction, AIR), vec(1.0), 0.0, 0
        normal, primitive = vec(0.0), MISS
        key = pcg_hash(pcg_hash(qd.u32(seed)) + qd.u32(photon))
        for bounce in range(_MOST_BOUNCES):
            hit = intersect(world, shapes, ray, True)
            normal, primitive = hit.normal, hit.primitive
            if primitive == MISS:
                break
            if ray.medium == LIQUID:
                medium = medium_of(world.materials, ray.medium)
                if qd.static(shapes >= EXTRAS) and is_mixed(world.materials.mixture):
                    medium = mean_medium(world.materials.mixture, medium, ray, hit.distance)
                extinction = medium.extinction
                if beams.sums.shape[0] > 1:
                    deposit_beam(beams, extinction, ray, hit.distance, each * power, pcg_hash(~key))
                power *= transmittance(extinction, hit.distance)
            end = hit_point(ray, hit)
            if not is_specular(world.materials, shapes, hit):
                break
            if bounce == 0:
                depth, coverage = hit.distance, is_dielectric(world.materials, hit)
            key = pcg_hash(key)
            u, v = to_unit(pcg_hash(key + 1)), to_unit(pcg_hash(key + 2))
            ways, primitive = branches(world.materials, shapes, ray, hit, u, v), MISS
            refracts = ways.reflectance < qd.select(seed > 0, to_unit(key), 0.9)
            if seed == FIRST_MIRRORED and bounce == 0:  # both faces of a pane reflect
                panes = qd.select(hit.primitive >= 0, 2.0 / (1.0 + ways.reflectance), 1.0)
                power, refracts = vec(panes * float(refracts)), False
            if seed <= 0:
                power *= qd.select(refracts, 1.0 - ways.reflectance, ways.reflectance)
            ray, power = ways.reflected, power * qd.select(refracts, ways.tint, ways.sheen)
            if refracts:
                ray = ways.refracted
        out.position[photon], out.normal[photon], out.power[photon] = end, normal, power
        out.primitive[photon] = float(qd.select(depth > 0.0, primitive, MISS))
        out.coverage[photon], out.depth[photon] = float(coverage), depth


def trace_photons(
    traceable: Traceable, beams: BeamSums, seed: int, light: DirectionalLight, view: View
) -> Photons:
    """Return the photons of a light's `view`, and add them to the `beams`.

    With STRONGEST for a `seed`, each photon is refracted unless nearly all is reflected, and the
    other branch is lost. FIRST_MIRRORED gives what is lost so at the first surface. With a positive
    one it chooses at random, which is unbiased but noisy.
    """
    photons = empty_photons(view, beams.sums.device)
    each = tuple(part / view.focal**2 for part in light.irradiance)
    _trace_photons(*traceable, view, each, seed, beams, photons)
    return photons

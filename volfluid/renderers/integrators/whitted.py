"""A branching ray tracer (Whitted, 1980), which follows both Fresnel branches at every surface.

Diffuse surfaces end a ray, and take their light from the irradiance maps.
"""

from dataclasses import dataclass, replace

from torch import Tensor

from volfluid.core.maths.inline import FAR, largest, lesser, scramble
from volfluid.core.maths.tensors import starts
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Static,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.core.runtime.watching import watchers
from volfluid.renderers.bsdfs.materials import (
    NO_MATERIAL,
    branches,
    ior_of,
    is_coated,
    is_dielectric,
    is_specular,
    medium_of,
    roughness_of,
)
from volfluid.renderers.features import EXTRAS, WITH_LIQUID, WITH_VOLUME, WITHOUT_LIQUID
from volfluid.renderers.integrators import segments
from volfluid.renderers.integrators.branch_stack import SLOT, put_aside, taken_up
from volfluid.renderers.integrators.segments import Record
from volfluid.renderers.irradiance.ambient import Gatherer
from volfluid.renderers.irradiance.foam import through_foam
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import (
    ANY_PIXEL,
    background,
    deep_light,
    dense_light,
    haze_light,
    highlights,
    shade_diffuse,
)
from volfluid.renderers.lights.lights import blurred_lights
from volfluid.renderers.lights.sky import AMBIENT, BLURRED, DIRECT, MIRRORED, Sky
from volfluid.renderers.lights.sun import glint
from volfluid.renderers.media.medium import AIR, FIRST_SOLID, LIQUID, transmittance
from volfluid.renderers.media.mixture import is_mixed, look_into, mean_medium
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.samplers.sampling import stratified
from volfluid.renderers.shapes.hit import FLOOR, LIQUID_SURFACE, MISS, Hit, Ray, hit_point
from volfluid.renderers.shapes.intersect import Traceable, World, intersect
from volfluid.renderers.textures.albedo import in_tiles, tiling

_STACK_DEPTH = 6  # branches that a ray can put aside
_FREE_BOUNCES = 48  # total reflections in glass that do not count, as a wall pipes light a long way
_FEW_BOUNCES = 5  # each further one also allows three total reflections in liquid, after the last
_NEGLIGIBLE, _UNSEEN, _FAINT_FOAM = 0.002, 1e-5, 0.018  # weights
_WATCHED_RAYS = 32_768  # in one launch, where the work may be given up between two
LAST_FLOOR_LABEL = 2 * (FLOOR - MISS) + 1
ON_LIQUID, ON_FINISH, ON_ROUGH = -1, -2, -3  # the labels of rays that go on from their first hit


@dataclass
class TraceSettings:
    """How much work a ray may take, and what it leaves out."""

    bounces: int
    min_weight: float  # a branch that carries less passes through the liquid unbent
    spread: float  # of a ray's footprint, in radians
    glint: float  # 1 to show the sun in the sky, 0 where its light is counted otherwise
    defer_checker: int  # 1 to leave out the checker where the strongest branch meets the floor
    per_pixel: int = 1  # consecutive rays, which share out the facets of a rough surface
    is_shaded: int = 1  # 0 to end at the liquid, for the geometry alone
    negligible: float = _NEGLIGIBLE  # past the first hit, a fainter branch joins the stronger one
    is_draft: int = 0  # 1 to let even the first reflection pass through clear liquid unbent


@dataclass
class Rays:
    """N rays from M origins. Each origin has N / M consecutive rays."""

    origins: Vectors
    media: Ints  # (M,) at the origins
    directions: Vectors  # unit


@dataclass
class Samples:
    """What each of N rays saw."""

    color: Vectors  # radiance
    normal: Vectors  # of the liquid, where it is hit first or behind glass alone; else 0
    gain: Vectors  # times the floor's checker pattern, if that was deferred, completes `color`
    distance: Floats  # to that hit; else 0
    label: Floats  # an id that differs between two rays with a sharp edge between them
    landing: Floats  # (N, 2) where on the floor the checker was deferred, in tiles; else FAR


@func
def hit_label(hit: Hit, shadowed: int) -> int:
    """Return the label of a ray that ends at its first hit. It is 0 for the sky."""
    return 2 * (hit.primitive - MISS) + shadowed


@func
def ray_of(rays: Rays, index: int) -> Ray:
    source = index // (rays.directions.shape[0] // rays.origins.shape[0])
    return Ray(rays.origins[source], rays.directions[index], rays.media[source])


@func
def _facet(rays: Rays, index: int, per_pixel: int, bounces: int) -> tuple[float, float]:
    """Return a ray's uniform numbers. A pixel keeps them as long as the camera stands still."""
    bits = qd.bit_cast(rays.directions[index - index % per_pixel], qd.u32)
    return stratified(scramble(bits.x ^ scramble(bits.z)) ^ qd.u32(bounces), index % per_pixel)


@func
def _follow(
    world: World,
    shapes: Static,
    light: Lighting,
    sky: Sky,
    settings: TraceSettings,
    rays: Rays,
    out: Samples,
    index: int,
    records: Static,
    record: Static,
) -> None:
    """Sum the radiance over one ray's tree of branches, depth first. With `records`, note its legs.

    A branch's weight is the product of its Fresnel factors and its Beer-Lambert transmittances.
    """
    ray = ray_of(rays, index)
    weight, travelled, bounces, segment = vec(1.0), 0.0, settings.bounces, 0.0
    color, first_normal, first_distance, label = vec(0.0), vec(0.0), 0.0, 0
    landing, gain, defer_checker = qd.Vector([FAR, FAR]), vec(0.0), settings.defer_checker
    stack, waiting = qd.Vector.zero(qd.f32, _STACK_DEPTH * SLOT), 0
    part, is_strongest, seeks_liquid = DIRECT, 1, 1
    blur, free_bounces, outward = 0.0, _FREE_BOUNCES, -ray.direction
    spare_bounces = 3 * (settings.bounces - _FEW_BOUNCES)
    leg, link, links = 0, -1, qd.Vector.zero(qd.i32, _STACK_DEPTH)  # for the record
    while True:
        before = color
        hit = intersect(world, shapes, ray, bounces > 0)
        t, is_first = hit.distance, bounces == settings.bounces
        medium = medium_of(world.materials, ray.medium)
        if ray.medium == LIQUID:  # one that is out of bounces goes as far as it last did
            segment = qd.select(bounces > 0 and t < FAR, t, lesser(t, segment))
        length = qd.select(ray.medium == LIQUID, segment, t)
        if qd.static(records):
            leg = segments.begin_leg(record, index, link, ray, hit, length)
        if qd.static(shapes >= EXTRAS):
            is_hidden = ray.medium == LIQUID and light.glow.is_dense
            if ray.medium == LIQUID and is_mixed(world.materials.mixture) and not is_hidden:
                medium = mean_medium(world.materials.mixture, medium, ray, length)
            if is_hidden:
                way = qd.select(bounces > 0, segment, t)
                left = transmittance(light.glow.transport, way)
                seen = dense_light(light, medium.ior, ray, outward)
                if is_mixed(world.materials.mixture):
                    column = look_into(
                        world.materials.mixture, medium, ray, way, light.sun.direction
                    )
                    within = column.deep * deep_light(light, medium.ior, column.sunlit)
                    seen, left = seen * column.near + within, column.left
                else:
                    seen *= 1.0 - left
                color, weight, length = color + weight * seen, weight * left, 0.0
                if largest(weight) < _UNSEEN:
                    hit = Hit(FAR, outward, MISS, NO_MATERIAL, AIR, AIR, 0.0)
            elif not seeks_liquid and largest(weight) > _FAINT_FOAM:
                white, depth = through_foam(light.foam, medium, ray, length)
                color, weight = color + weight * white, weight * qd.exp(-depth)
            if medium.scattering.sum() > 0.0 and not is_hidden:
                color += weight * haze_light(light, medium, ray, length)
                medium.extinction = light.glow.transport
        if ray.medium == LIQUID:
            weight *= transmittance(medium.extinction, length)
        goes_on, coated, u, v = is_specular(world.materials, shapes, hit), 0, 0.0, 0.0
        passed_part = reflected_part = MIRRORED
        if qd.static(shapes >= EXTRAS):
            goes_on &= int(bounces > 0)
            coated = is_coated(world.materials, hit) & int(bounces > 0)
            alpha = roughness_of(world.materials, hit) * float(bounces > 0)
            blur = qd.sqrt(blur**2 + alpha**2)
            passed_part = reflected_part = qd.select(blur > 0.0, BLURRED, MIRRORED)
            if alpha > 0.0:
                u, v = _facet(rays, index, settings.per_pixel, bounces)
                label = qd.select(is_strongest, ON_ROUGH, label)
                if ray.medium == AIR:
                    color += weight * settings.glint * highlights(world, shapes, light, ray, hit)
                    reflected_part = AMBIENT
        if goes_on or coated:
            if seeks_liquid:
                meets = hit.primitive == LIQUID_SURFACE
                behind_glass = hit.outside == LIQUID and hit.inside != LIQUID
                label = qd.min(label, qd.select(is_first and not meets, ON_FINISH, 0))
                if meets or behind_glass:
                    first_normal = qd.select(meets, hit.normal, -hit.normal)
                    first_distance = qd.max(travelled + t, 1e-6)
                    label = qd.select(label == ON_ROUGH, label, ON_LIQUID)
                seeks_liquid = is_dielectric(world.materials, hit) and first_distance == 0.0
                if not (settings.is_shaded or seeks_liquid):
                    break
            ways = branches(world.materials, shapes, ray, hit, u, v)
            # Radiance in a medium is ior² times that in air, since its rays crowd together.
            passing = ways.tint * ((1.0 - ways.reflectance) * ways.eta**2)
            mirrored = ways.sheen * ways.reflectance
            # Go on with the stronger branch, and put the other aside.
            other, refracts = ways.refracted, ways.reflectance < 0.5 or coated
            if refracts:
                other = ways.reflected
            other_weight = weight * qd.select(refracts, mirrored, passing)
            if qd.static(records):
                eta = qd.select(is_dielectric(world.materials, hit) or coated, ways.eta, -1.0)
                sense = int(ray.medium == LIQUID) - int(ways.refracted.medium == LIQUID)
                segments.note_branching(record, leg, eta, sense)
                link = 4 * leg + segments.REFRACTED * int(refracts)
            if coated:
                weight *= 1.0 - ways.reflectance
            else:
                weight *= qd.select(refracts, passing, mirrored)
                travelled, bounces = travelled + t, bounces - 1
                part = qd.select(refracts, passed_part, reflected_part)
                is_piped = ways.reflectance == 1.0 and ray.medium == LIQUID
                is_free = int(is_piped and spare_bounces > 0 and bounces == 0 and blur == 0.0)
                bounces, spare_bounces = bounces + is_free, spare_bounces - is_free
                if qd.static(shapes >= EXTRAS):
                    is_piped = ways.reflectance == 1.0 and ray.medium >= FIRST_SOLID
                    is_free = int(is_piped and free_bounces > 0 and blur == 0.0)
                    bounces, free_bounces = bounces + is_free, free_bounces - is_free
                ray = ways.reflected
                if refracts:
                    ray = ways.refracted
                outward = qd.select(hit.normal.dot(ray.direction) < 0.0, hit.normal, -hit.normal)
            ior_squared = ior_of(world.materials, other.medium) ** 2
            strength = largest(other_weight) * ior_squared
            if (
                strength > qd.select(is_first, _NEGLIGIBLE, settings.negligible)
                and waiting < _STACK_DEPTH
            ):
                # Light that passed a dense liquid unbent would show its inside.
                is_needed = float(is_first or light.glow.is_dense) * settings.glint
                is_strong = strength > settings.min_weight * (1.0 - is_needed)
                is_bent = is_strong and (light.glow.is_dense or not settings.is_draft)
                more = qd.select(is_bent, bounces - coated, 0)
                onward = qd.select(refracts, reflected_part, passed_part)
                state = vec(travelled + t * coated, more, qd.select(is_strong, onward, AMBIENT))
                put_aside(stack, waiting, other, other_weight, state, blur)
                if qd.static(records):
                    links[waiting] = link ^ segments.REFRACTED
                waiting += 1
            else:  # no light is lost
                link |= segments.MERGED
                weight += other_weight * (ior_squared / ior_of(world.materials, ray.medium) ** 2)
        if not goes_on:
            if hit.primitive == MISS or ray.medium >= FIRST_SOLID:
                weight *= ior_of(world.materials, ray.medium) ** 2
            glints = (bounces > 0 or settings.is_draft) and part < AMBIENT
            if qd.static(records):
                segments.note_end(record, leg, weight, part, int(glints))
            behind, kept = background(world, shapes, sky, ray, hit, part, ANY_PIXEL)
            color += weight * behind
            if hit.primitive == MISS:
                if glints:
                    color += settings.glint * glint(light.sun, ray.direction, weight)
                elif qd.static(shapes >= EXTRAS):
                    shown = weight * settings.glint * float(part == BLURRED)
                    color += shown * blurred_lights(light.sun, light.fill, ray.direction, blur)
            else:
                footprint = (travelled + t) * settings.spread
                seen, shadowed = shade_diffuse(world, shapes, light, ray, hit, footprint)
                seen *= kept
                if defer_checker and hit.primitive == FLOOR:
                    landing = in_tiles(world.geometry, hit_point(ray, hit))
                    gain = world.geometry.checker_amplitude * weight * seen
                else:
                    seen *= tiling(world.geometry, ray, hit, footprint)
                color += weight * seen
                if is_first and label != ON_ROUGH:
                    label = hit_label(hit, shadowed)
        if qd.static(records):
            segments.note(record, leg, segments.ADDED, color - before)
        if not goes_on:
            defer_checker, is_strongest, seeks_liquid = 0, 0, 0
            if waiting == 0:
                break
            waiting -= 1
            ray, weight, state, blur = taken_up(stack, waiting)
            travelled, bounces, part = state.x, int(state.y), int(state.z)
            outward = -ray.direction
            if qd.static(records):
                link = links[waiting]
    out.color[index], out.normal[index], out.gain[index] = color, first_normal, gain
    out.distance[index], out.label[index] = first_distance, float(label)
    out.landing[2 * index], out.landing[2 * index + 1] = landing.x, landing.y


@kernel(shapes=(*WITHOUT_LIQUID, *WITH_LIQUID))
def _trace(
    world: World,
    shapes: Static,
    light: Lighting,
    sky: Sky,
    settings: TraceSettings,
    rays: Rays,
    out: Samples,
) -> None:
    """Follow each of the `rays`."""
    schedule(Cost.HEAVY)
    for index in range(rays.directions.shape[0]):
        _follow(world, shapes, light, sky, settings, rays, out, index, False, None)


@kernel(shapes=WITH_VOLUME)
def _trace_on_record(
    world: World,
    shapes: Static,
    light: Lighting,
    sky: Sky,
    settings: TraceSettings,
    rays: Rays,
    out: Samples,
    record: Record,
) -> None:
    """As `_trace`, and note each leg."""
    schedule(Cost.HEAVY)
    for index in range(rays.directions.shape[0]):
        _follow(world, shapes, light, sky, settings, rays, out, index, True, record)


def _samples(rays: Rays) -> Samples:
    count, empty = len(rays.directions), rays.directions.new_empty
    return Samples(*empty((3, count, 3)), *empty(4 * count).split([count, count, 2 * count]))


def trace(
    traceable: Traceable, light: Lighting, sky: Sky, settings: TraceSettings, rays: Rays
) -> Samples:
    """Return what the `rays` see."""
    out, count = _samples(rays), len(rays.directions)
    if not watchers or len(rays.origins) > 1:
        _trace(*traceable, light, sky, settings, rays, out)
        return out
    for first in range(0, count, step := _WATCHED_RAYS // settings.per_pixel * settings.per_pixel):
        some = replace(rays, directions=rays.directions[first : first + step])
        parts = (one.view(count, -1)[first : first + step] for one in vars(out).values())
        own = Samples(*(one if one.shape[1] == 3 else one.view(-1) for one in parts))
        _trace(*traceable, light, sky, settings, some, own)
    return out


def record_legs(
    traceable: Traceable, light: Lighting, sky: Sky, settings: TraceSettings, rays: Rays
) -> tuple[Record, Tensor]:
    """Return all legs of the `rays`, and their (N, 3) colours. A first pass counts the legs."""
    out, counts = _samples(rays), rays.media.new_zeros(len(rays.directions))

    def traced(first_rows: Tensor, rows: int) -> Record:
        values = rays.directions.new_zeros((max(rows, 1), segments.VALUES))
        record = Record(
            first_rows, int(rows > 0), counts.new_zeros(len(values) * segments.LABELS), values
        )
        _trace_on_record(*traceable, light, sky, settings, rays, out, record)
        return record

    first_rows = starts(traced(counts, 0).next_row)
    return traced(first_rows[:-1].clone(), int(first_rows[-1])), out.color


def _diffuse_radiance(traceable: Traceable, light: Lighting, sky: Sky, *rays: Tensor) -> Tensor:
    rough = TraceSettings(bounces=5, min_weight=2.0, spread=0.5, glint=0.0, defer_checker=0)
    radiance: Tensor = trace(traceable, light, sky, rough, Rays(*rays)).color
    return radiance


def gatherer(prepared: PreparedFrame, traceable: Traceable) -> Gatherer:
    """Return this tracer in the form that `gather_ambient` takes."""
    return Gatherer(prepared, traceable, _diffuse_radiance)

"""What the Whitted integrator is given, and what it returns."""

from dataclasses import dataclass

from volfluid.core.runtime import Floats, Ints, Vectors, func
from volfluid.renderers.shapes.hit import FLOOR, MISS, Hit, Ray

NEGLIGIBLE_WEIGHT = 0.002  # half a step of an 8-bit picture

# A ray's label tells where a picture has edges. These are for rays that go on from their first hit.
ON_LIQUID = -1
ON_SPECULAR_SOLID = -2
ON_ROUGH = -3  # or whose strongest branch meets a rough surface at all
LAST_FLOOR_LABEL = 2 * (FLOOR - MISS) + 1  # labels from 0 to this are the sky and the floor


@dataclass
class WhittedSettings:
    """How much work a ray may take, and what it leaves out."""

    bounces: int
    unbent_below: float  # a branch that carries less passes through the liquid unbent
    spread: float  # the angle between neighbouring rays, in radians
    shows_lights: int  # 0 to leave out the lights' images, where their light is counted otherwise
    defers_checker: int  # 1 to leave out the checker where the strongest branch meets the floor
    rays_per_pixel: int = 1  # consecutive ones, which share out the facets of a rough surface
    wants_radiance: int = 1  # 0 to end at the liquid, for the geometry alone
    merged_below: float = NEGLIGIBLE_WEIGHT  # past the first hit, a fainter branch is merged
    is_draft: int = 0  # 1 to let even the first reflection pass through clear liquid unbent


@dataclass
class RayBatch:
    """N rays from M origins. Each origin has N / M consecutive rays."""

    origins: Vectors
    media: Ints  # (M,) at the origins
    directions: Vectors  # unit

    def part(self, first: int, end: int) -> "RayBatch":
        """Return some of the rays, which must all have one origin."""
        return RayBatch(self.origins, self.media, self.directions[first:end])


@dataclass
class TracedRays:
    """What each of N rays saw."""

    color: Vectors  # radiance
    # Where the strongest branch first meets the liquid, if it has met nothing before but glass,
    # which may have mirrored it. Otherwise both are 0.
    liquid_normal: Vectors
    liquid_distance: Floats
    label: Floats  # an id that differs between two rays with a sharp edge between them
    checker_gain: Vectors  # times the deferred checker pattern, this completes `color`
    checker_place: Floats  # flat (N, 2): where on the floor it was deferred, in tiles; else FAR

    @classmethod
    def empty(cls, rays: RayBatch) -> "TracedRays":
        count = len(rays.directions)
        color, normal, gain = rays.directions.new_empty((3, count, 3))
        distance, label, place = color.new_empty(4 * count).split([count, count, 2 * count])
        return cls(color, normal, distance, label, gain, place)

    def part(self, first: int, end: int) -> "TracedRays":
        """Return views of some rays' values."""
        return TracedRays(
            self.color[first:end],
            self.liquid_normal[first:end],
            self.liquid_distance[first:end],
            self.label[first:end],
            self.checker_gain[first:end],
            self.checker_place[2 * first : 2 * end],
        )


@func
def ray_of(rays: RayBatch, index: int) -> Ray:
    rays_per_origin = rays.directions.shape[0] // rays.origins.shape[0]
    source = index // rays_per_origin
    return Ray(rays.origins[source], rays.directions[index], rays.media[source])


@func
def hit_label(hit: Hit, is_shadowed: int) -> int:
    """Return the label of a ray that ends at its first hit. It is 0 for the sky."""
    return 2 * (hit.primitive - MISS) + is_shadowed

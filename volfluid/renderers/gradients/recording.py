"""Record the legs of some rays, and ask kernels how what they see changes as they move.

The shading of a leg's end is not replayed. A kernel takes its slope, by differences across the
pixel's footprint, so every texture and irradiance map has one.
"""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.features import EXTRAS, MESHES, NO_SURFACE, SURFACE
from volfluid.renderers.integrators import segments as table
from volfluid.renderers.integrators.segments import Record, noted
from volfluid.renderers.integrators.whitted import Rays, TraceSettings, record_legs
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import ANY_PIXEL, background, shade_diffuse
from volfluid.renderers.lights.sky import Sky, sky_radiance
from volfluid.renderers.lights.sun import glint
from volfluid.renderers.media.medium import AIR
from volfluid.renderers.shapes.geometry import EVERYTHING, intersect_geometry
from volfluid.renderers.shapes.hit import FLOOR, MISS, Hit, Ray, hit_point
from volfluid.renderers.shapes.intersect import Traceable, World, intersect_solids
from volfluid.renderers.textures.albedo import tiling

_NEAR = 0.05  # spacings aside, at which a solid is met again


class Scenery(NamedTuple):
    """What a picture's rays were traced in."""

    traceable: Traceable
    light: Lighting
    sky: Sky


@func
def _end_of(record: Record, leg: int) -> tuple[Vec, Hit, Vec]:
    """Return a leg's end, its hit, and a unit tangent there. The sky faces along the leg."""
    at, way = leg * table.LABELS, noted(record, leg, table.DIRECTION)
    primitive = record.labels[at + table.PRIMITIVE]
    normal = qd.select(primitive == MISS, way, noted(record, leg, table.NORMAL))
    hit = Hit(0.0, normal, primitive, record.labels[at + table.MATERIAL], AIR, AIR, 0.0)
    aside = normal.cross(qd.select(qd.abs(normal.x) < 0.7, vec(1, 0, 0), vec(0, 1, 0)))
    point = noted(record, leg, table.ORIGIN) + record.values[leg, table.DISTANCE] * way
    return point, hit, aside.normalized(1e-12)


@func
def _met_again(world: World, shapes: Static, point: Vec, hit: Hit) -> tuple[Vec, Hit]:
    """Return the place and the hit on the same solid, straight under a `point` that is near."""
    probe, place, found = Ray(point + _NEAR * hit.normal, -hit.normal, AIR), point, hit
    other = intersect_geometry(world.geometry, shapes, probe, EVERYTHING, FAR)
    if other.primitive == hit.primitive and other.normal.dot(hit.normal) > 0.9:
        place, found.normal = hit_point(probe, other), other.normal
    return place, found


@kernel
def _turning(world: World, record: Record, out: Vectors) -> None:
    """Write three rows for each leg: how a shiny solid's normal changes along each axis."""
    schedule(Cost.HEAVY)
    for leg in range(record.values.shape[0]):
        point, hit, aside = _end_of(record, leg)
        turn = qd.Matrix.zero(qd.f32, 3, 3)
        for _ in range(4 * int(hit.primitive > FLOOR and record.values[leg, table.ETA] != 0.0)):
            _place, there = _met_again(world, EXTRAS, point + _NEAR * aside, hit)
            turn, aside = turn + aside.outer_product(there.normal), hit.normal.cross(aside)
        for k in qd.static(range(3)):
            out[3 * leg + k] = turn[k, :] * (0.5 / _NEAR)


@func
def _horizon(world: World, shapes: Static, light: Lighting, sky: Sky, ray: Ray, part: int) -> Vec:
    """Return the radiance just above the floor's horizon less that just below it, if it shows."""
    level, jump = vec(ray.direction.x, 0.0, ray.direction.z).normalized(1e-12), vec(0.0)
    below = Ray(ray.origin, level - vec(0.0, 1e-3, 0.0), AIR)
    hit = intersect_solids(world, shapes, below.origin, below.direction)
    if hit.primitive == FLOOR:
        floor, _shadowed = shade_diffuse(world, shapes, light, below, hit, 1.0)
        jump = (sky_radiance(sky, level, part) - floor) * float(world.geometry.fade >= FAR)
    return jump


@kernel(shapes=(NO_SURFACE, MESHES, EXTRAS))
def _slopes(
    world: World,
    shapes: Static,
    light: Lighting,
    sky: Sky,
    record: Record,
    footprints: Floats,
    by_color: Vectors,
    out: Vectors,
) -> None:
    """Write what `Legs.slopes` returns."""
    schedule(Cost.HEAVY)
    for leg in range(out.shape[0]):
        point, hit, aside = _end_of(record, leg)
        at, weight, slope = leg * table.LABELS, noted(record, leg, table.WEIGHT), vec(0.0)
        part, footprint = record.labels[at + table.PART], footprints[leg]
        step = qd.select(hit.primitive > FLOOR, _NEAR, 0.5 * footprint)
        for _ in range(4 * record.labels[at + table.ENDS]):
            way, medium = noted(record, leg, table.DIRECTION), record.labels[at + table.MEDIUM]
            place, there = point + step * aside, hit
            if hit.primitive == MISS:
                way = (hit.normal + step * aside).normalized()
            elif hit.primitive > FLOOR:
                place, there = _met_again(world, shapes, place, hit)
            ray = Ray(place, way, medium)
            seen, kept = background(world, shapes, sky, ray, there, part, ANY_PIXEL)
            seen *= weight
            if hit.primitive == MISS:
                seen += glint(light.sun, way, weight) * record.labels[at + table.GLINTS]
            else:
                lit, _shadowed = shade_diffuse(world, shapes, light, ray, there, footprint)
                seen += weight * kept * lit * tiling(world.geometry, ray, there, footprint)
            slope += by_color[record.labels[at + table.RAY]].dot(seen) * aside
            aside = hit.normal.cross(aside)
        if hit.primitive == MISS and 0.0 <= hit.normal.y < 2.0 * step:
            ray = Ray(noted(record, leg, table.ORIGIN), hit.normal, AIR)
            jump = weight * _horizon(world, shapes, light, sky, ray, part)
            slope.y += by_color[record.labels[at + table.RAY]].dot(jump)
        out[leg] = slope / qd.max(2.0 * step, 1e-9)


class Legs:
    """The N legs of some rays, sorted by depth and then by ray. Vectors are (3, N), and local.

    Attributes:
        colors: (rays, 3) what the rays saw.
        depths: the legs of each.
        parent: the leg before, or any for one from the camera.
        distance: 0 to the sky.
        length: over which liquid absorbs.
        eta, sense: see `note_branching`.
        weight: of the radiance at its end.
        added: to its ray's colour.
    """

    def __init__(self, scenery: Scenery, settings: TraceSettings, rays: Rays) -> None:
        self._scenery = scenery
        found, self.colors = record_legs(*scenery, settings, rays)
        rows = found.labels.view(-1, table.LABELS)
        order = rows[:, table.DEPTH].argsort(stable=True)
        rows, values = rows.index_select(0, order), found.values.index_select(0, order)
        self._record = Record(found.next_row, 1, rows.view(-1), values)
        labels, values = rows.T.contiguous(), values.T.contiguous()
        depth, link = labels[table.DEPTH], labels[table.LINK]
        levels = torch.arange(int(depth[-1]) + 2, dtype=depth.dtype, device=depth.device)
        starts = torch.searchsorted(depth, levels).tolist()
        self.depths = list(itertools.starmap(slice, itertools.pairwise(starts)))
        places = torch.empty_like(order).scatter_(
            0, order, torch.arange(len(order), device=order.device)
        )
        self.parent = places.index_select(0, (link >> 2).clamp_min(0)) * (link >= 0)
        self.is_refracted, self.is_merged = link & table.REFRACTED > 0, link & table.MERGED > 0
        self.ray, self.medium = labels[table.RAY], labels[table.MEDIUM]
        self.primitive = labels[table.PRIMITIVE]
        vectors = values[: table.DISTANCE].split(3)
        self.origin, self.direction, self.normal, self.weight, self.added = vectors
        distance, self.length, self.eta, self.sense = values[table.DISTANCE :]
        self.distance = distance * (self.primitive != MISS)
        self.point = self.origin.addcmul(self.direction, self.distance)

    def turning(self) -> Tensor:
        """Return (3, 3, N): how a shiny solid's normal changes along each axis."""
        out, (world, shapes) = self.eta.new_zeros((len(self.eta), 3, 3)), self._scenery.traceable
        if shapes >= EXTRAS:
            _turning(world, self._record, out.view(-1, 3))
        return torch.permute(out, (1, 2, 0))

    def slopes(self, footprints: Tensor, by_color: Tensor) -> Tensor:
        """Return the gradient of a loss by each leg's end, or in the sky by its direction.

        `by_color` is its gradient by the rays' colours. In the sky the `footprints` are angles.
        """
        (world, shapes), light, sky = self._scenery
        out = by_color.new_empty((len(footprints), 3))
        _slopes(world, shapes & ~SURFACE, light, sky, self._record, footprints, by_color, out)
        return out.T.contiguous()

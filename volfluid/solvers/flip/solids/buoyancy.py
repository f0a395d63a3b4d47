"""Give each solid the buoyancy of its true shape, and not of the faces that it covers.

The solve puts the pressure on a solid at the cells' centres, which lie up to half a cell from its
surface, and further from that of a thin one. That would change the volume which it displaces, in
steps as it moves. So the pressure is carried on to the true surface, by its mean gradient around
the solid. A solid that is wholly submerged gets Archimedes' force for that gradient, exactly.

These corrections are explicit. Impulses and their gradients are those of `projection`.
"""

from dataclasses import dataclass

import numpy as np

from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    Static,
    Vec,
    Vec6,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    struct,
    vec,
)
from volfluid.solids.distance_kernels import POSE, ROW, Boundaries, is_free_solid, turn_from_own
from volfluid.solvers.flip.bins import CELL_WIDTH, FULL_CELL
from volfluid.solvers.flip.solids.solid_sums import (
    SolidSums,
    add_to_chunk,
    cells_of_chunk,
    sum_chunks,
)
from volfluid.solvers.flip.solids.wet_faces import WetFaces, patch_count, wrench_of
from volfluid.solvers.flip.surface import Faces, Liquid, faces_of
from volfluid.solvers.flip.transfer import Moments
from volfluid.solvers.grid.blocks import FACES, BlockGrid
from volfluid.solvers.grid.cover import Neighbourhood, Plane, plane_at, skin_in_liquid, tangent_to
from volfluid.solvers.grid.cut_cells import (
    NO_PATCH,
    CutCells,
    Patches,
    Placement,
    cell_centre,
    is_free_ball,
    solid_position,
)
from volfluid.solvers.model import Model

# The rows of each solid's survey, which are sums over its wet patches.
_SLOPES = 0  # the impulse's rise across open faces along each axis, and those faces' area
_PLACE = 1  # by each patch's area: its arm in cells, its impulse, and 1. Then 0
_CLOSURE = 2  # the unit force, the faces' area to air, the area that other walls cover, and 0
SURVEY_ROWS = 3

# Liquid is taken to wet the contacts of a free solid if they take less than about this share of its
# area. A cube that lies flat lacks a fifth, and is sealed to the floor.
_WET_CONTACTS = 0.15
_LEAST_AREA = 0.05  # of a face, that counts as any at all


@dataclass
class TrueShapes:
    """The solids as the scene gives them."""

    volumes: Floats  # (S,) in cells. It is 0 for one that is open or deforms
    centroids: Vectors  # (S, 3) in spacings, from each one's position and in its own axes
    skins: Floats  # (S,) in cells, by which its distances make a mesh thicker

    @classmethod
    def of(cls, model: Model) -> "TrueShapes":
        solids = model.obstacles.solids
        volumes = np.zeros(len(solids))
        centroids = np.zeros((len(solids), 3))
        for index, solid in enumerate(solids):
            parts = solid.geometry.parts
            if index not in model.bodies.morphs and (parts is None or parts.shells is None):
                volumes[index] = solid.geometry.volume / (CELL_WIDTH * model.spacing) ** 3
                centroids[index] = solid.geometry.centroid / model.spacing
        skins = [solid.grid.skin / CELL_WIDTH if solid.grid else 0.0 for solid in solids]
        return cls(*(upload(values, model.device) for values in (volumes, centroids, skins)))


@dataclass
class Prior:
    """What is known of the impulse's gradient before it is measured."""

    gradient: Vec  # in liquid at rest
    trust: float  # in the measurement: 1 after a solve, and 0 for a guess


@struct
class _Ambient:
    """The linear impulse that fits that around a solid."""

    at_position: float
    gradient: Vec  # for each cell's width
    is_submerged: int


@func
def _true_area(
    walls: Boundaries, has_meshes: Static, around: Neighbourhood, nearest: Plane, thickening: float
) -> float:
    """Return the area of the solid under a unit square of its thickened surface."""
    normal = nearest.normal
    tangent = tangent_to(normal)
    on_thickened = (thickening - nearest.distance) * normal

    spans = qd.Matrix.zero(float, 2, 3)  # between the nearest points to opposite sides' middles
    for side in range(4):
        sign = 2 * (side & 1) - 1
        offset = on_thickened + 0.5 * sign * qd.select(side < 2, tangent, normal.cross(tangent))
        plane = plane_at(walls, has_meshes, around, offset)
        spans[side >> 1, :] += sign * (offset - plane.distance * plane.normal)
    return float(qd.min(spans[0, :].cross(spans[1, :]).norm(), 1.0))


@kernel(has_meshes=EITHER)
def find_surfaces(
    grid: BlockGrid,
    placement: Placement,
    walls: Boundaries,
    has_meshes: Static,
    shapes: TrueShapes,
    patches: Patches,
    wet: WetFaces,
) -> None:
    """Find where each patch lies on its solid."""
    schedule(Cost.MEDIUM)
    for patch in range(patch_count(patches)):
        solid = patches.solids[patch]
        centre = cell_centre(grid, placement, patches.cells[patch])
        around = Neighbourhood(solid, centre, CELL_WIDTH)
        nearest = plane_at(walls, has_meshes, around, vec(0.0))
        wet.arms[patch] = centre - solid_position(walls, solid)
        wet.levers[patch] = qd.select(is_free_ball(walls, solid), vec(0.0), wet.arms[patch])
        skin_left = shapes.skins[solid] - skin_in_liquid(walls, solid) / CELL_WIDTH
        wet.to_surface[patch] = -(nearest.distance + skin_left) * nearest.normal

        true_area = 1.0
        if patches.thickenings[patch] > 0.0:
            true_area = _true_area(walls, has_meshes, around, nearest, patches.thickenings[patch])
        wet.true_areas[patch] = true_area


@func
def _slopes_at(faces: Faces, impulse: Floats, cell: int) -> Vec6:
    """Return a cell's part of the row `_SLOPES`."""
    areas = faces.open_shares * faces.is_wet
    beyond = Vec6([impulse[faces.cells[face]] for face in qd.static(range(FACES))])
    rises = areas * (beyond - impulse[cell])
    return Vec6(rises[3:] - rises[:3], areas[3:] + areas[:3])


@kernel
def survey(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    patches: Patches,
    wet: WetFaces,
    impulse: Floats,
    sums: SolidSums,
) -> None:
    """Sum up the liquid around each solid, in `SURVEY_ROWS` rows."""
    schedule(Cost.ROW)
    for chunk in range(sums.chunks.shape[0]):
        first, end = cells_of_chunk(grid, sums, chunk)
        for cell in range(first, end):
            patch = patches.first[cell]
            while patch != NO_PATCH:
                force = wet.wrenches[patch][:3]
                area = force.norm()
                if area > _LEAST_AREA:
                    faces = faces_of(grid, cuts, moments, liquid, cell)
                    to_air = faces.open_shares.dot(1.0 - faces.is_wet)
                    of_others = (1.0 - faces.open_shares).dot(1.0 - patches.weights[patch])
                    place = Vec6(wet.arms[patch] / CELL_WIDTH, impulse[cell], 1.0, 0.0)

                    row = SURVEY_ROWS * patches.solids[patch]
                    add_to_chunk(sums, chunk, row + _SLOPES, _slopes_at(faces, impulse, cell))
                    add_to_chunk(sums, chunk, row + _PLACE, area * place)
                    add_to_chunk(sums, chunk, row + _CLOSURE, Vec6(force, to_air, of_others, 0.0))
                patch = patches.following[patch]
    sum_chunks(sums)


@func
def _ambient_of(
    walls: Boundaries, shapes: TrueShapes, surveyed: SolidSums, prior: Prior, solid: int
) -> _Ambient:
    slopes = surveyed.totals[SURVEY_ROWS * solid + _SLOPES]
    place = surveyed.totals[SURVEY_ROWS * solid + _PLACE]
    closure = surveyed.totals[SURVEY_ROWS * solid + _CLOSURE]

    # The gradient in liquid at rest counts as one face more, and serves where there is no other.
    slopes *= prior.trust
    gradient = (slopes[:3] + prior.gradient) / (slopes[3:] + 1.0)
    area = place[4]
    at_position = (place[3] - gradient.dot(place[:3])) / qd.max(area, _LEAST_AREA)

    # A solid that is not free may reach into other walls, where it displaces nothing.
    is_free = is_free_solid(walls, solid)
    is_closed = closure[:3].norm() < _WET_CONTACTS * area and (is_free or closure[4] < _LEAST_AREA)
    is_submerged = is_closed and closure[3] < _LEAST_AREA and shapes.volumes[solid] > 0.0
    return _Ambient(at_position, gradient, is_submerged)


@kernel
def correct_buoyancy(
    grid: BlockGrid,
    walls: Boundaries,
    shapes: TrueShapes,
    patches: Patches,
    wet: WetFaces,
    surveyed: SolidSums,
    prior: Prior,
    impulse: Floats,
    sums: SolidSums,
) -> None:
    """Sum the impulse that each solid must get besides that of the cells' (C,) `impulse`."""
    schedule(Cost.ROW)
    for chunk in range(sums.chunks.shape[0]):
        first, end = cells_of_chunk(grid, sums, chunk)
        for cell in range(first, end):
            patch = patches.first[cell]
            while patch != NO_PATCH:
                solid = patches.solids[patch]
                ambient = _ambient_of(walls, shapes, surveyed, prior, solid)
                on_surface = impulse[cell] + ambient.gradient.dot(wet.to_surface[patch])
                added = wet.true_areas[patch] * on_surface - impulse[cell]
                if ambient.is_submerged:  # Archimedes' force takes the place of the ambient one
                    rise = ambient.gradient.dot(wet.arms[patch]) / CELL_WIDTH
                    added = -(ambient.at_position + rise)
                add_to_chunk(sums, chunk, solid, FULL_CELL * added * wet.wrenches[patch])
                patch = patches.following[patch]
    sum_chunks(sums)

    schedule(Cost.MEDIUM)
    for solid in range(sums.totals.shape[0]):
        ambient = _ambient_of(walls, shapes, surveyed, prior, solid)
        if ambient.is_submerged:
            lift = -FULL_CELL * shapes.volumes[solid] * ambient.gradient
            arm = turn_from_own(walls.rows, solid * ROW + POSE, shapes.centroids[solid])
            sums.totals[solid] = sums.totals[solid] + wrench_of(lift, arm)

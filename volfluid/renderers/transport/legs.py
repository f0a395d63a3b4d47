"""The record that the branching tracer can keep of its rays, for their gradients.

A leg runs from the camera or a surface to the next surface, or to the sky. Each has a row.
"""

from dataclasses import dataclass

from volfluid.core.runtime import Ints, Table, Vec, func, qd, vec
from volfluid.renderers.world.hit import Hit, Ray

# A link is four times the row of the leg before, plus these. It is negative from the camera.
REFRACTED, MERGED = 1, 2  # the latter if it took up the light of the other branch too
RAY, LINK, DEPTH, MEDIUM, PRIMITIVE, MATERIAL, PART, ENDS, GLINTS = range(9)  # of `Record.labels`
ORIGIN, DIRECTION, NORMAL, WEIGHT, ADDED = range(0, 15, 3)  # of `Record.values`
DISTANCE, LENGTH, ETA, SENSE = range(15, 19)
LABELS, VALUES = 9, 19


@dataclass
class Record:
    """Legs in any order, but those of one ray as it met them. Those that do not fit are lost."""

    count: Ints  # (1,)
    labels: Ints  # (rows * LABELS,)
    values: Table  # (rows, VALUES)


@func
def _note(record: Record, leg: int, column: int, value: Vec) -> None:
    for k in qd.static(range(3)):
        record.values[leg, column + k] = value[k]


@func
def noted(record: Record, leg: int, column: int) -> Vec:
    return vec([record.values[leg, column + k] for k in qd.static(range(3))])


@func
def begin_leg(record: Record, index: int, link: int, ray: Ray, hit: Hit, length: float) -> int:
    """Return the row of a new leg of the ray `index`, along `length` of which liquid absorbs."""
    leg = qd.min(qd.atomic_add(record.count[0], 1), record.values.shape[0] - 1)
    at, before = leg * LABELS, record.labels[qd.max(link >> 2, 0) * LABELS + DEPTH]
    record.labels[at + RAY], record.labels[at + LINK] = index, link
    record.labels[at + DEPTH], record.labels[at + ENDS] = qd.select(link < 0, 0, before + 1), 0
    record.labels[at + MEDIUM], record.labels[at + PRIMITIVE] = ray.medium, hit.primitive
    record.labels[at + MATERIAL] = hit.material
    _note(record, leg, ORIGIN, ray.origin)
    _note(record, leg, DIRECTION, ray.direction)
    _note(record, leg, NORMAL, hit.normal)
    _note(record, leg, WEIGHT, vec(0.0))
    record.values[leg, DISTANCE], record.values[leg, LENGTH] = hit.distance, length
    record.values[leg, ETA], record.values[leg, SENSE] = 0.0, 0.0
    return int(leg)


@func
def note_branching(record: Record, leg: int, eta: float, sense: int) -> None:
    """`eta` goes as the liquid's index to the power of `sense`. It is -1 at a metal."""
    record.values[leg, ETA], record.values[leg, SENSE] = eta, float(sense)


@func
def note_end(record: Record, leg: int, weight: Vec, part: int, glints: int) -> None:
    """Note a leg that ends in the sky or on a diffuse surface."""
    record.labels[leg * LABELS + ENDS], record.labels[leg * LABELS + PART] = 1, part
    record.labels[leg * LABELS + GLINTS] = glints
    _note(record, leg, WEIGHT, weight)


@func
def note_color(record: Record, leg: int, added: Vec) -> None:
    _note(record, leg, ADDED, added)

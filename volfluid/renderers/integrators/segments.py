"""The record that the branching tracer can keep of its rays, for their gradients.

A leg runs from the camera or a surface to the next surface, or to the sky. Each has a row.
"""

from dataclasses import dataclass

from volfluid.core.runtime import Ints, Table, Vec, func, qd, vec
from volfluid.renderers.shapes.hit import Hit, Ray

# A link is four times the row of the leg before, plus these. It is negative from the camera.
REFRACTED, MERGED = 1, 2  # the latter if it took up the light of the other branch too
RAY, LINK, DEPTH, MEDIUM, PRIMITIVE, MATERIAL, PART, ENDS, GLINTS = range(9)  # of `Record.labels`
ORIGIN, DIRECTION, NORMAL, WEIGHT, ADDED = range(0, 15, 3)  # of `Record.values`
DISTANCE, LENGTH, ETA, SENSE = range(15, 19)
LABELS, VALUES = 9, 19


@dataclass
class Record:
    """Each ray's legs in turn, as it met them."""

    next_row: Ints  # of each ray
    is_kept: int  # 0 to count the legs, and write none
    labels: Ints  # (rows * LABELS,)
    values: Table  # (rows, VALUES)


@func
def note(record: Record, leg: int, column: int, value: Vec) -> None:
    if record.is_kept:
        for k in qd.static(range(3)):
            record.values[leg, column + k] = value[k]


@func
def noted(record: Record, leg: int, column: int) -> Vec:
    return vec([record.values[leg, column + k] for k in qd.static(range(3))])


@func
def begin_leg(record: Record, index: int, link: int, ray: Ray, hit: Hit, length: float) -> int:
    """Return the row of a new leg of the ray `index`, along `length` of which liquid absorbs."""
    leg = record.next_row[index]
    record.next_row[index] = leg + 1
    if record.is_kept:
        at, before = leg * LABELS, record.labels[qd.max(link >> 2, 0) * LABELS + DEPTH]
        record.labels[at + RAY], record.labels[at + LINK] = index, link
        record.labels[at + DEPTH] = qd.select(link < 0, 0, before + 1)
        record.labels[at + MEDIUM], record.labels[at + PRIMITIVE] = ray.medium, hit.primitive
        record.labels[at + MATERIAL] = hit.material
        record.values[leg, DISTANCE], record.values[leg, LENGTH] = hit.distance, length
    note(record, leg, ORIGIN, ray.origin)
    note(record, leg, DIRECTION, ray.direction)
    note(record, leg, NORMAL, hit.normal)
    return int(leg)


@func
def note_branching(record: Record, leg: int, eta: float, sense: int) -> None:
    """`eta` goes as the liquid's index to the power of `sense`. It is -1 at a metal."""
    if record.is_kept:
        record.values[leg, ETA], record.values[leg, SENSE] = eta, float(sense)


@func
def note_end(record: Record, leg: int, weight: Vec, part: int, glints: int) -> None:
    """Note a leg that ends in the sky or on a diffuse surface."""
    note(record, leg, WEIGHT, weight)
    if record.is_kept:
        at = leg * LABELS
        record.labels[at + ENDS], record.labels[at + PART] = 1, part
        record.labels[at + GLINTS] = glints

"""The log that the Whitted integrator can keep of its rays, from which gradients are computed.

A path segment runs from the camera or a surface to the next surface, or to the sky. Each has a row
of integer labels and a row of values.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import constant, placeholder_tensor
from volfluid.core.runtime import Ints, Table, Vec, func, qd, vec
from volfluid.renderers.bsdfs.bsdf import BSDF
from volfluid.renderers.integrators.whitted.tree import LINK_STEP, Branch
from volfluid.renderers.shapes.hit import LIQUID, Hit

# The columns of `SegmentLog.labels`.
RAY = 0  # its index in the batch
LINK = 1  # as `Branch.link`, but to the parent's row. It is negative from the camera
DEPTH = 2  # the number of segments before it
MEDIUM = 3
PRIMITIVE = 4  # that it ends on
MATERIAL = 5
IS_END = 6  # 1 if it is shaded at its end, by the sky or as a diffuse surface
SKY_PART = 7  # that it sees there
SEES_GLINT = 8
END_MEDIUM = 9  # in which it is shaded. An unbent segment may have come into another than its own
LABELS = 10

# The columns of `SegmentLog.values`. The first five are vectors.
ORIGIN = 0
DIRECTION = 3
NORMAL = 6  # at its end
END_WEIGHT = 9  # of the radiance that is shaded at its end; else 0
RADIANCE = 12  # that it adds to its ray
DISTANCE = 15
MEDIUM_LENGTH = 16  # over which its medium absorbs
ETA = 17  # of the surface at its end: 0 if that is diffuse, and METAL_ETA if it only reflects
ETA_EXPONENT = 18  # η is proportional to the liquid's index to this power: -1, 0 or 1
VALUES = 19

METAL_ETA = -1.0


@dataclass
class SegmentLog:
    """Each ray's segments, in the order in which they were traced."""

    counts: Ints  # of each ray's segments, which the integrator writes
    first_rows: Ints  # of each ray
    has_rows: int  # 0 to count the segments, and write none
    labels: Ints  # flat (rows, LABELS)
    values: Table  # (rows, VALUES)


def no_log(device: torch.device) -> SegmentLog:
    """Return a log for a kernel that keeps none."""
    integer = constant((0,), device, torch.int32)
    return SegmentLog(integer, integer, 0, integer, placeholder_tensor((1, VALUES), device))


def empty_log(first_rows: Tensor, rows: int) -> SegmentLog:
    """Return a log with room for so many `rows`. With none, it only counts."""
    room = max(rows, 1)
    labels = first_rows.new_zeros(room * LABELS)
    values = first_rows.new_zeros((room, VALUES), dtype=torch.float32)
    return SegmentLog(torch.zeros_like(first_rows), first_rows, int(rows > 0), labels, values)


@func
def logged_label(log: SegmentLog, row: int, column: int) -> int:
    return int(log.labels[row * LABELS + column])


@func
def logged_vector(log: SegmentLog, row: int, column: int) -> Vec:
    return vec([log.values[row, column + k] for k in qd.static(range(3))])


@func
def _write_vector(log: SegmentLog, row: int, column: int, value: Vec) -> None:
    for k in qd.static(range(3)):
        log.values[row, column + k] = value[k]


@func
def log_segment(
    log: SegmentLog, index: int, number: int, branch: Branch, hit: Hit, length: float, radiance: Vec
) -> int:
    """Write segment `number` of ray `index`, along which `branch` ran. Return its row."""
    row = log.first_rows[index] + number
    link = branch.link
    depth = 0
    if link >= 0:
        link += LINK_STEP * log.first_rows[index]
        depth = logged_label(log, link // LINK_STEP, DEPTH) + 1

    log.labels[row * LABELS + RAY] = index
    log.labels[row * LABELS + LINK] = link
    log.labels[row * LABELS + DEPTH] = depth
    log.labels[row * LABELS + MEDIUM] = branch.ray.medium
    log.labels[row * LABELS + END_MEDIUM] = branch.ray.medium
    log.labels[row * LABELS + PRIMITIVE] = hit.primitive
    log.labels[row * LABELS + MATERIAL] = hit.material

    _write_vector(log, row, ORIGIN, branch.ray.origin)
    _write_vector(log, row, DIRECTION, branch.ray.direction)
    _write_vector(log, row, NORMAL, hit.normal)
    _write_vector(log, row, RADIANCE, radiance)
    log.values[row, DISTANCE] = hit.distance
    log.values[row, MEDIUM_LENGTH] = length
    return int(row)


@func
def log_split(log: SegmentLog, row: int, medium: int, bsdf: BSDF) -> None:
    """Add the specular surface at the end of a segment in a `medium`."""
    follows_fresnel = bsdf.has_transmission or bsdf.has_diffuse
    log.values[row, ETA] = qd.select(follows_fresnel, bsdf.eta, METAL_ETA)
    log.values[row, ETA_EXPONENT] = float(medium == LIQUID) - float(bsdf.medium_behind == LIQUID)


@func
def log_end(log: SegmentLog, row: int, branch: Branch, sees_glint: int) -> None:
    """Add that a segment was shaded at its end, with the weight of `branch`."""
    _write_vector(log, row, END_WEIGHT, branch.weight)
    log.labels[row * LABELS + IS_END] = 1
    log.labels[row * LABELS + END_MEDIUM] = branch.ray.medium
    log.labels[row * LABELS + SKY_PART] = branch.sky_part
    log.labels[row * LABELS + SEES_GLINT] = sees_glint

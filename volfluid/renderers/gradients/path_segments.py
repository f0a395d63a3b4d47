"""The path segments of some rays, as tensors that are sorted for the replay."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.renderers.integrators.whitted import segments as columns
from volfluid.renderers.integrators.whitted.integrator import trace_with_log
from volfluid.renderers.integrators.whitted.rays import RayBatch, WhittedSettings
from volfluid.renderers.integrators.whitted.segments import SegmentLog
from volfluid.renderers.integrators.whitted.tree import LINK_STEP, MERGED, TRANSMITTED
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.lights.sky import Sky
from volfluid.renderers.shapes.hit import MISS
from volfluid.renderers.world.traceable import Traceable


class LitWorld(NamedTuple):
    """What a picture's rays were traced in."""

    traceable: Traceable
    light: Lighting
    sky: Sky


@dataclass(frozen=True, eq=False)
class PathSegments:
    """N segments, sorted by their depth in the tree and then by their ray. Lengths are in spacings.

    `whitted.segments` explains the fields that are columns of its log.
    """

    lit_world: LitWorld
    log: SegmentLog  # in the same order
    colors: Tensor  # (rays, 3) what the rays saw
    depths: list[slice]  # the segments at each depth

    ray: Tensor
    parent: Tensor  # the index of the segment before; 0 for one from the camera
    is_transmitted: Tensor
    is_merged: Tensor  # whether it carries its sibling's light too
    medium: Tensor
    end_medium: Tensor
    primitive: Tensor

    origin: Tensor
    direction: Tensor
    distance: Tensor  # 0 to the sky
    end_point: Tensor
    normal: Tensor
    medium_length: Tensor
    eta: Tensor
    eta_exponent: Tensor
    end_weight: Tensor
    radiance: Tensor


def _depth_slices(sorted_depths: Tensor) -> list[slice]:
    levels = torch.arange(int(sorted_depths[-1]) + 2).to(sorted_depths)
    starts = torch.searchsorted(sorted_depths, levels).tolist()
    return [slice(start, end) for start, end in itertools.pairwise(starts)]


def _sorted_parents(link: Tensor, order: Tensor) -> Tensor:
    """Return where each segment's parent is, once the rows of the log are put in that `order`."""
    sorted_rows = torch.arange(len(order), device=order.device)
    new_row = torch.empty_like(order).scatter_(0, order, sorted_rows)
    parent = new_row.index_select(0, (link // LINK_STEP).clamp_min(0))
    return torch.where(link >= 0, parent, 0)


def trace_segments(lit_world: LitWorld, settings: WhittedSettings, rays: RayBatch) -> PathSegments:
    """Trace some `rays`, and return all their segments."""
    log, colors = trace_with_log(*lit_world, settings, rays)
    label_rows = log.labels.view(-1, columns.LABELS)
    order = label_rows[:, columns.DEPTH].argsort(stable=True)
    label_rows = label_rows.index_select(0, order)
    value_rows = log.values.index_select(0, order)
    labels = label_rows.T.contiguous()
    values: Tensor = value_rows.T.contiguous()

    def vector(column: int) -> Tensor:
        return values[column : column + 3]

    link = labels[columns.LINK]
    distance = torch.where(labels[columns.PRIMITIVE] == MISS, 0.0, values[columns.DISTANCE])
    return PathSegments(
        lit_world=lit_world,
        log=replace(log, labels=label_rows.view(-1), values=value_rows),
        colors=colors,
        depths=_depth_slices(labels[columns.DEPTH]),
        ray=labels[columns.RAY],
        parent=_sorted_parents(link, order),
        is_transmitted=link & TRANSMITTED > 0,
        is_merged=link & MERGED > 0,
        medium=labels[columns.MEDIUM],
        end_medium=labels[columns.END_MEDIUM],
        primitive=labels[columns.PRIMITIVE],
        origin=vector(columns.ORIGIN),
        direction=vector(columns.DIRECTION),
        distance=distance,
        end_point=vector(columns.ORIGIN).addcmul(vector(columns.DIRECTION), distance),
        normal=vector(columns.NORMAL),
        medium_length=values[columns.MEDIUM_LENGTH],
        eta=values[columns.ETA],
        eta_exponent=values[columns.ETA_EXPONENT],
        end_weight=vector(columns.END_WEIGHT),
        radiance=vector(columns.RADIANCE),
    )

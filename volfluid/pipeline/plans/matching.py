"""Pair the frames of a further source with those of the first: by time, by number or in order."""

import itertools
import math

import numpy as np

from volfluid.core.errors import log
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.runs.job import Job

_ROUNDING = 1e-6  # relative: a frame that lies just halfway between two others still matches

FrameMatches = dict[int, FrameRef]  # a further source's frames, by the first source's numbers


def matched_frames(first: Job, other: Job) -> FrameMatches:
    """Return the frame of `other` for each frame of `first` that it has one for."""
    if first.source.traits.has_times and other.source.traits.has_times:
        return _by_time(first.refs, other.refs)
    return _without_times(first.refs, other.refs, other.name)


def _shortest_interval(refs: list[FrameRef]) -> float:
    intervals = (later.time - earlier.time for earlier, later in itertools.pairwise(refs))
    return min(intervals, default=math.inf)


def _by_time(ours: list[FrameRef], theirs: list[FrameRef]) -> FrameMatches:
    """Take the nearest frame, if it is within half a frame of the source with the higher rate."""
    tolerance = min(_shortest_interval(ours), _shortest_interval(theirs)) / 2 * (1 + _ROUNDING)
    their_times = np.array([ref.time for ref in theirs])

    matches = {}
    for ref in ours:
        nearest = theirs[int(np.abs(their_times - ref.time).argmin())]
        if abs(nearest.time - ref.time) <= tolerance:
            matches[ref.number] = nearest
    return matches


def _without_times(ours: list[FrameRef], theirs: list[FrameRef], name: str) -> FrameMatches:
    """Match frames by number, or in order if one file holds them or few numbers are shared."""
    our_numbers = {ref.number for ref in ours}
    by_number = {ref.number: ref for ref in theirs if ref.number in our_numbers}
    in_order = {our.number: their for our, their in zip(ours, theirs, strict=False)}

    have_own_numbers = ours[0].place is None and theirs[0].place is None
    uses_numbers = have_own_numbers and 2 * len(by_number) >= len(in_order)
    if any(number != their.number for number, their in in_order.items()):
        how = "by their numbers" if uses_numbers else "in order, from the first of each"
        log.warning(f"{name}: with no times to go by, its frames are matched {how}")
    return by_number if uses_numbers else in_order

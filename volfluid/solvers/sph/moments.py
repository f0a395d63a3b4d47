"""A simulation at the two ends of a step, and at the frames that fall between them.

Steps take no notice of frames, so the flow is the same at any frame rate. A particle moves in a
straight line within a step, which makes the positions in between exact.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.solids.transforms import Array, pose, rotation_matrix, spin_between
from volfluid.solvers.sph.state import State


class Moment(NamedTuple):
    """All that moves, in the tank's frame. Velocities are against the world, in the tank's axes."""

    time: float
    state: State
    poses: Array  # (S, 4, 4) of the solids, in metres
    twists: Array  # (S, 6)


class Stride(NamedTuple):
    """One step. The particles that were born in it are the last ones of `end`."""

    start: Moment
    end: Moment
    births: list[Tensor]  # their times
    anchors: Array  # (S, 3) the point that moves straight, in each solid's own frame

    def at(self, time: float) -> tuple[Moment, Tensor | None]:
        """Return the moment at a `time` within it, and which particles exist by then if not all."""
        start, end = self.start, self.end
        if time >= end.time:
            return end, None
        share, early = (time - start.time) / (end.time - start.time), end.time - time
        was, now, old = start.state, end.state, len(start.state.x)

        def mixed(before: Tensor, after: Tensor, newborn: Tensor) -> Tensor:
            if len(after) == old:
                return before.lerp(after, share)
            return torch.cat([before.lerp(after[:old], share), newborn[old:]])

        state = replace(
            now,
            x=mixed(was.x, now.x, now.x - early * now.v),
            v=mixed(was.v, now.v, now.v),
            pressure=mixed(was.pressure, now.pressure, now.pressure),
            attributes={
                name: mixed(was.attributes[name], rows, rows) if rows.is_floating_point() else rows
                for name, rows in now.attributes.items()
            },
        )
        poses = end.poses.copy()
        for index, (a, b) in enumerate(zip(start.poses, end.poses, strict=True)):
            if (a != b).any():
                rotation = rotation_matrix(share * spin_between(a[:3, :3], b[:3, :3])) @ a[:3, :3]
                anchor = self.anchors[index]
                position = (a + share * (b - a))[:3] @ [*anchor, 1]
                poses[index] = pose(position - rotation @ anchor, rotation)
        moment = Moment(time, state, poses, start.twists + share * (end.twists - start.twists))
        if not self.births:
            return moment, None
        return moment, torch.cat([now.x.new_zeros(old), *self.births]) <= time

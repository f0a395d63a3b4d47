"""The time for which the shutter is open: how the camera and the solids move within it."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from volfluid.core.transfer import upload_like
from volfluid.frame import moved, restyled
from volfluid.renderers.camera import View, camera_view
from volfluid.renderers.context import RenderContext
from volfluid.renderers.prepared import PreparedFrame
from volfluid.scene.schema import shutter_time
from volfluid.solids.motion import poses_after, tank_displacement
from volfluid.solids.shapes import Array


def _axes(view: View) -> Array:
    """Return the rows that take an offset from the camera to pixels times depth, and to depth."""
    return np.array(
        [np.multiply(view.right, view.focal), np.multiply(view.up, view.focal), view.forward]
    )


class Shutter(NamedTuple):
    """A view as the shutter opens, in the middle and as it closes."""

    seconds: float
    opening: View
    middle: View
    closing: View

    def apparent(self, points: Tensor, motions: Tensor) -> Tensor:
        """Return how (N, 3) points that make these `motions` seem to move, to a camera at rest."""
        back, ends = np.linalg.inv(_axes(self.middle)), []
        for view, half in ((self.opening, -0.5), (self.closing, 0.5)):
            offsets = points + half * motions - upload_like(view.position, points)
            ends.append(offsets @ upload_like((back @ _axes(view)).T, points))
        return ends[1] - ends[0]


def shutter_of(context: RenderContext) -> Shutter | None:
    if not (seconds := shutter_time(context.scene)):
        return None
    prepared, size = context.prepared, (context.view.width, context.view.height)
    opening, closing = (
        camera_view(
            context.scene.camera, prepared.frame.time + half * seconds, size, prepared.local
        )
        for half in (-0.5, 0.5)
    )
    return Shutter(seconds, opening, context.view, closing)


def solid_motions(prepared: PreparedFrame, seconds: float) -> Array:
    """Return a (3, 4) matrix for each drawn solid, from a point on it to its move in that time."""
    frame = prepared.frame
    before, after = (
        poses_after(frame.scene, frame.poses, frame.twists, frame.time, half * seconds)
        for half in (-0.5, 0.5)
    )
    shown = [solid.visible for solid in frame.scene.solid]
    world = ((after - before) @ np.linalg.inv(frame.poses))[shown, :3]
    if len(world) < len(prepared.solids):  # the tank is drawn
        early, now, late = (
            tank_displacement(frame.scene.tank, frame.time + half * seconds)
            for half in (-0.5, 0, 0.5)
        )
        world = np.concatenate([world, [((late - early) @ np.linalg.inv(now))[:3]]])
    world[..., 3] = (world @ [*prepared.origin, 1]) / prepared.spacing
    return np.asarray(world)


def instant(context: RenderContext, share: float) -> RenderContext:
    """Return the view when the shutter has been open for a `share` of its time."""
    if not (seconds := shutter_time(context.scene)):
        return context
    prepared, size = context.prepared, (context.view.width, context.view.height)
    frame = moved(restyled(prepared.frame, prepared.scene), (share - 0.5) * seconds)
    return RenderContext(PreparedFrame(frame, size), size, context.scene)

"""A panel's scores on one frame: in the picture, in the surface and in the particles."""

from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import NamedTuple

import torch

from volfluid.core.mesh import Mesh
from volfluid.core.ramp import ramp
from volfluid.core.runtime.devices import CPU
from volfluid.formats.images import to_bytes, write_picture
from volfluid.frame import Frame, surface_of
from volfluid.metrics.images import image_metrics
from volfluid.metrics.meshes import surface_errors
from volfluid.metrics.particles import (
    ParticleMetrics,
    energy_error,
    particle_metrics,
    velocities_between,
)
from volfluid.pipeline.outputs.panel import Panel
from volfluid.pipeline.outputs.pictures import file_mesh, panel_frame, picture_of
from volfluid.pipeline.outputs.work import FrameWork, Notes
from volfluid.renderers.registry import Size

Loader = Callable[[torch.device], Frame]


class Against(NamedTuple):
    """What a panel is scored against."""

    picture: str  # the reference, within the run folder
    size: Size
    truth: Path | None  # the true surface
    first: Panel | None  # the first of several sources
    before: tuple[Loader, Loader] | None  # the frame before, of the panel's source and the first


def _surface_scores(panel: Panel, against: Against, work: FrameWork) -> Notes:
    def mesh_of(one: Panel) -> Mesh:
        return surface_of(panel_frame(one, work, "mesh")[0])

    scores = dict.fromkeys(["surface_distance", "surface_normal_error"])
    draws_surface = panel.method and (panel.method.needs in ("volume", "mesh") or panel.surface)
    if not (draws_surface or (against.first and panel.method)):
        return scores
    if panel == against.first and not against.truth:
        return dict.fromkeys(scores, 0.0)
    ours = mesh_of(panel)
    if against.truth:
        theirs = file_mesh(against.truth, work.scene, sharp=True)
    else:
        theirs = mesh_of(against.first or panel)
    if len(ours.faces) and len(theirs.faces):
        with work.clock.stage("scoring"):
            return dict(zip(scores, surface_errors(ours, theirs), strict=True))
    return scores


def _particle_scores(panel: Panel, against: Against, work: FrameWork) -> Notes:
    """Where a source has no velocities, both get them from their steps since the frame before."""
    frames = panel_frame(panel, work, "particles")[0], work.frame
    ours, theirs = (frame.particles for frame in frames)
    if panel.method is None or panel.files or not (len(ours) and len(theirs)):
        return dict.fromkeys(one.name for one in fields(ParticleMetrics))
    with work.clock.stage("scoring"):
        scores = asdict(particle_metrics(ours, theirs))
        if against.before and (ours.velocities is None or theirs.velocities is None):
            earlier = [load(CPU) for load in against.before]
            steps = (
                velocities_between(old.particles, new.particles, new.time - earlier[1].time)
                for old, new in zip(earlier, frames, strict=True)
            )
            scores["kinetic_energy_error"] = energy_error(*steps)
    return scores


def store_error_map(panel: Panel, against: Against, work: FrameWork, path: Path) -> Notes:
    """Store the FLIP of each pixel. The notes are the scores."""
    picture, _ = picture_of(panel, against.size, work, "scoring")
    with work.clock.stage("scoring"):
        scores = image_metrics(picture, work.folder / against.picture)
        write_picture(path, to_bytes(ramp(scores.error_map)))
    notes = {one.name: getattr(scores, one.name) for one in fields(scores) if one.repr}
    if against.truth or against.first:
        notes |= _surface_scores(panel, against, work)
    return notes | (_particle_scores(panel, against, work) if against.first else {})

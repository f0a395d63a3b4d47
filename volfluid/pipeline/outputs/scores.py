"""A variant's scores on one frame: in the picture, in the surface and in the particles."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import NamedTuple

from volfluid.core.color.ramp import ramp
from volfluid.core.mesh import Mesh
from volfluid.core.runtime.devices import CPU
from volfluid.formats.images import to_bytes, write_picture
from volfluid.frame import Frame
from volfluid.metrics.images import image_metrics
from volfluid.metrics.meshes import surface_errors
from volfluid.metrics.particles import (
    ParticleMetrics,
    energy_error,
    particle_metrics,
    velocities_between,
)
from volfluid.pipeline.layout.records import Notes
from volfluid.pipeline.outputs.meshes import file_mesh
from volfluid.pipeline.outputs.pictures import picture_of, variant_frame
from volfluid.pipeline.outputs.variant import FrameLoad, MethodVariant
from volfluid.pipeline.outputs.work import FrameWork
from volfluid.renderers.cameras.view import Size

_SURFACE_SCORES = "surface_distance", "surface_normal_error"


class PreviousFrames(NamedTuple):
    """The frames before the scored ones, which give velocities to a source that has none."""

    scored: FrameLoad  # of the source that is scored
    first: FrameLoad  # of the first source


class ScoreReference(NamedTuple):
    """What a variant is scored against."""

    picture: str  # the reference picture's name in the run folder
    size: Size  # of that picture
    true_surface: Path | None  # a mesh file
    first_source: MethodVariant | None  # in a comparison of several sources
    previous: PreviousFrames | None


def store_error_map(
    variant: MethodVariant, reference: ScoreReference, work: FrameWork, path: Path
) -> Notes:
    """Store the FLIP error of each pixel. The notes are all the scores."""
    picture = picture_of(variant, reference.size, work, "scoring").picture
    with work.clock.stage("scoring"):
        scores = image_metrics(picture, work.inputs.folder / reference.picture)
        write_picture(path, to_bytes(ramp(scores.error_map)))

    # The fields that are left out of the `repr` are maps, and not numbers.
    notes = {one.name: getattr(scores, one.name) for one in fields(scores) if one.repr}
    if reference.true_surface or reference.first_source:
        notes |= _surface_scores(variant, reference, work)
    if reference.first_source:
        notes |= _particle_scores(variant, reference.previous, work)
    return notes


def _mesh_of(variant: MethodVariant, work: FrameWork) -> Mesh:
    return variant_frame(variant, work, "mesh").frame.data.mesh


def _surface_scores(variant: MethodVariant, reference: ScoreReference, work: FrameWork) -> Notes:
    """Score a variant's surface against the true one, or else against the first source's."""
    unknown: Notes = dict.fromkeys(_SURFACE_SCORES)
    first = reference.first_source
    has_surface = variant.draws_surface or variant.surface is not None or first is not None
    if variant.method is None or not has_surface:
        return unknown

    if reference.true_surface is not None:
        ours = _mesh_of(variant, work)
        theirs = file_mesh(reference.true_surface, work.inputs.scene, sharp=True)
    elif first is not None and variant.name != first.name:
        ours = _mesh_of(variant, work)
        theirs = _mesh_of(first, work)
    else:  # it is the reference itself
        return dict.fromkeys(_SURFACE_SCORES, 0.0)

    if len(ours.faces) == 0 or len(theirs.faces) == 0:
        return unknown
    with work.clock.stage("scoring"):
        return dict(zip(_SURFACE_SCORES, surface_errors(ours, theirs), strict=True))


def _particle_scores(
    variant: MethodVariant, previous: PreviousFrames | None, work: FrameWork
) -> Notes:
    """Score a further source's particles against the first source's."""
    unknown: Notes = dict.fromkeys(one.name for one in fields(ParticleMetrics))
    if variant.method is None or variant.files:
        return unknown
    frame = variant_frame(variant, work, "particles").frame
    ours = frame.particles
    theirs = work.frame.particles
    if len(ours) == 0 or len(theirs) == 0:
        return unknown

    with work.clock.stage("scoring"):
        scores = asdict(particle_metrics(ours, theirs))
        if previous and (ours.velocities is None or theirs.velocities is None):
            scores["kinetic_energy_error"] = _energy_error_by_steps(frame, work.frame, previous)
    return scores


def _energy_error_by_steps(scored: Frame, first: Frame, previous: PreviousFrames) -> float | None:
    """Return the error in kinetic energy, with velocities from both sources' last steps."""
    scored_before = previous.scored(CPU)
    first_before = previous.first(CPU)
    elapsed = first.time - first_before.time
    return energy_error(
        velocities_between(scored_before.particles, scored.particles, elapsed),
        velocities_between(first_before.particles, first.particles, elapsed),
    )

"""How far one set of particles is from another, as learned simulators are scored."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import fixed_mean
from volfluid.core.particles import Particles, Values, as_particles
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.metrics.sinkhorn import sinkhorn_divergence


@dataclass(frozen=True)
class ParticleMetrics:
    """Lengths are in the particles' own unit. A score that does not apply is None."""

    chamfer: float  # the mean distance to the nearest of the other set, averaged over both ways
    mse: float | None  # over the coordinates of the particles whose ids both sets have
    sinkhorn: float  # the mean squared distance of the best transport, on a coarse scale
    kinetic_energy_error: float | None  # of the mean v² / 2, relative to that of the truth


def matching_rows(a: Particles, b: Particles) -> tuple[Tensor, Tensor] | None:
    """Return the rows of each set that hold the same ids, or None if the ids tell nothing."""
    a_ids = a.ids.cpu()
    b_ids = b.ids.cpu()
    if any(len(ids.unique()) < len(ids) for ids in (a_ids, b_ids)):
        return None
    a_rows = torch.isin(a_ids, b_ids).nonzero()[:, 0]
    if len(a_rows) == 0:
        return None
    order = b_ids.argsort()
    b_rows = order[torch.searchsorted(b_ids[order], a_ids[a_rows])]
    return a_rows, b_rows


def _points(values: Tensor) -> Tensor:
    return values.detach().cpu().double()


def _mean_nearest_distance(points: Tensor, others: Tensor) -> float:
    from scipy.spatial import KDTree

    tree = KDTree(others.unique(dim=0).numpy())  # coincident points would make it quadratic
    distances, _ = tree.query(points.numpy(), workers=torch.get_num_threads())
    return float(distances.mean())


def _displacements(before: Particles, after: Particles) -> Tensor | None:
    """Return how far each particle that two sets share has moved, or None if they share none."""
    rows = matching_rows(before, after)
    if rows is None:
        return None
    before_rows, after_rows = rows
    return _points(after.positions)[after_rows] - _points(before.positions)[before_rows]


def _mse(predicted: Particles, truth: Particles) -> float | None:
    """Particles whose ids only count their rows are paired only if the sets are of one size."""
    ids_are_rows = all(
        torch.equal(one.ids.cpu(), torch.arange(len(one))) for one in (predicted, truth)
    )
    if ids_are_rows and len(predicted) != len(truth):
        return None
    errors = _displacements(predicted, truth)
    return None if errors is None else fixed_mean(errors.square())


def velocities_between(before: Particles, after: Particles, seconds: float) -> Tensor | None:
    """Return the mean velocities of the particles that two frames share, by their ids."""
    if seconds <= 0:
        return None
    displacements = _displacements(before, after)
    return None if displacements is None else displacements / seconds


def energy_error(velocities: Tensor | None, truth: Tensor | None) -> float | None:
    """Return the relative error of the kinetic energy per mass."""
    if velocities is None or truth is None:
        return None
    ours = fixed_mean(_points(velocities).square())
    theirs = fixed_mean(_points(truth).square())
    if theirs == 0:
        return 0.0 if ours == 0 else None
    return abs(ours - theirs) / theirs


@own_torch_modes()
def particle_metrics(predicted: Particles | Values, truth: Particles | Values) -> ParticleMetrics:
    """Score `predicted` against `truth`. Each is `Particles`, or (N, 3) positions in one order."""
    predicted = as_particles(predicted)
    truth = as_particles(truth)
    if len(predicted) == 0 or len(truth) == 0:
        raise InputError("a set of no particles has no distance from another; skip this frame")
    ours = _points(predicted.positions)
    theirs = _points(truth.positions)
    return ParticleMetrics(
        chamfer=(_mean_nearest_distance(ours, theirs) + _mean_nearest_distance(theirs, ours)) / 2,
        mse=_mse(predicted, truth),
        sinkhorn=sinkhorn_divergence(ours, theirs),
        kinetic_energy_error=energy_error(predicted.velocities, truth.velocities),
    )

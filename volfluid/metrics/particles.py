"""How far one set of particles is from another, as learned simulators are scored."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.host import own_torch_modes
from volfluid.core.maths.tensors import fixed_mean
from volfluid.core.particles import Particles, Values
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
    ours, theirs = a.ids.cpu(), b.ids.cpu()
    if any(len(ids.unique()) < len(ids) for ids in (ours, theirs)):
        return None
    shared = torch.isin(ours, theirs).nonzero()[:, 0]
    order = theirs.argsort()
    return (shared, order[torch.searchsorted(theirs[order], ours[shared])]) if len(shared) else None


def _points(values: Tensor) -> Tensor:
    return values.detach().cpu().double()


def _nearest(points: Tensor, others: Tensor) -> float:
    from scipy.spatial import KDTree

    tree = KDTree(others.unique(dim=0).numpy())  # coincident points would make it quadratic
    return float(tree.query(points.numpy(), workers=torch.get_num_threads())[0].mean())


def _mse(predicted: Particles, truth: Particles) -> float | None:
    pair = predicted, truth
    by_row = all(torch.equal(one.ids.cpu(), torch.arange(len(one))) for one in pair)
    if (by_row and len(predicted) != len(truth)) or not (rows := matching_rows(*pair)):
        return None
    ours, theirs = (_points(one.positions)[at] for one, at in zip(pair, rows, strict=True))
    return fixed_mean((ours - theirs).square())


def velocities_between(before: Particles, after: Particles, seconds: float) -> Tensor | None:
    """Return the mean velocities of the particles that two frames share, by their ids."""
    if seconds <= 0 or not (rows := matching_rows(before, after)):
        return None
    return (_points(after.positions)[rows[1]] - _points(before.positions)[rows[0]]) / seconds


def energy_error(velocities: Tensor | None, truth: Tensor | None) -> float | None:
    """Return the relative error of the kinetic energy per mass."""
    if velocities is None or truth is None:
        return None
    ours, theirs = (fixed_mean(_points(v).square()) for v in (velocities, truth))
    return abs(ours - theirs) / theirs if theirs else None if ours else 0.0


@own_torch_modes()
def particle_metrics(predicted: Particles | Values, truth: Particles | Values) -> ParticleMetrics:
    """Score `predicted` against `truth`. Each is `Particles`, or (N, 3) positions in one order."""
    given = (getattr(one, "particles", one) for one in (predicted, truth))  # of a `Frame`
    a, b = (one if isinstance(one, Particles) else Particles(one) for one in given)
    if len(a) == 0 or len(b) == 0:
        raise InputError("a set of no particles has no distance from another; skip this frame")
    ours, theirs = _points(a.positions), _points(b.positions)
    return ParticleMetrics(
        (_nearest(ours, theirs) + _nearest(theirs, ours)) / 2,
        _mse(a, b),
        sinkhorn_divergence(ours, theirs),
        energy_error(a.velocities, b.velocities),
    )

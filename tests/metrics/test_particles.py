import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import volfluid as vf
from tests.shapes import block

X = block(12, 8, 6, spacing=0.02, jitter=0.2)


@pytest.mark.parametrize(("scale", "far"), [(1, 0), (1e3, 1e6)])
def test_a_shift_by_less_than_half_a_gap(scale, far):
    """Each particle's nearest is then itself, and the best transport of any shift costs d²."""
    shift, x = scale * np.array([0.003, 0, 0.004]), scale * X + far
    scores = vf.particle_metrics(vf.Particles(x + shift, 2 * X), vf.Particles(x, X))
    d = 0.005 * scale
    assert vars(scores) == pytest.approx(
        {"chamfer": d, "mse": d**2 / 3, "sinkhorn": d**2, "kinetic_energy_error": 3}, rel=1e-3
    )


@pytest.mark.parametrize(
    "moved", [X * [2, 0.5, 1], X + 0.15 * np.sign(X - X.mean(0)) * [1, 0, 0], X[:, [1, 0, 2]]]
)
def test_sinkhorn_is_near_the_exact_assignment(moved):
    """The blur of one cell changes it by a share of the order of (cell / distance)²."""
    cost = cdist(moved, X, "sqeuclidean")
    exact = cost[linear_sum_assignment(cost)].mean()
    assert vf.particle_metrics(moved, X).sinkhorn == pytest.approx(exact, rel=0.1)


def test_ids_match_particles_in_any_order_and_rows_only_in_equal_numbers():
    order = np.random.default_rng(0).permutation(len(X))
    shuffled = vf.particle_metrics(vf.Particles(X[order], ids=order), X)
    assert (shuffled.chamfer, shuffled.mse, shuffled.kinetic_energy_error) == (0, 0, None)
    assert shuffled.sinkhorn < 1e-9
    assert vf.particle_metrics(vf.Particles(X[order[:99]], ids=order[:99]), X).mse == 0
    assert vf.particle_metrics(X[1:], X).mse is None


def test_a_rollout_that_explodes_or_collapses_still_scores():
    stray, point = np.vstack([X[1:], [[1e4, 0, 0]]]), np.zeros_like(X) + X.mean(0)
    assert vf.particle_metrics(stray, X).sinkhorn == pytest.approx(1e8 / len(X), rel=0.01)
    # The exact cost is the variance, from which the blur takes half its square times the entropy.
    assert 0.6 < vf.particle_metrics(point, X).sinkhorn / X.var(0).sum() < 1
    with pytest.raises(vf.InputError, match="no particles"):
        vf.particle_metrics(X[:0], X)

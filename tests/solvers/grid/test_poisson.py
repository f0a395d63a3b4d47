"""The pressure solve and its multigrid cycle, against scipy's direct solve."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse.csgraph
import torch
from scipy.sparse.linalg import spsolve

from tests.solvers.grid.grids import pool, rubble, system_of
from volfluid.solvers.grid.blocks import LEVELS
from volfluid.solvers.grid.poisson import Accuracy

TIGHT = Accuracy(1e-6)


def random_source(system, seed=1):
    return np.random.default_rng(seed).normal(size=len(system.cells))


def assert_near(ours, exact):
    """The matrices' condition numbers are at most some thousands, and float32 has seven digits."""
    assert np.linalg.norm(ours - exact) < 1e-4 * np.linalg.norm(exact)


@pytest.mark.kernels
@pytest.mark.parametrize("share", [0.9, 0.3], ids=["one body", "many bodies"])
def test_cut_faces_and_anchors_give_the_direct_solution(share):
    system = rubble(share=share)
    bodies, _ = scipy.sparse.csgraph.connected_components(system.matrix != 0)
    assert (bodies > 100) == (share < 0.5)
    source = random_source(system)
    ours, iterations = system.solve(source, TIGHT, guess=random_source(system, 2))
    assert_near(ours, spsolve(system.matrix, source))
    assert iterations < TIGHT.max_iterations


@pytest.mark.kernels
def test_closed_boxes_side_by_side_are_solved_up_to_their_constants():
    shape = (21, 12, 9)
    couplings = np.ones((3, *shape))
    couplings[0, 7] = 0  # a wall that lies within a block on every level
    system = system_of(np.ones(shape, bool), couplings, np.zeros(shape))
    boxes = np.split(np.arange(len(system.cells)), [7 * 12 * 9])
    source = random_source(system)
    for box in boxes:
        source[box] -= source[box].mean()

    ours, _ = system.solve(source, TIGHT)
    for box in boxes:
        free = box[1:]  # the first cell is held at 0
        exact = spsolve(system.matrix[free][:, free], source[free])
        assert_near(ours[free] - ours[box[0]], exact)


@pytest.mark.kernels
def test_an_added_term_joins_the_matrix_and_costs_no_more_than_a_few_iterations():
    system = pool((10, 12, 6))
    column = random_source(system, 3).clip(1) - 1
    spread = system.spread(column)
    source = random_source(system)

    def added(vector):
        return spread * spread.dot(vector)

    ours, iterations = system.solve(source, TIGHT, guess=1.0, added=added, added_source=2 * spread)
    matrix = system.matrix.toarray() + np.outer(column, column)
    assert_near(ours, np.linalg.solve(matrix, source + 2 * column))
    assert iterations <= 2 * system.solve(source, TIGHT)[1]


def test_a_solve_stops_at_the_first_iteration_that_meets_its_tolerance():
    system = rubble()
    source = random_source(system)

    def share_left(x):
        return np.linalg.norm(source - system.matrix @ x) / np.linalg.norm(source)

    x, iterations = system.solve(source, Accuracy(1e-3))
    early, fewer = system.solve(source, Accuracy(1e-3, iterations - 1))
    assert fewer == iterations - 1
    assert share_left(x) <= 1e-3 < share_left(early)

    again, none = system.solve(source, Accuracy(2e-3), guess=x)
    assert none == 0
    assert (again == x).all()


def test_no_source_gives_zeros_and_cells_that_are_no_unknowns_keep_their_values():
    system = rubble()
    zeros, iterations = system.solve(0.0, TIGHT)
    assert iterations == 0
    assert not zeros.any()

    x = 7 - system.spread(7.0)
    system.solver.solve(system.spread(random_source(system)), x, TIGHT)
    x[system.cells] = 7
    assert (x == 7).all()


@pytest.mark.kernels
def test_the_cycle_is_symmetric_and_positive():
    """A solve hands an added term each cycle's result, of which the first is that of the source."""
    system = rubble((300, 3, 2), share=1.0)  # so long that the coarsest level has neighbours
    seen = []

    def watch(vector):
        seen.append(vector[system.cells].double().numpy())
        return torch.zeros_like(vector)

    def cycled(source):
        seen.clear()
        system.solve(source, Accuracy(0.0, 1), added=watch)
        return seen[1]

    sources = np.array([random_source(system, seed) + seed for seed in range(6)])
    products = sources @ np.array([cycled(source) for source in sources]).T
    scale = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    assert np.abs((products - products.T) / scale).max() < 1e-5  # float32
    assert np.linalg.eigvalsh(products).min() > 0


@pytest.mark.parametrize("has_surface", [True, False], ids=["free surface", "closed"])
def test_iterations_hardly_grow_with_the_size(has_surface):
    """Without coarse levels they would grow as the depth does, by sixteen times."""
    counts = []
    for depth in (16, 62, 256):
        system = pool((depth // 2 + 1, depth, 4), has_surface, corner=(-3, 5, 0))
        heights = np.indices((depth // 2 + 1, depth, 4))[1].ravel() / depth
        source = random_source(system) + heights
        counts.append(system.solve(source - source.mean(), Accuracy(1e-4))[1])
    assert max(counts) <= 1.5 * counts[0]
    assert counts[0] <= 6  # each cuts the residual by five times or more


@pytest.mark.kernels
def test_neither_the_expected_sizes_nor_earlier_solves_change_a_byte():
    system = rubble()
    source = random_source(system)
    first, iterations = system.solve(source, Accuracy(1e-3))
    for large_levels in (1, 3, LEVELS):
        system.solver.expect([10**6 * min(level, large_levels) for level in range(LEVELS + 1)])
        system.solver.prepare()
        system.solve(1e6 * source, Accuracy(1e-3), guess=1e9 * source)  # which takes longer
        again, as_many = system.solve(source, Accuracy(1e-3))
        assert (again.tobytes(), as_many) == (first.tobytes(), iterations)


@pytest.mark.slow
def test_the_number_of_threads_changes_no_byte():
    """A process keeps the threads that it starts with, so each count needs one of its own."""
    code = """if True:
        import hashlib, sys, numpy, torch
        torch.set_num_threads(int(sys.argv[1]))
        from tests.solvers.grid.grids import rubble
        from volfluid.solvers.grid.poisson import Accuracy
        system = rubble((48, 40, 36))
        x, iterations = system.solve(numpy.sin(system.cells), Accuracy(1e-4))
        print(iterations, hashlib.sha256(x.tobytes()).hexdigest())
    """

    def digest(threads):
        command = [sys.executable, "-c", code, str(threads)]
        return subprocess.check_output(command, cwd=Path(__file__).parents[3])

    assert digest(1) == digest(3)

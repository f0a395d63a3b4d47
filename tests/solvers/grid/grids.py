"""Grids and matrices that are made in plain Python, for the tests of the blocks and the solve."""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch

from volfluid.solvers.grid.blocks import KEY_BIAS, KEY_BITS, LANES, NO_TILE, BlockGrid, build_grid
from volfluid.solvers.grid.poisson import PoissonSolver

CPU = torch.device("cpu")
OFFSETS = [(x, y, z) for z, y, x in itertools.product(range(2), repeat=3)]  # by lane


def morton_key(tile):
    places = itertools.product(range(KEY_BITS), range(3))
    return sum(((tile[axis] + KEY_BIAS) >> bit & 1) << 3 * bit + axis for bit, axis in places)


def build(grid, blocks, padding=0):
    """Make a `grid` that of some blocks, by their coordinates. Return the room that it needs."""
    masks = {}
    for block in blocks:
        tile = tuple(at >> 1 for at in block)
        masks[tile] = masks.get(tile, 0) | 1 << OFFSETS.index(tuple(at & 1 for at in block))
    rows = sorted((morton_key(tile), mask) for tile, mask in masks.items())
    keys, masks = zip(*rows, *[(NO_TILE, 255)] * padding, strict=True)
    return int(build_grid(grid, torch.tensor(keys), torch.tensor(masks, dtype=torch.int32)))


class System(NamedTuple):
    """A Laplacian on a box of cells, for the solver and for scipy."""

    solver: PoissonSolver
    grid: BlockGrid
    cells: np.ndarray  # the grid's index of each unknown
    matrix: scipy.sparse.csr_array  # over the unknowns

    def spread(self, values):
        """Return the unknowns' `values` as the solver takes them."""
        by_cell = torch.zeros(LANES * self.grid.capacity)
        by_cell[self.cells] = torch.as_tensor(values, dtype=torch.float32)
        return by_cell

    def solve(self, source, accuracy, guess=0.0, **options):
        x = self.spread(guess)
        iterations = self.solver.solve(self.spread(source), x, accuracy, **options)
        return x[self.cells].double().numpy(), iterations


def system_of(is_unknown, couplings, anchors, corner=(0, 0, 0)):
    """Take dense (X, Y, Z) arrays, with (3, X, Y, Z) couplings across the lower faces."""
    places = np.argwhere(is_unknown)
    numbers = np.full(np.add(is_unknown.shape, 1), -1)  # so that the index -1 finds none
    numbers[tuple(places.T)] = range(len(places))
    coordinates = places + corner
    blocks, block_rows = np.unique(coordinates >> 1, axis=0, return_inverse=True)
    blocks = list(map(tuple, blocks.tolist()))
    grid = BlockGrid.with_room_for(3 * len(blocks) + 100, CPU)
    assert build(grid, blocks) <= grid.capacity

    corners = (grid.corners[1 : len(blocks) + 1] >> 1).tolist()
    indices = {tuple(block): index for index, block in enumerate(corners, 1)}
    cells = LANES * np.array([indices[block] for block in blocks])[block_rows]
    cells += (coordinates & 1) @ [1, 2, 4]

    solver = PoissonSolver(grid)
    solver.coefficients.anchors[cells] = torch.tensor(anchors[is_unknown]).float()
    matrix = scipy.sparse.diags_array(anchors[is_unknown].astype(float)).tocsr()
    identity = scipy.sparse.eye_array(len(places), format="csr")
    for axis, step in enumerate(np.eye(3, dtype=int)):
        below = numbers[tuple((places - step).T)]
        weights = couplings[axis][is_unknown] * (below >= 0)
        solver.coefficients.couplings.view(3, -1)[axis, cells] = torch.tensor(weights).float()
        differences = identity - identity[below]
        matrix = matrix + differences.T @ scipy.sparse.diags_array(weights) @ differences
    solver.expect(grid.first_blocks.tolist())
    solver.prepare()
    return System(solver, grid, cells, matrix.tocsr())


def pool(shape, has_surface=True, corner=(0, 0, 0)):
    """Return the system of a full box, whose top is a free surface or a lid."""
    anchors = np.zeros(shape)
    anchors[:, -1] = 2 * has_surface
    return system_of(np.ones(shape, bool), np.ones((3, *shape)), anchors, corner)


def rubble(shape=(19, 14, 11), share=0.8, corner=(-9, -3, 250)):
    """Return a system of random cells, a fifth of whose faces are closed and a fifth cut.

    A few cells have an anchor as strong as a free surface's can be, and the others a weak one.
    """
    random = np.random.default_rng(0)
    couplings = (5 * random.random((3, *shape)) - 1).clip(0, 1)
    anchors = np.where(random.random(shape) < 0.02, 50 * random.random(shape), 1e-2)
    return system_of(random.random(shape) < share, couplings, anchors, corner)

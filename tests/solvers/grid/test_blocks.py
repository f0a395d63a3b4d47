"""The links between blocks, against dictionaries of their coordinates."""

import numpy as np
import pytest
import torch

from tests.solvers.grid.grids import CPU, OFFSETS, build, morton_key
from volfluid.core.runtime import Ints, IntVectors, Longs, kernel, qd
from volfluid.solvers.grid.blocks import (
    FACES,
    KEY_BIAS,
    LANES,
    LEVELS,
    NO_TILE,
    BlockGrid,
    build_grid,
    cell_beyond,
    cell_coordinates,
    tile_coordinates,
    tile_key,
)

pytestmark = pytest.mark.kernels

STEPS = [tuple(step) for step in np.vstack([-np.eye(3, dtype=int), np.eye(3, dtype=int)]).tolist()]
FARTHEST = 2 * KEY_BIAS - 1  # in blocks


def clusters(centres, seed=0, count=150):
    """Return the coordinates of random blocks around some `centres`."""
    offsets = np.random.default_rng(seed).integers(-4, 4, (len(centres), count, 3))
    blocks = (np.array(centres)[:, None] + offsets).reshape(-1, 3)
    return set(map(tuple, blocks.clip(-FARTHEST, FARTHEST).tolist()))


LAYOUTS = {
    "one block": {(-1, 0, 3)},
    "about the origin": clusters([(0, 0, 0)]),
    "across coarse blocks": clusters([(64, -128, 32), (-256, 128, 0), (128, 128, 128)]),
    "far apart": clusters([(FARTHEST, -FARTHEST, 0), (-FARTHEST, -FARTHEST, 0), (9, 1 << 20, -9)]),
}


def numbered(blocks):
    """Return for each level the index of each block, by its coordinates."""
    levels = []
    first = 1
    for level in range(LEVELS):
        present = {tuple(at >> level for at in block) for block in blocks}

        def morton_order(block, level=level):
            finest = [at << level for at in block]
            return morton_key([at >> 1 for at in finest]), [at & 1 for at in reversed(finest)]

        levels.append({b: i for i, b in enumerate(sorted(present, key=morton_order), first)})
        first += len(present)
    return levels


def assert_is_grid_of(grid, blocks):
    levels = numbered(blocks)
    assert grid.first_blocks.tolist() == np.cumsum([1, *map(len, levels)]).tolist()
    neighbours = grid.neighbours.view(-1, FACES).tolist()
    children = grid.children.view(-1, LANES).tolist()
    assert neighbours[0] == [0] * FACES
    assert children[0] == [0] * LANES

    for level, indices in enumerate(levels):
        for block, index in indices.items():
            beyond = np.add(block, STEPS).tolist()
            assert neighbours[index] == [indices.get(tuple(at), 0) for at in beyond]
            if level == 0:
                assert grid.corners[index].tolist() == [2 * at for at in block]
            else:
                within = (2 * np.array(block) + OFFSETS).tolist()
                assert children[index] == [levels[level - 1].get(tuple(at), 0) for at in within]
            if level < LEVELS - 1:
                parent = levels[level + 1][tuple(at >> 1 for at in block)]
                lane = OFFSETS.index(tuple(at & 1 for at in block))
                assert grid.parents[index] == LANES * parent + lane


@pytest.mark.parametrize("padding", [0, 7])
def test_blocks_are_linked_as_their_coordinates_say_whatever_the_grid_held(padding):
    grid = BlockGrid.with_room_for(1000, CPU)
    for blocks in [*LAYOUTS.values(), *reversed(LAYOUTS.values())]:
        assert build(grid, blocks, padding) == 1 + sum(map(len, numbered(blocks)))
        assert_is_grid_of(grid, blocks)


def test_a_grid_with_just_enough_room_is_whole_and_one_with_less_is_empty():
    blocks = LAYOUTS["about the origin"]
    need = 1 + sum(map(len, numbered(blocks)))
    grid = BlockGrid.with_room_for(need, CPU)
    assert build(grid, blocks) == need
    assert_is_grid_of(grid, blocks)

    for room in (need - 1, 10):
        grid = BlockGrid.with_room_for(room, CPU)
        build(grid, LAYOUTS["one block"])
        assert build(grid, blocks) == need
        assert grid.first_blocks.tolist() == [1] * (LEVELS + 1)


def test_no_tiles_make_an_empty_grid():
    grid = BlockGrid.with_room_for(10, CPU)
    assert build_grid(grid, torch.full((4,), NO_TILE), torch.ones(4, dtype=torch.int32)) == 1
    assert grid.first_blocks.tolist() == [1] * (LEVELS + 1)


@kernel
def _keys_and_back(tiles: IntVectors, keys: Longs, back: IntVectors) -> None:
    for row in range(keys.shape[0]):
        keys[row] = tile_key(tiles[row])
        back[row] = tile_coordinates(keys[row])


def test_a_key_interleaves_the_bits_of_a_tile():
    tiles = np.random.default_rng(0).integers(-KEY_BIAS, KEY_BIAS, (50, 3)).tolist()
    tiles += [[-KEY_BIAS] * 3, [KEY_BIAS - 2] * 3, [0, -1, 0]]
    keys = torch.empty(len(tiles), dtype=torch.int64)
    back = torch.empty((len(tiles), 3), dtype=torch.int32)
    _keys_and_back(torch.tensor(tiles, dtype=torch.int32), keys, back)
    assert keys.tolist() == [morton_key(tile) for tile in tiles]
    assert back.tolist() == tiles


@kernel
def _look_around(grid: BlockGrid, coordinates: IntVectors, beyond: Ints) -> None:
    for cell in range(LANES, coordinates.shape[0]):
        coordinates[cell] = cell_coordinates(grid, cell)
        for face in qd.static(range(FACES)):
            beyond[FACES * cell + face] = cell_beyond(grid, cell, face)


def test_the_cell_beyond_a_face_is_one_step_away_or_in_the_absent_block():
    blocks = LAYOUTS["about the origin"]
    grid = BlockGrid.with_room_for(1000, CPU)
    build(grid, blocks)
    coordinates = torch.zeros((LANES * (1 + len(blocks)), 3), dtype=torch.int32)
    beyond = torch.zeros((len(coordinates), FACES), dtype=torch.int32)
    _look_around(grid, coordinates, beyond.view(-1))

    cells = {tuple(at): cell for cell, at in enumerate(coordinates[LANES:].tolist(), LANES)}
    assert set(cells) == {tuple(2 * np.array(block) + at) for block in blocks for at in OFFSETS}
    found = beyond.masked_fill(beyond < LANES, 0).tolist()
    for at, cell in cells.items():
        assert found[cell] == [cells.get(tuple(other), 0) for other in np.add(at, STEPS).tolist()]

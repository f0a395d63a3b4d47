"""Connected bodies of liquid, and the momentum of those that touch no wall.

Laplace's pressure on a closed surface adds up to no force. On the grid a little is left, which
depends on how the particles lie, and so would push a drop the same way for as long as it lives.
It is taken out again.

A *body* is a set of blocks that hold liquid and hang together by their faces. Its *root* is its
first block. Its sums are of integers, and so do not depend on the threads' order.
"""

from dataclasses import dataclass

import torch

from volfluid.core.maths.components import join_trees, root_of
from volfluid.core.runtime import (
    Cost,
    Ints,
    Longs,
    Vec,
    Vec6,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.solvers.flip.transfer import MASS, BinnedParticles, Moments
from volfluid.solvers.grid.blocks import FACES, LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells

NO_BODY = 0
_SUMS = 7  # for each body: six values, and then a weight
_WEIGHT = 6
_LEAST_WEIGHT = 1e-3
_FIXED_POINT = float(1 << 24)  # the units in a sum's 1, which may then reach 5e11


@dataclass
class Bodies:
    """The bodies of liquid in one step. The last two tensors hold a body's values at its root."""

    roots: Ints  # (B,) of each block's body, or `NO_BODY`
    first_momenta: Vectors  # (B, 3) of the particles in each block's bins, if its body is free
    touches_wall: Ints  # (B,)
    sums: Longs  # (7 B,)

    @classmethod
    def with_room_for(cls, blocks: int, device: torch.device) -> "Bodies":
        return cls(
            roots=torch.zeros(blocks, dtype=torch.int32, device=device),
            first_momenta=torch.zeros((blocks, 3), device=device),
            touches_wall=torch.zeros(blocks, dtype=torch.int32, device=device),
            sums=torch.zeros(_SUMS * blocks, dtype=torch.int64, device=device),
        )


@func
def add_to_body(bodies: Bodies, root: int, values: Vec6, weight: float) -> None:
    for k in qd.static(range(_WEIGHT)):
        qd.atomic_add(bodies.sums[_SUMS * root + k], qd.i64(values[k] * _FIXED_POINT))
    qd.atomic_add(bodies.sums[_SUMS * root + _WEIGHT], qd.i64(weight * _FIXED_POINT))


@func
def means_of_body(bodies: Bodies, root: int) -> Vec6:
    """Return the sums of a body's values, over that of its weights."""
    sums = Vec6([float(bodies.sums[_SUMS * root + k]) for k in qd.static(range(_WEIGHT))])
    weight = float(bodies.sums[_SUMS * root + _WEIGHT])
    return sums / qd.max(weight, _LEAST_WEIGHT * _FIXED_POINT)


@func
def _is_free(bodies: Bodies, block: int) -> bool:
    root = bodies.roots[block]
    return bool(root != NO_BODY and bodies.touches_wall[root] == 0)


@func
def _sum_in_block(particles: BinnedParticles, vectors: Vectors, block: int) -> Vec:
    total = vec(0.0)
    for i in range(particles.starts[LANES * block], particles.starts[LANES * (block + 1)]):
        total += vectors[i]
    return total


@kernel
def find_bodies(
    grid: BlockGrid, cuts: CutCells, moments: Moments, particles: BinnedParticles, bodies: Bodies
) -> None:
    """Find the bodies, clear their sums, and note the momenta of the free ones."""
    schedule(Cost.LIGHT)
    for block in range(1, finest_blocks(grid)):
        holds_liquid = particles.starts[LANES * (block + 1)] > particles.starts[LANES * block]
        touches_wall = False
        for cell in range(LANES * block, LANES * (block + 1)):
            if moments.sums[cell][MASS] > 0.0:
                holds_liquid = True
                touches_wall = touches_wall or cuts.walls[cell] != NO_WALL
        bodies.roots[block] = qd.select(holds_liquid, block, NO_BODY)
        bodies.touches_wall[block] = int(touches_wall)
        for k in qd.static(range(_SUMS)):
            bodies.sums[_SUMS * block + k] = qd.i64(0)

    schedule(Cost.LIGHT, loops_atomics=True)
    for block in range(1, finest_blocks(grid)):
        for axis in range(3):
            below = grid.neighbours[FACES * block + axis]
            if bodies.roots[block] != NO_BODY and bodies.roots[below] != NO_BODY:
                join_trees(bodies.roots, block, below)

    schedule(Cost.LIGHT)
    for block in range(1, finest_blocks(grid)):
        root = root_of(bodies.roots, block)
        bodies.roots[block] = root
        if bodies.touches_wall[block]:
            bodies.touches_wall[root] = 1

    schedule(Cost.MEDIUM)
    for block in range(1, finest_blocks(grid)):
        if _is_free(bodies, block):
            bodies.first_momenta[block] = _sum_in_block(particles, particles.velocities, block)


@kernel
def keep_momenta(
    grid: BlockGrid, bodies: Bodies, dt: float, particles: BinnedParticles, drift: Vectors
) -> None:
    """Give each free body the momentum that `find_bodies` noted, and no (N, 3) `drift` in all."""
    schedule(Cost.MEDIUM)
    for block in range(1, finest_blocks(grid)):
        if _is_free(bodies, block):
            momentum = _sum_in_block(particles, particles.velocities, block)
            gained = dt * (momentum - bodies.first_momenta[block])
            drifted = dt * _sum_in_block(particles, drift, block)
            count = particles.starts[LANES * (block + 1)] - particles.starts[LANES * block]
            add_to_body(bodies, bodies.roots[block], Vec6(gained, drifted), float(count))

    schedule(Cost.MEDIUM)
    for block in range(1, finest_blocks(grid)):
        if _is_free(bodies, block):
            means = means_of_body(bodies, bodies.roots[block]) / dt
            for i in range(particles.starts[LANES * block], particles.starts[LANES * (block + 1)]):
                particles.velocities[i] = particles.velocities[i] - means[:3]
                drift[i] = drift[i] - means[3:]

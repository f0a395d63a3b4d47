"""Keep a state's origin near liquid that travels far. Lengths are in particle spacings.

Positions are float32. Ten thousand spacings from the origin, each step would round them by a
thousandth of a spacing, which changes the density by as much as the pressure solve allows.
"""

from dataclasses import replace

import numpy as np

from volfluid.core.pytorch.transfer import upload_like
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import with_scripted_solids_at
from volfluid.solvers.state import State

_STRIDE = 256.0  # by which the origin moves; float32 resolves 0.00003 of a spacing that far out


def shifted(obstacles: Obstacles, offset: Array) -> Obstacles:
    """Return the same obstacles about a point at a (3,) `offset` from their origin."""
    return replace(
        obstacles,
        origin=obstacles.origin + offset * obstacles.spacing,
        tank=obstacles.tank - offset,
        solids=tuple(replace(one, position=one.position - offset) for one in obstacles.solids),
    )


def recentred(model: Model, state: State, centre: Array) -> State:
    """Return the same state about an origin near a (3,) `centre`, if that lies far out."""
    shift = _STRIDE * np.trunc(centre / _STRIDE)
    if not shift.any():
        return state
    offset = state.offset + shift

    # What does not move is taken from the model, as it is when a checkpoint is loaded.
    obstacles = shifted(model.obstacles, offset)
    solids = [
        replace(now, position=now.position - shift) if now.moves else fixed
        for now, fixed in zip(state.bodies.obstacles.solids, obstacles.solids, strict=True)
    ]
    obstacles = replace(obstacles, solids=tuple(solids))
    obstacles = with_scripted_solids_at(model.bodies, obstacles, state.time)

    positions = state.particles.positions
    state = state.with_particles(positions=positions - upload_like(shift, positions))
    return replace(state, bodies=replace(state.bodies, obstacles=obstacles), offset=offset)

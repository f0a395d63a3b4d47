"""A liquid's `State` as named arrays, and back. The names are those of stored run folders."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.solids.transforms import Array
from volfluid.solvers.liquid.travel.recentring import shifted
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import with_scripted_solids_at
from volfluid.solvers.simulator import Savable, Saved
from volfluid.solvers.state import BodyState, ParticleState, Speeds, State
from volfluid.solvers.tank_frame import TankMotion

_ATTRIBUTE = "attribute:"  # begins the name of each


def save_state(state: State) -> Savable:
    """Return all that `load_state` needs, besides the model."""
    particles = state.particles
    attributes = {_ATTRIBUTE + name: values for name, values in particles.attributes.items()}
    loads = {} if state.bodies.loads is None else {"loads": state.bodies.loads}
    return {
        "x": particles.positions,
        "v": particles.velocities,
        "pressure": particles.pressure,
        "ids": particles.ids,
        "expiry": particles.expiry,
        **attributes,
        "counts": np.array([state.retired, state.next_id]),
        "centres": state.bodies.centres,
        "rotations": np.array([solid.rotation for solid in state.bodies.obstacles.solids]),
        "velocity": state.bodies.twists,
        **loads,
        "clock": state.time,
        "lag": state.lag,
        "carrier": np.hstack([state.tank_motion.rotation, state.tank_motion.drift]),
        "gauges": state.smoothed_readings,
        "speeds": np.array([state.speeds.reference, state.speeds.max_gain_from_pushes]),
        "settled": state.is_settled,
        "started_calm": state.started_calm,
        "offset": state.offset,
    }


def load_state(model: Model, first: State, saved: Saved) -> State:
    """Return a saved state. What an earlier release did not save is as in the `first` state."""
    if "clock" in saved:
        time = float(saved["clock"])
    else:  # version 1 ended a step on each frame
        time = int(saved["frame"]) / model.settings.time.fps

    retired, next_id = saved["counts"].tolist()
    offset = saved.get("offset", first.offset)
    state = replace(
        first,
        time=time,
        lag=float(saved.get("lag", 0.0)),
        particles=_load_particles(model, first.particles, saved),
        bodies=_load_bodies(model, saved, time, offset),
        retired=retired,
        next_id=next_id,
        is_settled=bool(saved.get("settled", time > 0)),
        started_calm=bool(saved.get("started_calm", False)),
        offset=offset,
    )

    if "carrier" in saved:
        motion = TankMotion(rotation=saved["carrier"][:, :3], drift=saved["carrier"][:, 3:])
        state = replace(state, tank_motion=motion)
    if "gauges" in saved and model.settings.probe_columns:
        state = replace(state, smoothed_readings=saved["gauges"])
    if "speeds" in saved:
        reference, max_gain_from_pushes = saved["speeds"].tolist()
        state = replace(state, speeds=Speeds(reference, max_gain_from_pushes))
    return state


def _load_particles(model: Model, first: ParticleState, saved: Saved) -> ParticleState:
    def load(name: str) -> Tensor:
        return torch.tensor(saved[name], device=model.device)

    attributes = {name: load(_ATTRIBUTE + name) for name in first.attributes}
    ids = load("ids").long()  # which a file holds as int32 if they fit
    return ParticleState(load("x"), load("v"), load("pressure"), ids, load("expiry"), attributes)


def _load_bodies(model: Model, saved: Saved, time: float, offset: Array) -> BodyState:
    """Return the solids at a `time`: the free ones as saved, the others by their scripts."""
    obstacles = shifted(model.obstacles, offset)
    solids = list(obstacles.solids)
    for index, solid in enumerate(solids):
        # A stored run may hold the pivot of a solid that has an anchor. Such a solid is never
        # free, so its place follows from the model alone.
        if not solid.geometry.anchor.any():
            position = saved["centres"][index]
            solids[index] = replace(solid, position=position, rotation=saved["rotations"][index])

    obstacles = replace(obstacles, solids=tuple(solids))
    return BodyState(
        with_scripted_solids_at(model.bodies, obstacles, time),
        twists=saved["velocity"].copy(),
        loads=saved["loads"].copy() if "loads" in saved else None,
    )

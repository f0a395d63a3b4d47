"""From a simulation's settings to its `Model` and its first `State`."""

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from volfluid.core.limits import require_memory
from volfluid.core.particles import Particles, local_origin
from volfluid.core.runtime import Backend
from volfluid.core.statistics.bounds import enclosing
from volfluid.scene.settings import SimulationSettings
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import source_bounds
from volfluid.solvers.liquid import limits
from volfluid.solvers.liquid.emitters import Nozzle
from volfluid.solvers.liquid.scales import measure_scales
from volfluid.solvers.liquid.seeding import adopt_particles, seed_particles
from volfluid.solvers.liquid.solver import LiquidSolver
from volfluid.solvers.liquid.travel.departure import Departure, depart
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import make_body_model, with_scripted_solids_at
from volfluid.solvers.rigid.release import with_thrown_solids
from volfluid.solvers.state import BodyState, ParticleState, Speeds, State
from volfluid.solvers.tank_frame import TankFrame
from volfluid.solvers.units import diffusivity_in_spacings, gravity_in_spacings, tension_in_spacings


class BuiltLiquid(NamedTuple):
    """A liquid before its first step."""

    model: Model
    state: State
    nozzles: tuple[Nozzle, ...]
    departure: Departure


def _origin(settings: SimulationSettings, initial: Particles | None) -> Array:
    """Return a point near the liquid, in metres, about which float32 resolves it."""
    if initial is None:
        bounds = source_bounds(settings.sources, settings.boundaries.tank)
        points = torch.from_numpy(enclosing(bounds))
    else:
        points = initial.positions
    return local_origin(points, settings.fluid.spacing).cpu().numpy()


def _first_state(model: Model, particles: ParticleState, departure: Departure) -> State:
    """Return the state at time 0."""
    column_count = sum(len(columns) for columns in model.settings.probe_columns.values())
    state = State(
        time=0.0,
        particles=replace(particles, velocities=departure.velocities),
        bodies=BodyState(model.obstacles, departure.twists),
        speeds=Speeds(reference=model.scales.reference_speed),
        next_id=int(particles.ids.max()) + 1 if len(particles) else 0,
        smoothed_readings=np.zeros((2, column_count)),
        tank_motion=model.tank_frame.first_motion(),
    )
    # The first frame shows the velocity of a solid that is thrown in the first step, however short.
    return replace(state, bodies=with_thrown_solids(model, state, dt=sys.float_info.min))


def build_liquid(
    settings: SimulationSettings,
    solver: type[LiquidSolver],
    device: torch.device,
    backend: Backend,
    initial: Particles | None = None,
) -> BuiltLiquid:
    """Place the solids and the liquid. `initial` particles take the place of the liquid shapes."""
    fluid = settings.fluid
    tank = settings.boundaries.tank
    spacing = fluid.spacing
    origin = _origin(settings, initial)

    obstacles = Obstacles.of(settings.boundaries, spacing, origin)
    bodies = make_body_model(settings, obstacles)
    obstacles = with_scripted_solids_at(bodies, obstacles, time=0.0)
    tank_frame = TankFrame(tank, spacing, origin)

    seeded_ids: tuple[range, ...] = ()
    if initial is None:
        particles, seeded_ids = seed_particles(settings, obstacles, device, solver.most_particles)
    else:
        limits.check_count(len(initial), solver.most_particles)
        particles = adopt_particles(settings, initial, obstacles, device, backend)
    count = len(particles)
    work = f"simulating {count:,} particles"
    require_memory(solver.bytes_per_particle(settings) * count, work, "raise fluid.spacing", device)

    limits.check_nozzles(settings)
    nozzles = tuple(Nozzle(emitter, tank_frame, spacing, origin) for emitter in settings.emitters)
    at_rest = BodyState(obstacles, twists=np.zeros((len(obstacles.solids), 6)))
    departure = depart(settings, bodies, tank_frame, at_rest, particles, seeded_ids)
    scales = measure_scales(settings, obstacles, bodies, particles, nozzles, departure.journey)
    limits.check_filling(settings, start_volume=count * spacing**3)

    gravity = gravity_in_spacings(np.array(fluid.gravity), fluid)
    model = Model(
        settings=settings,
        backend=backend,
        obstacles=obstacles,
        bodies=bodies,
        tank_frame=tank_frame,
        scales=scales,
        seeded_ids=seeded_ids,
        gravity=gravity,
        device_gravity=particles.positions.new_tensor(gravity),
        viscosity=diffusivity_in_spacings(fluid.viscosity, fluid),
        surface_tension=tension_in_spacings(fluid.surface_tension, fluid),
        diffusivity=diffusivity_in_spacings(fluid.diffusivity, fluid),
        restitution=tank.restitution if tank else 0.0,
        carrier=departure.carriers[0].solids[0] if departure.carriers else None,
    )
    return BuiltLiquid(model, _first_state(model, particles, departure), nozzles, departure)

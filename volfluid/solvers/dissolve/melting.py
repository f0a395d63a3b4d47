"""A shape that melts. It is liquid from the start, held still and hidden until the front passes."""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.scene.settings import DissolveSettings, LiquidSettings, SimulationSettings
from volfluid.solids.dissolving import front_of
from volfluid.solvers.control import Driven
from volfluid.solvers.model import Model
from volfluid.solvers.state import ParticleState, State

# The share of the front's way over which liquid gets free. If it did so at once, it would spurt.
_SOFTENING = 0.12


def with_melting_shape(settings: SimulationSettings) -> SimulationSettings:
    """Return the settings with the shape that melts, if any, as the first of their liquids."""
    if settings.dissolve is None:
        return settings
    return replace(settings, liquids=(LiquidSettings(settings.dissolve.shape), *settings.liquids))


class Melting:
    """Frees the particles of a model's first liquid shape as a front passes them.

    Attributes:
        ids: of those particles.
    """

    def __init__(self, settings: DissolveSettings, model: Model, first_state: State) -> None:
        self.ids = model.seeded_ids[0]
        self._front = front_of(settings)

        positions = first_state.particles.positions[: len(self.ids)].double().cpu()
        arrival = self._front.arrival(positions * model.spacing + torch.from_numpy(model.origin))
        # By id. The last entry serves all other particles, which the front has always passed.
        self._arrival = torch.cat([arrival, arrival.new_tensor([-torch.inf])]).to(model.device)

    def hold(self, state: State) -> Driven:
        """Stop the particles that are still solid, and slow those that have just melted."""
        particles = state.particles
        softness = (self._front_lead(particles, state.time) / _SOFTENING).clamp(0, 1)
        kept_share = (softness**0.25).to(particles.velocities)
        return Driven(1 - kept_share, torch.zeros_like(particles.velocities))

    def molten(self, particles: ParticleState, time: float) -> ParticleState:
        """Return the particles that are liquid at a `time`."""
        return particles.where(self._front_lead(particles, time) > 0)

    def _front_lead(self, particles: ParticleState, time: float) -> Tensor:
        """Return how far the front is past each particle, as a share of its whole way."""
        rows = particles.ids.clamp_max(len(self._arrival) - 1)
        return self._front.gone(time) - self._arrival[rows]

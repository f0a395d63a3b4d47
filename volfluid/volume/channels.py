"""A grid's channels: its particles' velocity and attributes, as fields in space.

A channel is interpolated on demand, at the points where it is read. An unused one costs nothing.
"""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.particles import Particles, require_attributes

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_NEIGHBOURS = 8  # particles that a point takes its values from: a cube's corners, on a lattice


class ChannelValues(NamedTuple):
    """The channels at N points, on the CPU."""

    velocity: Tensor | None  # (N, 3) m/s in the world; None if the particles have none
    named: dict[str, Tensor]  # (N, ...)


class Channels:
    """The fields that `particles` define: their velocity, "id", and each attribute by its name."""

    def __init__(self, particles: Particles, spacing: float) -> None:
        self._particles = particles
        self._spacing = spacing
        self._named = {"id": particles.ids} | particles.attributes

    @functools.cached_property
    def _tree(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self._particles.positions.detach().cpu().numpy(), balanced_tree=False)

    def _neighbours(self, points: Tensor) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return the (N, K) particles nearest to each point, in order, and their weights."""
        count = min(_NEIGHBOURS, len(self._particles))
        if count == 0 or len(points) == 0:
            return np.zeros((0, 1), np.int64), np.zeros((0, 1))
        ranks = list(range(1, count + 1))
        distances, indices = self._tree.query(points.cpu().numpy(), ranks, workers=-1)
        # Taken relative to the nearest one's, so that far from all particles they do not underflow.
        weights = np.exp((distances[:, :1] ** 2 - distances**2) / self._spacing**2)
        return indices, weights / weights.sum(1, keepdims=True)

    def at(self, points: Tensor, names: Iterable[str], asked_by: str) -> ChannelValues:
        """Read the velocity and the named channels at (N, 3) points in the world.

        Floats are a mean of the nearest particles' values, weighted by exp(-d² / spacing²). Whole
        numbers are labels, and take the nearest one's. An error names the scene key `asked_by`.
        """
        require_attributes(self._particles, names, asked_by)
        velocities = self._particles.velocities
        chosen = {name: self._named[name] for name in names if name in self._named}
        if velocities is None and not chosen:
            return ChannelValues(None, {})
        indices, weights = self._neighbours(points)

        def interpolate(values: Tensor) -> Tensor:
            rows = values.detach().cpu().numpy()
            if rows.dtype.kind != "f":
                return torch.from_numpy(rows[indices[:, 0]])
            return torch.from_numpy(np.einsum("nk,nk...->n...", weights, rows[indices])).float()

        velocity = None if velocities is None else interpolate(velocities)
        named = {name: interpolate(values) for name, values in chosen.items()}
        return ChannelValues(velocity, named)

"""Rigid motions of sets of points. Lengths are in particle spacings.

A twist is a velocity and an angular velocity, and a wrench a force and a torque, as six numbers.
An arm leads from a body's centre to a point of it. Fields of vectors are (..., N, 3).
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, length


def cross(a: Tensor, b: Tensor) -> Tensor:
    """Return the cross product along a last axis of three. The other axes broadcast."""
    if a.shape != b.shape:
        a, b = torch.broadcast_tensors(a, b)
    product: Tensor = torch.linalg.cross(a, b)
    return product


def unit_motions(arms: Tensor) -> Tensor:
    """Return the (6, N, 3) velocities that each unit twist gives the points at (N, 3) `arms`."""
    axes = torch.eye(3, dtype=arms.dtype, device=arms.device)[:, None].expand(3, len(arms), 3)
    return torch.cat([axes, cross(axes, arms)])


def twist_velocities(twists: Tensor, arms: Tensor) -> Tensor:
    """Return the (..., N, 3) velocities at the `arms`, where each point has a row of `twists`."""
    return twists[..., :3] + cross(twists[..., 3:], arms)


def point_wrenches(forces: Tensor, arms: Tensor) -> Tensor:
    """Return the (..., N, 6) wrenches of (..., N, 3) `forces` that act at the `arms`."""
    return torch.cat([forces, cross(arms, forces)], -1)


def total_wrenches(forces: Tensor, arms: Tensor, body: Tensor, body_count: int) -> Tensor:
    """Return the (..., B, 6) wrench of the (..., N, 3) `forces` on each point's `body`."""
    wrenches = point_wrenches(forces, arms).movedim(-2, 0)
    zeros = wrenches.new_zeros((body_count, *wrenches.shape[1:]))
    return add_rows(zeros, body, wrenches).movedim(0, -2)


def centripetal(spin: Tensor, arms: Tensor) -> Tensor:
    """Return ω × (ω × r), for (N, 3) angular velocities ω and arms r."""
    return cross(spin, cross(spin, arms))


def tangents_to_chords(spin: Tensor, arms: Tensor, dt: float) -> Tensor:
    """Return the (N, 3) mean velocity of turning points over a step, less their first one."""
    # Rodrigues' formula, with sinc x = sin(π x) / (π x).
    half_turns = length(spin)[:, None] * (dt / torch.pi)
    shortening = (torch.sinc(half_turns) - 1) * cross(spin, arms)
    bending = dt / 2 * torch.sinc(half_turns / 2) ** 2 * centripetal(spin, arms)
    return shortening + bending

"""Gradients of liquid that travels with its container."""

import pytest
import torch

import volfluid as vf
from tests.shapes import block
from tests.solvers.liquid.scenes import open_box
from tests.solvers.liquid.test_travel import CELL, HEIGHT, WIDTH, drink, run, steady, steps


def test_a_gradient_passes_through_a_travelling_cup(tmp_path):
    # The particles stay clear of the walls and cannot push their own mean, so ∂Σy/∂v = t for each.
    velocity = (70, 0, 0)
    cup = open_box(tmp_path, [0, 0, 0], [WIDTH, HEIGHT, WIDTH])
    positions = torch.tensor(block(3, 3, 3, spacing=CELL) + CELL)
    velocities = torch.tensor([[70.0, 0.1, 0]] * 27, requires_grad=True)
    tables = drink(velocity, "dfsph", 0.05) | {"solid": [cup | steady(velocity)], "liquid": []}
    tables["fluid"]["gravity"] = [0, -0.1, 0]
    frames = run(tables, vf.Particles(positions, velocities, spacing=CELL))
    assert steps(frames) < 10  # of which each covers over 50 spacings
    last = frames[-1]
    last.particles.positions[:, 1].sum().backward()
    assert float(velocities.grad[:, 1].mean()) == pytest.approx(0.05, rel=1e-3)

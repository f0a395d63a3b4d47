"""Random flows and simple solids for the tests of smoke."""

import numpy as np
import torch

import volfluid as vf
from volfluid.resolving import resolve_smoke
from volfluid.solvers.smoke.model import SmokeModel
from volfluid.solvers.smoke.staggered import StaggeredGrid, interior_faces

SHAPES = [(24, 20), (12, 16, 10)]


def solids_on(shape, *solids, time=1.0, dt=1.0):
    """Place a scene's `solids` on a grid whose cells are a metre wide. In 2D, z is from 0 to 1."""
    tables = {
        "tank": {"max": [*shape, 1][:3]},
        "smoke": {"dimensions": len(shape), "cells": max(shape)},
        "solid": list(solids),
    }
    tables["smoke"]["source"] = [{"center": [1, 1, 0.5], "radius": 1}]
    settings = resolve_smoke(vf.load_scene(None, tables))
    return SmokeModel.of(settings, torch.device("cpu"), "compiled").solids_at(time, dt)


def arriving(velocity):
    """Return the keyframes of a solid that reaches its given place at the time 1."""
    start = {"time": 0, "translation": np.negative(velocity).tolist()}
    return [start, {"time": 2, "translation": list(velocity)}]


def stirred(shape):
    """Return a grid, and a velocity on it that is the same random one at each call."""
    grid = StaggeredGrid(shape, torch.device("cpu"))
    velocity = grid.zero_velocity()
    random = torch.Generator().manual_seed(0)
    for axis, component in enumerate(velocity):
        interior_faces(component, axis).normal_(generator=random)
    return grid, velocity

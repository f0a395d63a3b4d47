"""The solvers that this folder's tests run with, and the scenes that they share.

Each test states what a feature of a scene does, and has the same bounds for every solver. Where it
is a matter of resolution, it gives them cells of equal width, as the validation does.
"""

import numpy as np
import pytest
import trimesh

import volfluid as vf
from benchmarks.validation.resolution import spacing_for

FAMILIES = ["dfsph", "flip"]  # a solver of each

each_family = pytest.mark.parametrize("solver", FAMILIES)
# For the features in which WCSPH does not merely run DFSPH's code.
each_solver = pytest.mark.parametrize("solver", [*FAMILIES, "wcsph"])

G = 9.81
TANK = {"max": [0.4, 0.4, 0.1]}
POOL = {"box": {"max": [0.4, 0.16, 0.1]}}
WIDE_TANK = {"max": [0.4, 0.6, 0.2]}
SHALLOW = {"box": {"max": [0.4, 0.12, 0.2]}}


def for_each_family(*values):
    """Return a test's cases as (solver, value)."""
    return [(solver, value) for solver in FAMILIES for value in values]


def scene(solver, duration, spacing=0.02, fps=10, **tables):
    time = {"duration": duration, "fps": fps}
    fluid = {"fluid.solver": solver, "fluid.spacing": spacing}
    return vf.load_scene(None, {"time": time, **tables, **fluid})


def fine_scene(solver, duration, cell=0.02, fps=10, **tables):
    """Return a scene whose spacing gives the solver cells of this width."""
    return scene(solver, duration, spacing_for(solver, cell), fps, **tables)


def run(*arguments, initial=None, backend="compiled", **tables):
    return list(vf.simulate(scene(*arguments, **tables), initial, backend=backend))


def fine_run(*arguments, initial=None, **tables):
    return list(vf.simulate(fine_scene(*arguments, **tables), initial))


def probe(name, kind, *position):
    return {"name": name, "kind": kind, "position": position}


def open_box(folder, low, high):
    """Return a solid that is a box with no lid, and with walls of no thickness."""
    mesh = trimesh.creation.box(bounds=[low, high])
    mesh.update_faces(mesh.face_normals[:, 1] < 0.5)
    mesh.export(folder / "cup.stl")
    return {"mesh": {"path": str(folder / "cup.stl")}}


def stored(savable):
    """Return copies of a checkpoint's values, as a file would give them back."""
    return {name: np.asarray(values).copy() for name, values in savable.items()}


def assert_same(ours, expected):
    assert ours.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(ours[name], values, err_msg=name)

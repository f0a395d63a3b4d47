"""The particles that the benchmarks work on. `workloads` needs this to use only the public API."""

import functools

import torch

import volfluid as vf
from benchmarks.data import data_file

SPACING, WINE_SPACING = 0.02, 0.003
GLASS_SCALE = 0.02  # of the tumbler's file, to metres


def peers_dam(spacing: float, duration: float) -> vf.Scene:
    """Return the dam break as SPlisHSPlasH's driver has it: no solid, and its viscosity."""
    keys = {"solid": None, "fluid.viscosity": 0.01, "fluid.spacing": spacing}
    return vf.load_scene("dam_break", keys | {"time.duration": duration})


def flip_dam(spacing: float, duration: float) -> vf.Scene:
    """Return the dam break as Mantaflow's driver has it: water, and no solid."""
    keys = {"solid": None, "fluid.solver": "flip", "fluid.spacing": spacing}
    return vf.load_scene("dam_break", keys | {"time.duration": duration})


@functools.cache
def splash() -> vf.Frame:
    """Return that dam break at 0.63 s, as it climbs the far wall."""
    *_, last = vf.simulate(peers_dam(SPACING, 0.63))
    return last


def waves(count: int) -> vf.Particles:
    """Return about `count` jittered particles under a wavy surface, 8 by 1 by 3."""
    deep = (count / 24) ** (1 / 3)
    x = torch.cartesian_prod(*(torch.arange(round(side * deep)) + 0.5 for side in (8, 1.5, 3)))
    x = x[x[:, 1] < deep * (1 + 0.4 * (x[:, 0] * 2.4 / deep).sin() * (x[:, 2] * 3.1 / deep).cos())]
    jitter = torch.rand(x.shape, generator=torch.Generator().manual_seed(0))
    return vf.Particles(x.add_(jitter.sub_(0.5), alpha=0.5).mul_(SPACING), spacing=SPACING)


def wine_in_glass() -> vf.Scene:
    """Return a block of wine that drops into a tumbler."""
    glass = {"path": str(data_file("meshes/drinking_glass.ply")), "scale": GLASS_SCALE}
    keys = {
        "fluid.spacing": WINE_SPACING,
        "liquid": [{"box": {"min": [-0.02, 0.012, -0.02], "max": [0.02, 0.125, 0.02]}}],
        "solid": [{"mesh": glass, "material": "glass"}],
        "material.preset": "wine",
    }
    return vf.load_scene(None, keys)

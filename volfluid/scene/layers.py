"""What a scene's frames hold: liquid, smoke or cubes. Other modules ask `layer_of`."""

from typing import NamedTuple

import numpy as np

from volfluid.scene.fields import Stage
from volfluid.scene.schema import Scene


class Layer(NamedTuple):
    """The main content of a run's frames, and how it is simulated, exported and drawn."""

    name: str
    simulator: str  # its key in `solvers.registry`
    points: str | None  # the attribute of a `Frame` that holds it as points; None for a grid
    methods: tuple[str, ...] = ("mesh-raster", "mesh-trace", "raymarch", "screen")
    reference: str = "pathtrace"
    material: str = "water"  # a preset
    size: tuple[int, int] = (640, 360)  # of its pictures
    spacing: float | None = None  # in metres, where the layer itself decides it
    stage: Stage = Stage.SIMULATION  # whose scene keys its simulator reads


def smoke_grid(scene: Scene) -> tuple[tuple[int, ...], float]:
    """Return the number of cells along each axis, and their edge."""
    assert scene.smoke is not None
    assert scene.tank is not None
    sides = np.subtract(scene.tank.max, scene.tank.min)[: scene.smoke.dimensions]
    cell = float(sides.max()) / scene.smoke.cells
    return tuple(max(round(side / cell), 3) for side in sides.tolist()), cell


def layer_of(scene: Scene) -> Layer:
    """Return what the frames of `scene` hold."""
    if scene.smoke:
        (width, height, *depth), cell = smoke_grid(scene)
        smoke = Layer("smoke", "smoke", None, ("scatter",), material="smoke", spacing=2 * cell)
        flat = smoke._replace(methods=("texture",), reference="texture", size=(width, height))
        return smoke if depth else flat
    if scene.dissolve and scene.dissolve.into == "cubes":
        # It has one method, since with no liquid they would all show the same.
        return Layer("cubes", "cubes", "cubes", ("raymarch",), stage=Stage.CUBES)
    liquid = Layer("liquid", "melting" if scene.dissolve else "sph", "particles")
    if not scene.material.has_surface:  # particles or a volume that are to look like smoke
        return liquid._replace(methods=("scatter",))
    return liquid


def best_method(scene: Scene) -> str:
    """Return the method that draws a finished picture of the frames of `scene`."""
    methods = layer_of(scene).methods
    return "raymarch" if "raymarch" in methods else methods[0]

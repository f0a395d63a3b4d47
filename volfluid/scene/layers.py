"""What a scene's frames hold: liquid, smoke or cubes. Other modules ask `layer_of`."""

from typing import NamedTuple

import numpy as np

from volfluid.scene.schema import Scene
from volfluid.scene.tables.effects import SmokeTable
from volfluid.scene.tables.fields import Stage
from volfluid.scene.tables.shapes import BoxTable

_FEWEST_CELLS = 3  # of smoke, along any axis


class Layer(NamedTuple):
    """The main content of a run's frames, and how it is simulated, exported and drawn."""

    name: str
    points: str | None  # the attribute of a `Frame` that holds it as points; None for a grid
    methods: tuple[str, ...] = ("mesh-raster", "mesh-trace", "raymarch", "screen")  # by default
    reference: str = "pathtrace"  # the method that the others are scored against
    material: str = "water"  # the default preset
    size: tuple[int, int] = (640, 360)  # of its pictures, by default
    spacing: float | None = None  # in metres, where the layer itself decides it
    stage: Stage = Stage.SIMULATION  # whose scene keys its simulator reads


def smoke_cells(smoke: SmokeTable, tank: BoxTable) -> tuple[tuple[int, ...], float]:
    """Return the number of the smoke's cells along each axis, and their edge."""
    sides = np.subtract(tank.max, tank.min)[: smoke.dimensions]
    cell = float(sides.max()) / smoke.cells
    return tuple(max(round(side / cell), _FEWEST_CELLS) for side in sides.tolist()), cell


def _smoke_layer(smoke: SmokeTable, tank: BoxTable) -> Layer:
    """Return the layer of smoke. In 2D it is drawn as a texture, with a pixel for each cell."""
    shape, cell = smoke_cells(smoke, tank)
    layer = Layer("smoke", None, ("scatter",), material="smoke", spacing=2 * cell)
    if smoke.dimensions == 3:
        return layer
    width, height = shape
    return layer._replace(methods=("texture",), reference="texture", size=(width, height))


def layer_of(scene: Scene) -> Layer:
    """Return what the frames of `scene` hold."""
    if scene.smoke and scene.tank:
        return _smoke_layer(scene.smoke, scene.tank)
    if scene.dissolve and scene.dissolve.into == "cubes":
        # It has one method, since with no liquid they would all show the same.
        return Layer("cubes", "cubes", ("raymarch",), stage=Stage.CUBES)

    liquid = Layer("liquid", "particles")
    if not scene.material.has_surface:  # particles or a volume that are to look like smoke
        return liquid._replace(methods=("scatter",))
    return liquid


def best_method(scene: Scene) -> str:
    """Return the method that draws a finished picture of the frames of `scene`."""
    methods = layer_of(scene).methods
    return "raymarch" if "raymarch" in methods else methods[0]

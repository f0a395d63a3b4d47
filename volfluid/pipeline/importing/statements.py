"""Apply what particle files state of their units and their upward axis.

The first frame's statement gives `input.unit` and `input.up`, unless the user sets them. So the
scene's coordinates and the exports always match the numbers in the files. A file that states
something else than the first frame does is converted to match it.
"""

from dataclasses import replace

import numpy as np

from volfluid.core.units import length_name, length_of
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.stated_units import StatedUnits
from volfluid.scene.axes import Axes
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene
from volfluid.scene.tables.files import InputTable


def with_stated_axes(
    scene: Scene, first: StatedUnits | None, like: InputTable | None = None
) -> Scene:
    """Fill in `input.unit` and `input.up` where the scene leaves them open.

    A source that is compared with another is `like` that one in what its own files do not state.
    Its `fluid.spacing` is then given in the other's unit.
    """
    values = like.model_dump(include={"unit", "up"}, exclude_defaults=True) if like else {}
    if first and first.length:
        values["unit"] = length_name(first.length)
    if first and first.up:
        values["up"] = first.up

    given = scene.input.model_fields_set
    keys = {f"input.{key}": value for key, value in values.items() if key not in given}
    if like and scene.fluid.spacing and "input.unit" in keys:
        ratio = length_of(like.unit) / length_of(keys["input.unit"])
        keys["fluid.spacing"] = scene.fluid.spacing * ratio
    if keys and like is None:
        keys |= _gltf_in_metres(scene)
    return load_scene(scene, keys) if keys else scene


def _gltf_in_metres(scene: Scene) -> dict[str, bool]:
    """Return the keys that keep glTF solids as that format prescribes, beside files in other axes.

    A user who sets `[input]` describes the whole scene with it, and so these meshes too.
    """
    return {
        f"solid[{index}].mesh.in_metres": True
        for index, solid in enumerate(scene.solid)
        if solid.mesh and solid.mesh.is_gltf and solid.mesh.in_metres is None
    }


def conversion_factors(first: StatedUnits | None, files: InputTable) -> list[float]:
    """Return the factors on the files' velocities and times, or nothing if both are 1."""
    if first is None:
        return []
    factors = [first.velocity_scale(length_of(files.unit)), first.time or 1.0]
    return [] if factors == [1, 1] else factors


def in_run_axes(cloud: PointCloud, first: StatedUnits | None, files: InputTable) -> PointCloud:
    """Return a file's particles in `input.unit` and in seconds, with `input.up` upward.

    A run that has no `first` statement takes all numbers as they are.
    """
    if first is None:
        return replace(cloud, stated=StatedUnits())
    stated = cloud.stated.filled_from(first)

    # A file has the axes that it states. A setting that contradicts the first frame overrules all.
    run_length = length_of(files.unit)
    own_length = run_length
    if stated.length and first.length in (None, run_length):
        own_length = stated.length
    own_up: str = files.up
    if stated.up and first.up in (None, files.up):
        own_up = stated.up

    cloud = replace(cloud, stated=stated).in_one_unit(own_length)
    own_axes = Axes.of(InputTable.model_validate({"up": own_up, "unit": own_length}))
    run_axes = Axes.of(files)
    if own_axes != run_axes:
        rotation = np.array(run_axes.rows).T @ np.array(own_axes.rows)
        cloud = cloud.transformed(rotation * (own_axes.scale / run_axes.scale))
    return replace(cloud, stated=StatedUnits())

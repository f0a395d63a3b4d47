"""A scene becomes frozen settings in the world, and what is derived from them is kept by them."""

import dataclasses
import gc
import math
import pickle
import weakref

import numpy as np
import pytest
import trimesh

import volfluid as vf
from tests.shapes import block
from volfluid.resolving import resolve, resolve_boundaries, resolve_simulation
from volfluid.resolving.framing import WIDE, Extent
from volfluid.scene.loader import bundled_scenes
from volfluid.scene.settings import SphereShape
from volfluid.solids import containers, shapes
from volfluid.solids.obstacles import Obstacles

# The fields at which None says that a thing is absent. No other field may be None.
MAY_BE_ABSENT = {
    *("smoke", "cubes", "whitewater", "dissolve", "tank", "floor", "picture", "sky_file", "plate"),
    *("script", "pivot", "density", "name", "share", "rate", "velocity", "spin", "color"),
    *("max_speed", "max_acceleration", "focus", "fade", "color_unit", "color_range"),
}


def _fields_at_none(value):
    if dataclasses.is_dataclass(value):
        for name, inner in vars(value).items():
            yield from [name] if inner is None else _fields_at_none(inner)
    elif isinstance(value, tuple):
        for inner in value:
            yield from _fields_at_none(inner)


@pytest.mark.parametrize("name", bundled_scenes())
def test_settings_are_plain_values_with_no_default_left_open(name):
    settings = resolve(vf.load_scene(name))
    assert set(_fields_at_none(settings)) <= MAY_BE_ABSENT
    for same in (pickle.loads(pickle.dumps(settings)), resolve(vf.load_scene(name))):
        assert same == settings
        assert hash(same) == hash(settings)


def test_settings_are_in_metres_with_y_up():
    scene = vf.load_scene(
        {
            "input": {"unit": "mm", "up": "z"},
            "fluid": {"spacing": 20},
            "solid": [{"sphere": {"center": [100, 200, 300], "radius": 50}}],
            "camera": {"position": [0, -2000, 500], "keyframes": [{"time": 1, "fov": 20}]},
        }
    )
    settings = resolve(Extent(0.02, [[0, 0, 0], [1, 1, 1]], 0.0).resolve(scene, WIDE))
    assert settings.spacing == 0.02
    assert settings.boundaries.solids[0].shape == SphereShape((0.1, 0.3, -0.2), 0.05)
    assert settings.camera.position == (0, 0.5, 2)
    assert settings.camera.keyframes[0].position == (0, 0.5, 2)


def test_an_emitter_gets_its_speed_from_its_rate_and_needs_no_camera():
    emitters = [{"size": [0.2, 0.1], "rate": 0.04, "material": "milk"}, {"radius": 0.1, "stop": 1}]
    slot, pipe = resolve_simulation(vf.load_scene({"emitter": emitters})).emitters
    assert (slot.speed, slot.stop, slot.share) == (pytest.approx(2), math.inf, "share_0")
    assert (pipe.area, pipe.stop, pipe.share) == (pytest.approx(math.pi / 100), 1, None)


def test_a_copy_of_a_scene_does_not_inherit_what_was_derived_from_it():
    scene = vf.load_scene("dam_break")
    assert resolve_boundaries(scene).tank is not None
    assert resolve_boundaries(scene.model_copy(update={"tank": None})).tank is None
    assert scene == vf.load_scene("dam_break")
    assert len(pickle.dumps(scene)) == len(pickle.dumps(scene.model_copy()))


def _grid(path):
    boundaries = resolve_boundaries(vf.load_scene({"solid": [{"mesh": {"path": str(path)}}]}))
    return Obstacles.of(boundaries, 0.5, np.zeros(3)).solids[0].grid


def test_a_distance_grid_lasts_as_long_as_its_mesh_file(tmp_path):
    path = tmp_path / "a.obj"
    trimesh.creation.box([1, 1, 1]).export(path)
    grid = _grid(path)
    assert _grid(path) is grid  # though the scene was loaded anew

    trimesh.creation.box([12, 1, 1]).export(path)
    assert _grid(path).values.shape[0] > grid.values.shape[0]


def test_the_geometry_of_a_solid_goes_with_its_scene():
    scene = vf.load_scene({"solid": [{"sphere": {}}]})
    geometry = weakref.ref(shapes.geometry_of(resolve_boundaries(scene).solids[0]))
    assert geometry() is not None
    del scene
    gc.collect()
    assert geometry() is None


def test_small_solids_are_not_meshed_to_tell_that_they_are_no_containers(monkeypatch):
    meshed = []

    def triangles_of(geometry):
        meshed.append(geometry.kind)
        return shapes.triangles_of(geometry)

    monkeypatch.setattr(containers, "triangles_of", triangles_of)
    liquid = block(10, 10, 10, spacing=0.1)
    balls = [{"sphere": {"center": center, "radius": 0.1}} for center in liquid[::10].tolist()]
    frame = vf.Frame(vf.Particles(liquid), {"solid": [*balls, {"box": {}}]})
    assert [solid.container for solid in frame.scene.solid] == [False] * 100 + [True]
    assert meshed == [shapes.ShapeKind.BOX]

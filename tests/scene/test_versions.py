"""A value that a scene gives means what it says, and stored scenes keep their meaning."""

import pytest
import tomli_w

import volfluid as vf
from volfluid.resolving import resolve_boundaries
from volfluid.scene.loader import scene_data
from volfluid.scene.loading.versions import as_file_data

ORANGE = (0.75, 0.3, 0.14)
CLEAR = (1.0, 1.0, 1.0)
GLASS = {"box": {}, "material": "glass"}
SLOT = {"size": [0.2, 0.1]}


def _color(scene):
    return resolve_boundaries(scene).solids[0].color


def _written(tables, folder):
    path = folder / "scene.toml"
    path.write_text(tomli_w.dumps(tables))
    return path


def test_glass_can_have_the_colour_of_other_solids():
    assert _color(vf.load_scene({"solid": [{"box": {}}]})) == ORANGE
    assert _color(vf.load_scene({"solid": [GLASS]})) == CLEAR
    assert _color(vf.load_scene({"solid": [GLASS | {"color": ORANGE}]})) == ORANGE


def test_any_radius_is_refused_beside_a_size():
    with pytest.raises(vf.InputError, match="expected radius or size, not both"):
        vf.load_scene({"emitter": [SLOT | {"radius": 0.05}]})


def test_version_1_keeps_its_meaning(tmp_path):
    tables = {
        "format_version": 1,
        "solid": [GLASS | {"color": list(ORANGE)}],
        "emitter": [SLOT | {"radius": 0.05}],
    }
    assert _color(vf.Scene.model_validate(tables)) == CLEAR
    for source in (tables, _written(tables, tmp_path)):
        assert _color(vf.load_scene(source)) == CLEAR
        assert _color(vf.load_scene(source, {"solid[0].color": ORANGE})) == ORANGE


@pytest.mark.parametrize(("keys", "version"), [({}, 1), ({"color": ORANGE}, 2)])
def test_a_scene_is_stored_in_the_oldest_version_that_says_it(keys, version, tmp_path):
    scene = vf.load_scene({"solid": [GLASS | keys, GLASS], "emitter": [SLOT, {}]})
    stored = scene_data(scene)
    assert stored["format_version"] == version
    assert vf.load_scene(_written(stored, tmp_path)).model_dump() == scene.model_dump()


def test_a_file_that_states_no_version_keeps_its_meaning(tmp_path):
    tables = {"solid": [GLASS | {"color": list(ORANGE)}], "emitter": [SLOT | {"radius": 0.05}]}
    scene = vf.load_scene(_written(tables, tmp_path))
    assert (_color(scene), scene.emitter[0].size) == (CLEAR, (0.2, 0.1))

    current = {"solid": tables["solid"]}
    assert _color(vf.load_scene(_written(as_file_data(current), tmp_path))) == ORANGE
    assert as_file_data({"solid": [GLASS]}) == {"solid": [GLASS]}


def test_a_scene_with_a_rectangular_nozzle_loads_from_its_own_dump():
    dump = vf.load_scene({"emitter": [SLOT, {"radius": 0.02}]}).model_dump()
    assert vf.load_scene(dump).model_dump() == vf.Scene.model_validate(dump).model_dump() == dump

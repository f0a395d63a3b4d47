"""An overlay changes only its own keys."""

import pytest
import trimesh

import volfluid as vf
from volfluid.renderers.cameras.placement import camera_at
from volfluid.resolving.look import camera_settings

SOURCE = """
fluid.spacing = 0.1
tank.max = [1, 1, 1]
liquid = [{ box.max = [0.4, 0.4, 0.4] }]
solid = [{ sphere = { center = [0.7, 0.1, 0.2], radius = 0.1 } }, { box.max = [0.1, 0.1, 0.1] }]
camera = { position = [1, 1, 3], look_at = [0.5, 0.2, 0.5], fov = 20 }
material = { preset = "oil", ior = 1.6 }
"""


@pytest.fixture
def laid_over(tmp_path):
    (tmp_path / "source.toml").write_text(SOURCE)
    (tmp_path / "looks").mkdir()

    def scene(text, **overrides):
        (overlay := tmp_path / "looks/look.toml").write_text(text)
        return vf.Sequence(tmp_path / "source.toml", overlay, overrides=overrides).scene

    return scene


def test_a_position_leaves_the_rest_of_the_camera(laid_over):
    camera = laid_over("camera.position = [2, 2, 2]").camera
    assert (camera.position, camera.look_at, camera.fov) == ((2, 2, 2), (0.5, 0.2, 0.5), 20)


def test_a_heading_with_no_keys_changes_nothing(laid_over):
    assert laid_over("[camera]\n[tank]\n[environment.floor]") == laid_over("")


def test_an_overlay_need_not_be_a_whole_scene(laid_over):
    scene = laid_over("tank.material = 'glass'\n[solid.1]\nmaterial = 'metal'")
    assert (scene.tank.max, scene.tank.material) == ((1, 1, 1), "glass")
    assert [solid.material == "metal" for solid in scene.solid] == [False, True]


@pytest.mark.parametrize(
    "look",
    [
        "[material]\npreset = 'water'\nior = 1.333\nabsorption = [4, 1, 1]\nscattering = [0, 0, 0]",
        "material.color = [0.1, 0.2, 0.9]",
        "",
    ],
)
def test_another_preset_replaces_the_liquid_that_lies_under_it(laid_over, look):
    material = laid_over(look, material={"preset": "juice"}).material
    assert (material.ior, material.absorption) == (1.35, (2, 32, 700))
    assert any(material.scattering)


def test_keys_beside_a_preset_and_under_the_same_one_stay(laid_over):
    assert laid_over("material.preset = 'oil'").material.ior == 1.6
    assert laid_over("material = { preset = 'juice', ior = 1.2 }").material.ior == 1.2


def test_a_colour_and_an_absorption_replace_each_other(laid_over):
    scene = laid_over("material.color = [0.1, 0.2, 0.9]", material={"absorption": [1, 2, 3]})
    assert scene.material.absorption == (1, 2, 3)


def test_its_paths_start_from_its_own_folder(laid_over, tmp_path):
    for folder in (tmp_path, tmp_path / "looks"):
        trimesh.creation.box([0.3] * 3).export(folder / "crate.obj")
    scene = laid_over("[solid.0]\nmesh.path = 'crate.obj'")
    assert scene.solid[0].mesh.path == str(tmp_path / "looks/crate.obj")


def test_a_mistake_is_blamed_on_whoever_made_it(laid_over):
    with pytest.raises(vf.InputError, match=r"look\.toml: camera\.fov: expected a number below"):
        laid_over("camera.fov = 200", time={"fps": 5})
    with pytest.raises(vf.InputError, match=r"^overrides: camera\.fov"):
        laid_over("camera.fov = 20", camera={"fov": 200})


def test_keyframes_underneath_do_not_overrule_a_key():
    route = [{"time": time, "position": [time, 1, 3], "fov": 20 + time} for time in (0, 1)]
    scene = vf.load_scene({"camera": {"look_at": [0, 0, 0], "keyframes": route}})
    camera = vf.load_scene(scene, {"camera.position": [5, 5, 5]}).camera
    position, _, fov = camera_at(camera_settings(camera), 1.0)
    assert (position.tolist(), fov) == ([5, 5, 5], 21)

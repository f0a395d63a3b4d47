import numpy as np
import pytest
import tomli_w

import volfluid as vf
from tests.shapes import block
from volfluid.resolving.boundaries import resolve_boundaries, solid_settings
from volfluid.scene.loader import bundled_scenes, scene_data
from volfluid.scene.loading.overrides import parse_settings
from volfluid.solids.motion import scripted_pose
from volfluid.solids.shapes import geometry_of

TEXT = "# Café\n[fluid]\nspacing = 0.05\n\n[[liquid]]\nbox = { min = [0, 0, 0], max = [1, 1, 1] }\n"


@pytest.mark.parametrize("name", bundled_scenes())
def test_bundled_scenes_survive_being_written(name, tmp_path):
    scene = vf.load_scene(name)
    (tmp_path / "again.toml").write_text(tomli_w.dumps(scene_data(scene)))
    assert vf.load_scene(tmp_path / "again.toml").model_dump() == scene.model_dump()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[fluid]\nspaceing = 1", "fluid.spaceing: unknown key; did you mean 'spacing'?"),
        ("spacing = 1", "spacing: unknown key; did you mean 'fluid.spacing'?"),
        ("[fluid]\nspacing = -1", "fluid.spacing: expected a number above 0, got -1"),
        (
            '[[emitter]]\n[[emitter]]\nspeed = "fast"',
            "emitter[1].speed: expected a number, got 'fast'",
        ),
        ("[[solid]]", "solid[0]: expected exactly one of box, sphere and mesh"),
        (
            "tank.material = 'glass'",
            "tank: material needs a tank to draw; give the tank's min and max too",
        ),
        (
            "camera.shutter = 180",
            "camera.shutter: expected a share of the frame's time (180° is 0.5), got 180",
        ),
        *(
            (
                f"material.color = {color}",
                "material.color: expected linear RGB from 0 to 1 (that sRGB colour is "
                f"[1.0, 0.216, 0.0]), got {color}",
            )
            for color in ("'#ff8000'", "[255, 128, 0]")
        ),
        ("[smoke]", "[smoke] needs a [tank] to fill; add one"),
        ("format_version = 3", "format_version 3 needs a newer volfluid; upgrade it"),
    ],
)
def test_errors_name_the_file_the_key_and_the_cure(tmp_path, text, message):
    (path := tmp_path / "pour.toml").write_text(text)
    with pytest.raises(vf.InputError) as error:
        vf.load_scene(path)
    assert str(error.value) == f"{path}: {message}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_scenes_as_editors_save_them(tmp_path, encoding, end):
    (path := tmp_path / "scène 1.toml").write_bytes(TEXT.replace("\n", end).encode(encoding))
    assert vf.load_scene(path).liquid[0].box.max == (1, 1, 1)


def test_settings_take_toml_and_bare_words():
    settings = ["fluid.solver=wcsph", "solid[0].color=[1, 0, 0]", "tank=", "time.fps = 24"]
    scene = vf.load_scene("dam_break", parse_settings(settings))
    assert (scene.fluid.solver, scene.solid[0].color, scene.tank, scene.time.fps) == (
        "wcsph",
        (1, 0, 0),
        None,
        24,
    )


def test_solids_follow_the_files_axes():
    keys = [{"time": 0}, {"time": 1, "translation": [10, 20, 30], "rotation": [15, 25, 35]}]
    solid = {
        "box": {"min": [0, 0, 0], "max": [100, 200, 400]},
        "rotation": [10, 20, 30],
        "keyframes": keys,
    }
    scene = vf.load_scene(None, {"solid": [solid], "input": {"up": "z", "unit": "mm"}})
    own, world = (
        geometry_of(s).bounds(scripted_pose(s, 1.0))
        for s in (solid_settings(scene.solid[0]), resolve_boundaries(scene).solids[0])
    )
    assert np.sort(own[:, [0, 2, 1]] * [1e-3, 1e-3, -1e-3], 0) == pytest.approx(world)


def test_a_frame_takes_particles_into_the_world():
    scene = vf.load_scene(None, {"input": {"up": "z", "unit": "cm"}})
    particles = vf.Frame(vf.Particles(block(2, 3, 4), spacing=1.0), scene).particles
    assert particles.positions.amax(0).tolist() == pytest.approx([0.015, 0.035, -0.005])
    assert particles.spacing == 0.01


def test_an_f_number_is_not_taken_for_a_radius():
    scene = vf.load_scene(None, {"camera.aperture": 2.8})
    with pytest.raises(vf.InputError, match=r"camera\.aperture.*f/2\.8 has a radius of 0\.0089"):
        vf.Sequence(block(4, 4, 4, spacing=0.1)[None], scene)

"""The lights, the camera and the materials of scene.usdc, by the definitions in USD's schemas."""

import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tomli_w
from pxr import Gf, Usd, UsdGeom, UsdLux, UsdShade

import volfluid as vf
from tests.shapes import ball
from volfluid.formats.images import read_linear
from volfluid.renderers.cameras.placement import camera_matrices
from volfluid.resolving import resolve

SIZE = 64, 36
MILLIMETRES = {"up": "z", "unit": "mm"}


@pytest.fixture
def export(command):
    """Export two frames of a drop of 0.1 m, and return the stage."""

    def exported(**tables):
        scale = 1000 if "input" in tables else 1
        np.save("drop.npy", [ball(4, 0.025 * scale)] * 2)
        Path("drop.toml").write_text(tomli_w.dumps(tables))
        words = "--scene", "drop.toml", "--format", "usd", "-o", "run"
        status, _, said = command("export", "drop.npy", *words)
        assert status == 0, said
        return Usd.Stage.Open(str(Path("run/scene.usdc").resolve()))

    return exported


def surface_inputs(stage, name, renderer=""):
    binding = UsdShade.MaterialBindingAPI(stage.GetPrimAtPath(f"/Scene/{name}"))
    shader = binding.ComputeBoundMaterial()[0].ComputeSurfaceSource(renderer)[0]
    return {one.GetBaseName(): one.Get() for one in shader.GetInputs()}


@pytest.mark.parametrize("files", [{}, {"input": MILLIMETRES}])
def test_the_sun_s_intensity_is_its_irradiance(export, files):
    stage = export(environment={"sun": {"intensity": 2.5, "direction": [1, 2, 2]}}, **files)
    sun = UsdLux.DistantLight.Get(stage, "/Scene/Sun")
    assert sun.GetNormalizeAttr().Get()
    strength = sun.GetIntensityAttr().Get() * 2 ** sun.GetExposureAttr().Get()
    assert strength * np.array(sun.GetColorAttr().Get()) == pytest.approx([2.5] * 3)
    shines_along = sun.ComputeLocalToWorldTransform(0).TransformDir(Gf.Vec3d(0, 0, -1))
    assert np.array(shines_along) == pytest.approx(-np.array([1, 2, 2]) / 3)


def test_the_script_for_blender_undoes_its_fourfold_sun(export, monkeypatch):
    stage = export(environment={"sun": {"intensity": 2.5}}, camera={"shutter": 0.5})

    class Imported(dict):
        """A prim as Blender imports it, with its custom properties."""

        type = "OTHER"

        def __init__(self, prim):
            notes = prim.GetAuthoredPropertiesInNamespace("userProperties")
            super().__init__({note.GetBaseName(): note.Get() for note in notes})
            self.data = mock.MagicMock(sensor_width=16, sensor_height=9)
            kinds = "BSDF_PRINCIPLED", "OUTPUT_MATERIAL"
            nodes = self.data.materials[0].node_tree.nodes
            nodes.__iter__.return_value = [mock.MagicMock(type=kind) for kind in kinds]

    objects = {prim.GetName(): Imported(prim) for prim in stage.GetDefaultPrim().GetChildren()}
    intensity = UsdLux.DistantLight.Get(stage, "/Scene/Sun").GetIntensityAttr().Get()
    objects["Sun"].data.energy = 4 * intensity
    bpy = mock.MagicMock()
    scene = bpy.context.scene
    scene.objects.get = objects.get
    scene.objects.__getitem__.side_effect = objects.__getitem__
    monkeypatch.setitem(sys.modules, "bpy", bpy)
    runpy.run_path("run/open_in_blender.py", run_name="__main__")
    assert objects["Sun"].data.energy == 2.5
    assert (scene.render.fps, scene.render.motion_blur_shutter) == (30, pytest.approx(0.5))


def test_the_camera_has_the_scene_s_lens_and_shutter(export):
    lens = {"aperture": 20, "focus": 900, "shutter": 0.5, "shift": [0.2, -0.1], "pixel_aspect": 1.5}
    place = {"position": [300, -1000, 400], "look_at": [0, 0, 0], "roll": 15}
    stage = export(input=MILLIMETRES, camera=lens | place, render={"exposure": 1.5})
    schema = UsdGeom.Camera.Get(stage, "/Scene/Camera")
    camera = schema.GetCamera(0)
    focal_length = camera.focalLength * Gf.Camera.FOCAL_LENGTH_UNIT
    assert focal_length / camera.fStop / 2 == pytest.approx(20)
    assert camera.focusDistance == pytest.approx(900)
    shutter = schema.GetShutterOpenAttr().Get(), schema.GetShutterCloseAttr().Get()
    assert shutter == pytest.approx((-0.25, 0.25))
    assert schema.GetExposureAttr().Get() == 1.5

    # USD's own projection of a point, beside that of cameras.json.
    frustum = camera.frustum
    to_film = frustum.ComputeViewMatrix() * frustum.ComputeProjectionMatrix()
    across, up, _ = to_film.Transform(Gf.Vec3d(100, 50, 80))
    ours = camera_matrices(resolve(vf.Sequence("run")[0].scene).camera, 0, SIZE)
    seen = (np.linalg.inv(ours["camera_to_world"]) @ [0.1, 0.08, -0.05, 1])[:3] * [1, -1, -1]
    pixel = (ours["intrinsics"] @ seen / seen[2])[:2]
    assert np.multiply([1 + across, 1 - up], SIZE) / 2 == pytest.approx(pixel, abs=1e-3)


@pytest.mark.parametrize("sky", ["gradient", "studio"])
def test_the_dome_shows_what_the_pictures_do(export, sky):
    """By UsdLux, a map's middle column lies along +z, and the one a quarter before it along +x."""
    toward = np.array([0.5, 0.4, -0.7]) / np.linalg.norm([0.5, 0.4, -0.7])
    camera = {"position": toward.tolist(), "look_at": (2 * toward).tolist(), "fov": 1}
    around = {"sky": sky, "sky_rotation": 70, "sun": {"intensity": 0}}
    stage = export(camera=camera, environment=around)
    dome = UsdLux.DomeLight.Get(stage, "/Scene/Sky")
    texels = read_linear(Path(dome.GetTextureFileAttr().Get().resolvedPath))
    x, y, z = dome.ComputeLocalToWorldTransform(0).GetInverse().TransformDir(Gf.Vec3d(*toward))
    row = round(np.arccos(y) / np.pi * (len(texels) - 1))
    column = int((0.5 - np.arctan2(x, z) / (2 * np.pi)) * texels.shape[1])
    drawn = vf.render(vf.Sequence("run")[0], size=(3, 3)).color[1, 1]
    assert texels[row, column] == pytest.approx(drawn.numpy(), rel=0.03)  # half a texel's change


def test_the_floor_fades_and_a_glass_tank_is_there(export):
    tank = {"min": [-0.2, -0.1, -0.3], "max": [0.2, 0.2, 0.3], "material": "glass"}
    stage = export(tank=tank, environment={"floor": {"fade": 1.0, "tile": 0.5}})
    floor = UsdGeom.Mesh.Get(stage, "/Scene/Floor")
    radius = np.linalg.norm(floor.GetPointsAttr().Get(), axis=1)
    opacity = np.array(floor.GetDisplayOpacityPrimvar().Get())
    assert opacity[radius <= 1] == pytest.approx(1)
    assert opacity[radius == 2] == pytest.approx(1 - 0.75**2)
    box = UsdGeom.Mesh.Get(stage, "/Scene/Tank").ComputeWorldBound(0, "default")
    walls = box.ComputeAlignedRange()
    assert np.array([walls.min, walls.max]) == pytest.approx(
        np.array([tank["min"], tank["max"]]), abs=0.006
    )
    assert surface_inputs(stage, "Tank", "mtlx")["transmission"] == 1


def test_milk_is_white_and_a_diffuse_solid_has_no_gloss(export):
    optics = {"absorption": [1, 2, 14], "scattering": [2500, 3200, 3800], "anisotropy": 0.7}
    stage = export(input=MILLIMETRES, material=optics, solid=[{"sphere": {"radius": 10}}])
    standard = surface_inputs(stage, "Liquid", "mtlx")
    metres = standard["transmission_depth"] / 1000
    scattering = np.array(standard["transmission_scatter"]) / metres
    extinction = -np.log(standard["transmission_color"]) / metres
    assert scattering == pytest.approx(optics["scattering"])
    assert extinction - scattering == pytest.approx(optics["absorption"], abs=0.01)
    assert standard["transmission_scatter_anisotropy"] == pytest.approx(0.7)
    preview = surface_inputs(stage, "Liquid")
    assert "opacity" not in preview
    assert min(preview["diffuseColor"]) > 0.6
    assert surface_inputs(stage, "Solid_0")["ior"] == 1

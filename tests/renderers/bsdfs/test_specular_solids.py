"""Glass, metal and plastic, against closed forms."""

import math

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.shapes import block, studio
from volfluid.core.mesh import corner_normals
from volfluid.renderers.bsdfs.dispatch import KINDS
from volfluid.renderers.renderer import Renderer

WATER, GLASS = 1.333, 1.5
TRACERS = ["raymarch", "pathtrace"]
EXACT = {"samples": 256, "noise": 0}
NOTHING = vf.Particles([], spacing=0.02)


def reflectance(sine, before, behind):
    """Return Fresnel's for a ray whose angle has this `sine` in air."""
    a, b = (math.sqrt(1 - (sine / n) ** 2) for n in (before, behind))
    s = (before * a - behind * b) / (before * a + behind * b)
    p = (behind * a - before * b) / (behind * a + before * b)
    return (s * s + p * p) / 2


@pytest.mark.parametrize("method", TRACERS)
@pytest.mark.parametrize("degrees", [0, 60])
@pytest.mark.parametrize("pane", [0.2, 0.005])
def test_a_stack_of_air_glass_and_water(method, degrees, pane):
    # Over black water R = (R1 + R2 - 2 R1 R2) / (1 - R1 R2). A film of air would give over twice
    # that. The thin pane is a quarter of a voxel.
    sine = math.sin(math.radians(degrees))
    first, second = reflectance(sine, 1, GLASS), reflectance(sine, GLASS, WATER)
    glass = {"box": {"min": [-2, 0, -2], "max": [2, pane, 2]}, "material": "glass"}
    eye = [2 * sine, pane + 2 * math.sqrt(1 - sine**2), 0]
    keys = {"material__absorption": [300] * 3, "render": {"samples": 2048, "noise": 0}}
    scene = studio(eye, [0, pane, 0], 0.5, solid=[glass], **keys)
    water = vf.Particles(block(40, 8, 20, spacing=0.04) - [0.8, 0.32, 0.4], spacing=0.04)
    image = vf.render(vf.Frame(water, scene), method, size=(4, 4))
    expected = (first + second - 2 * first * second) / (1 - first * second)
    assert image.color.mean() == pytest.approx(expected, rel=0.02)
    assert image.mask.min() == 1


@pytest.mark.parametrize("method", TRACERS)
@pytest.mark.parametrize("shape", ["sphere", "mesh"])
def test_glass_of_the_waters_index_vanishes_in_it(tmp_path, method, shape):
    trimesh.creation.icosphere(3, 0.13).export(tmp_path / "ball.ply")
    forms = {"sphere": {"radius": 0.13}, "mesh": {"path": str(tmp_path / "ball.ply")}}
    points = block(30, 30, 30, spacing=0.02) - 0.3
    floor = {"height": -0.29, "tile": 0.1}

    def picture(ior):
        solid = [{shape: forms[shape], "material": "glass", "ior": ior}] if ior else []
        scene = studio([0, 0.9, 0.35], fov=22, solid=solid, environment__floor=floor, render=EXACT)
        wet = points[np.linalg.norm(points, axis=1) > 0.13 * bool(ior)]
        return vf.render(
            vf.Frame(vf.Particles(wet, spacing=0.02), scene), method, size=(32, 32)
        ).color

    none = picture(None)
    # What is left is the noise of two pictures, and the two splats' slightly different tops.
    assert (picture(WATER) - none).abs().mean() < 0.04 * none.mean()
    assert (picture(GLASS) - none).abs().mean() > 0.1 * none.mean()


@pytest.mark.parametrize("method", TRACERS)
@pytest.mark.parametrize("material", ["diffuse", "plastic", "metal", "glass"])
@pytest.mark.parametrize("roughness", [0.0, 0.7])
def test_a_white_solid_vanishes_in_a_white_furnace(method, material, roughness):
    solid = {"sphere": {"radius": 0.5}, "material": material, "roughness": roughness}
    scene = studio([0, 0, 3], fov=18, solid=[solid | {"color": [1, 1, 1]}], render=EXACT)
    color = vf.render(vf.Frame(NOTHING, scene), method, size=(16, 16)).color
    assert color.mean() == pytest.approx(1, abs=0.01)
    assert (color - 1).abs().max() < 0.1


@pytest.mark.parametrize("method", TRACERS)
def test_a_rough_metals_highlight_is_ggx(method):
    # Facing both the eye and the light, L = E F D / 4 with D = 1 / (π α²). The sun's widening adds
    # 0.4 % to α².
    metal = {"box": {"min": [-1, -1, -1], "max": [1, 0, 1]}, "material": "metal"}
    metal |= {"roughness": 0.6, "color": [0.9, 0.6, 0.3]}
    around = {"environment__sky": [0, 0, 0], "environment__sun": {"direction": [0, 1, 0]}}
    scene = studio([0, 3, 0], fov=1, solid=[metal], render=EXACT, **around)
    color = vf.render(vf.Frame(NOTHING, scene), method, size=(4, 4)).color.mean((0, 1))
    assert color.numpy() == pytest.approx(
        3 * np.array([0.9, 0.6, 0.3]) / (4 * math.pi * 0.36**2), rel=0.03
    )


@pytest.mark.parametrize("method", TRACERS)
def test_sunlight_passes_a_tanks_bottom_and_its_liquid(method):
    # Straight down: E (1 - R_aw) exp(-σ d) (1 - R_wg) (1 - R_ga), and 0.2 % more by echoes.
    absorption, tank = np.array([1.0, 6.0, 12.0]), {"min": [-0.3, 0, -0.3], "max": [0.3, 0.3, 0.3]}
    floor = {"height": -0.2, "colors": [[0.01] * 3], "contrast": 0}
    around = {"sky": [0, 0, 0], "floor": floor, "sun": {"direction": [0, 1, 0]}}
    keys = {"material__absorption": absorption, "render": {"samples": 16, "noise": 0}}
    scene = studio(
        [0, -0.1, 0],
        [0, -0.2, 0],
        90,
        tank=tank | {"material": "glass"},
        environment=around,
        **keys,
    )
    water = vf.Particles(block(30, 10, 30, spacing=0.02) - [0.3, 0, 0.3], spacing=0.02)
    seen = (
        vf.render(vf.Frame(water, scene), method, size=(16, 16)).color.mean((0, 1)) * 100 * math.pi
    )
    passing = np.prod(
        [1 - reflectance(0, *pair) for pair in [(1, WATER), (WATER, GLASS), (GLASS, 1)]]
    )
    tint = np.array([0.93, 0.98, 0.96])  # the tank's
    assert seen.numpy() == pytest.approx(3 * passing * tint * np.exp(-absorption * 0.2), rel=0.04)


@pytest.mark.parametrize("method", ["raymarch", "mesh-trace"])
def test_a_drink_seems_to_reach_the_outer_wall_of_a_glass(data, method):
    # The wall is 1.5 mm thick there, and a voxel 2 mm. With a film of air the drink would look
    # narrower than it is, by the glass's total reflection.
    path = data / "meshes/drinking_glass.ply"
    cup = {"mesh": {"path": str(path), "scale": 0.02}, "material": "glass"}
    ring = trimesh.load(path).section([0, 1, 0], [0, 2.5, 0]).vertices * 0.02
    inner, outer = (f(np.hypot(ring[:, 0], ring[:, 2])) for f in (np.min, np.max))
    points = block(24, 18, 24, spacing=0.004) - [0.048, -0.009, 0.048]
    room = inner + 0.125 * (points[:, 1] - 0.05) - 0.001  # its wall leans outward
    drink = vf.Particles(points[np.hypot(points[:, 0], points[:, 2]) < room], spacing=0.004)
    fov = 2 * math.degrees(math.atan(0.04 / 2 / 100))
    scene = studio([0, 0.05, 2], [0, 0.05, 0], fov, solid=[cup], material__absorption=[500] * 3)
    row = vf.render(vf.Frame(drink, scene), method, size=(400, 4)).mask[2]
    assert float(row.sum()) * 0.0001 == pytest.approx(outer, abs=0.3 * (outer - inner))


@pytest.mark.parametrize("method", ["screen", "scatter", "particles", "surface"])
def test_the_other_methods_show_the_liquid_behind_glass(method):
    tank = {"min": [0, 0, 0], "max": [0.2, 0.3, 0.2]}
    water = vf.Particles(block(10, 6, 10, spacing=0.02), spacing=0.02)
    camera = {"position": [0.4, 0.3, 0.7], "look_at": [0.1, 0.1, 0.1]}
    bare, glazed = (
        vf.render(
            vf.Frame(
                water, vf.load_scene(None, {"tank": tank | {"material": kind}, "camera": camera})
            ),
            method,
            size=(48, 48),
        )
        for kind in ("none", "glass")
    )
    assert torch.allclose(bare.mask, glazed.mask, atol=0.3)
    assert (bare.color - glazed.color)[bare.mask == 0].abs().mean() > 0.002


@pytest.mark.parametrize("method", ["screen", "surface"])
def test_a_glass_ball_hides_the_liquid_that_is_laid_over_it(method):
    ball = {"sphere": {"center": [0, 0, 0.5], "radius": 0.05}, "material": "glass"}
    liquid = vf.Particles(block(12, 12, 4, spacing=0.03) - 0.18, spacing=0.03)
    frame = vf.Frame(liquid, studio([0, 0, 2], fov=8, solid=[ball]))
    mask = vf.render(frame, method, size=(32, 32)).mask
    assert (mask[16, 16], mask[16, 5]) == (0, 1)


def test_glass_stays_on_a_transparent_background():
    ball = {"sphere": {"radius": 0.5}, "material": "glass"}
    scene = studio([0, 0, 3], solid=[ball], render__background="transparent")
    alpha = vf.render(vf.Frame(NOTHING, scene), size=(9, 9)).alpha
    assert (alpha[4, 4], alpha[0, 0]) == (1, 0)


def test_glass_must_be_closed(tmp_path):
    ball = trimesh.creation.icosphere(1)
    trimesh.Trimesh(ball.vertices, ball.faces[5:]).export(tmp_path / "open.ply")
    scene = studio(
        [0, 0, 5], solid=[{"mesh": {"path": str(tmp_path / "open.ply")}, "material": "glass"}]
    )
    with pytest.raises(vf.InputError, match=r"solid\[0\].*open.ply is not closed"):
        vf.render(vf.Frame(NOTHING, scene), size=(4, 4))


def test_a_cylinder_is_shaded_round_with_flat_ends():
    cylinder = trimesh.creation.cylinder(1, 2, sections=16)
    normals, is_end = corner_normals(cylinder).numpy(), np.abs(cylinder.face_normals[:, 2]) > 0.5
    assert normals[is_end] == pytest.approx(cylinder.face_normals[is_end, None].repeat(3, 1))
    assert normals[~is_end] == pytest.approx(cylinder.triangles[~is_end] * [1, 1, 0], abs=1e-6)


def test_the_waters_edges_at_a_tank_are_sharp():
    tank = {"min": [0, 0, 0], "max": [0.3, 0.3, 0.3]}
    water = vf.Particles(block(15, 8, 15, spacing=0.02), spacing=0.02)
    scene = studio([0.8, 0.5, 0.9], [0.15, 0.08, 0.15], tank=tank, render__antialias=1)
    image = vf.render(vf.Frame(water, scene), size=(200, 200))
    # Each normal is that of a wall or of the level top. With round edges, 8 % are over 10° off.
    off = image.normal[image.mask > 0].abs().amax(1) < math.cos(math.radians(10))
    assert off.float().mean() < 0.01


def test_a_new_kind_of_mirror_is_within_the_photons_bounds(monkeypatch):
    scene = studio([0, 0, 3], solid=[{"sphere": {"radius": 0.5}, "material": "holdout"}])

    def bounds():
        return Renderer().context(vf.Frame(NOTHING, scene), (4, 4)).prepared.photon_target_bounds

    assert bounds() is None
    monkeypatch.setitem(KINDS, "holdout", KINDS["metal"])
    assert np.ptp(bounds(), axis=0) * 0.02 == pytest.approx([1, 1, 1], rel=0.05)


@pytest.mark.parametrize("material", ["diffuse", "metal"])
def test_a_smooth_white_mesh_has_no_dark_rim_in_a_white_furnace(tmp_path, material):
    trimesh.creation.icosphere(2, 0.5).export(tmp_path / "ball.ply")
    solid = {"mesh": {"path": str(tmp_path / "ball.ply")}, "material": material, "color": [1, 1, 1]}
    scene = studio([0.3, 0.4, 3], fov=21, solid=[solid], render={"samples": 32, "noise": 0})
    color = vf.render(vf.Frame(NOTHING, scene), "pathtrace", size=(128, 128)).color
    assert color.min() > 0.9


def test_a_low_suns_image_has_the_colour_of_its_light():
    def sunlight_off(material, eye):
        """Return what more sunshine adds to a white slab, over its red part."""
        slab = {"box": {"min": [-2, -1, -1], "max": [2, 0, 1]}, "material": material}
        colors = []
        for intensity in (3, 6):
            sun = {"direction": [3, 0.3, 0], "intensity": intensity}
            around = {"sky": "daylight", "floor": "none", "sun": sun}
            scene = studio(eye, fov=1, solid=[slab | {"color": [1, 1, 1]}], environment=around)
            colors.append(vf.render(vf.Frame(NOTHING, scene), size=(3, 3)).color[1, 1])
        added = colors[1] - colors[0]
        return (added / added[0]).numpy()

    diffuse = sunlight_off("diffuse", [-1, 3, 0])
    assert diffuse[2] < 0.7
    assert sunlight_off("metal", [-3, 0.3, 0]) == pytest.approx(diffuse, abs=0.02)

import itertools
import os
import sys
from unittest import mock

import numpy as np
import PIL.Image
import pytest
import torch

import volfluid as vf
from tests.shapes import ball, block, studio, varied
from volfluid.renderers.api import registry as methods
from volfluid.renderers.cameras.placement import camera_matrices
from volfluid.renderers.image import load_image
from volfluid.renderers.methods.mesh_raster import opengl
from volfluid.resolving import resolve

SIZE = 192, 108
ALL = ["mesh-raster", "mesh-trace", "raymarch", "screen", "particles", "scatter", "pathtrace"]
FILTERS = ["narrow-range", "bilateral", "bilateral-separable", "gaussian", "curvature-flow"]
CLOSE = {"position": [1.3, 0.9, 1.6], "look_at": [0.8, 0.12, 0.3], "fov": 35}


@pytest.fixture(scope="module")
def frame(dam):
    return varied(dam[10], camera=CLOSE, environment__preset="lab")


@pytest.fixture(scope="module")
def reference(frame):
    return vf.render(frame, "pathtrace", size=SIZE)


@pytest.mark.parametrize("method", ["raymarch", "mesh-trace"])
def test_the_tracers_come_close_to_the_reference(frame, reference, method):
    assert reference.noise < 0.05
    scores = vf.testing.assert_renders_alike(
        vf.render(frame, method, size=SIZE), reference, flip=0.1, liquid_flip=0.1
    )
    assert scores.iou > 0.95
    assert scores.normal_error < 12


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("method", ["mesh-raster", "screen"])
def test_one_refraction_is_right_in_a_calm_pool(frame, reference, method):
    """These methods bend light once. That is far off in a splash, and close in a pool."""
    splash = vf.image_metrics(vf.render(frame, method, size=SIZE), reference)
    assert splash.iou > 0.95
    assert splash.normal_error < 12
    keys = {
        "camera": {"position": [0.9, 1.1, 1.6], "look_at": [0.9, 0.1, 0.9], "fov": 18},
        "environment.floor": {"height": 0.015, "tile": 0.1},
    }
    still = vf.Particles(block(60, 6, 60, spacing=0.03), spacing=0.03)
    pool = vf.Frame(still, vf.load_scene(None, keys))
    truth, faults = vf.render(pool, "pathtrace", size=(96, 54)), {"ior": 1.5, "absorption": [1] * 3}
    right, *wrong = (
        vf.image_metrics(vf.render(one, method, size=(96, 54)), truth).liquid_flip
        for one in (pool, *(varied(pool, material={key: faults[key]}) for key in faults))
    )
    # They have 0.13 and 0.14, mostly from their simpler light on the floor. The faults give 0.3.
    assert right < 0.17 < min(wrong)


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("method", ["mesh-raster", "screen"])
@pytest.mark.parametrize("look_at", [[0.8, 0.25, 0.45], [0.9, 0.1, 0.9]])
def test_a_camera_under_water(method, look_at):
    camera = {"position": [0.4, 0.2, 0.4], "look_at": look_at, "fov": 70}
    water = vf.Particles(block(40, 20, 40, spacing=0.02), spacing=0.02)
    pool = vf.Frame(water, vf.load_scene(None, {"camera": camera, "tank.max": [0.8, 1, 0.8]}))
    ours, traced = (vf.render(pool, name, size=(96, 54)).srgb() for name in (method, "raymarch"))
    assert ours.max(2).min() > 30  # no black marks
    # The tint is the same, although these methods follow only one reflection.
    assert ours.mean((0, 1)) == pytest.approx(traced.mean((0, 1)), abs=20)


def test_the_marcher_and_the_triangles_show_the_same(frame):
    images = (vf.render(frame, method, size=SIZE) for method in ("mesh-trace", "raymarch"))
    vf.testing.assert_renders_alike(*images, flip=0.03)


@pytest.mark.parametrize(
    "fault",
    [{"material__ior": 1.5}, {"material__absorption": [0, 0, 0]}, {"render__bounces": 1}],
    ids=str,
)
def test_the_scores_notice_real_faults(frame, reference, fault):
    right, wrong = (
        vf.image_metrics(vf.render(one, size=SIZE), reference)
        for one in (frame, varied(frame, **fault))
    )
    assert wrong.liquid_flip > 1.3 * right.liquid_flip
    assert wrong.liquid_psnr < right.liquid_psnr - 1


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("method", ALL)
def test_an_empty_frame_shows_the_environment(frame, method):
    empty = vf.Frame(vf.Particles([], spacing=0.03), frame.scene)
    image = vf.render(empty, method, size=(64, 36))
    assert image.mask.max() == 0
    assert image.depth.isinf().all()
    vf.testing.assert_renders_alike(image, vf.render(empty, size=(64, 36)), flip=0.06)


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize(
    "method", [pytest.param(name, marks=[pytest.mark.kernels] * (name == "screen")) for name in ALL]
)
def test_every_method_draws_whitewater_with_bubbles_dimmed(method):
    around = {"sky": [1, 1, 1], "floor": {"height": 0.01, "colors": [[0.02] * 3]}}
    scene = studio(
        [0.3, 2, 0.3],
        [0.3, 0, 0.3],
        10,
        environment=around,
        material__absorption=[3, 3, 3],
        render__samples=16,
    )
    pool = vf.Frame(vf.Particles(block(30, 15, 30, spacing=0.02), spacing=0.02), scene)
    red = [vf.render(pool, method, size=(32, 32)).color[16, 16, 0]]
    for kind, height in ((2, 0.15), (1, 0.3)):
        x = block(40, 1, 40, spacing=0.002) + np.array([0.26, height, 0.26])
        pool.whitewater = vf.Particles(
            x, 0 * x, spacing=0.02, attributes={"kind": [kind] * 1600, "radius": [0.004] * 1600}
        )
        red.append(vf.render(pool, method, size=(32, 32)).color[16, 16, 0])
    assert red[0] + 0.05 < red[1] < 0.75 * red[2]


def _ripple(name, pixels, distance):
    """Return what a filter leaves of a ripple 10 spacings long, through the same 40 spacings."""
    points = block(60, 30, 4)
    points[:, 2] += 0.5 * np.sin(points[:, 0] * np.pi / 5)
    fov = 2 * np.degrees(np.arctan(10 / distance))
    scene = studio(
        [30, 15, distance], [30, 15, 4], fov, render={"filter": name, "filter_radius": 3.0}
    )
    normal = vf.render(
        vf.Frame(vf.Particles(points, spacing=1.0), scene), "screen", size=(2 * pixels, pixels)
    ).normal
    return float(normal[..., 0].mean(0).std())


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_acts_alike_at_any_resolution_and_distance(name):
    usual = _ripple(name, 120, 200)
    assert 0.2 < usual / (0.5 * np.pi / 5 / np.sqrt(2)) < 0.9
    assert [_ripple(name, 360, 200), _ripple(name, 120, 400)] == pytest.approx([usual] * 2, rel=0.1)


@pytest.mark.parametrize("name", FILTERS)
def test_nothing_bleeds_between_a_droplet_and_the_pool(name):
    pool, scene = block(30, 30, 4), studio([15, 15, 100], [15, 15, 4], 8, render__filter=name)
    frames = (
        vf.Frame(vf.Particles(x, spacing=1.0), scene)
        for x in (pool, np.vstack([pool, [[15, 15, 12]]]))
    )
    alone, both = (vf.render(one, "screen", size=(96, 96)).depth for one in frames)
    droplet = both < 92
    assert droplet.sum() > 20
    assert (both[droplet] - 88).abs().max() < 0.62  # within the radius of a ball of its volume
    assert (both - alone)[~droplet].abs().max() < 0.1


@pytest.mark.kernels
@pytest.mark.parametrize("method", ["raymarch", "mesh-trace", "screen", "particles", "scatter"])
def test_geometry_of_a_ball(method):
    # The tracers' kernels for a haze take minutes to compile with bounds checks or for Vulkan.
    haze = [float(method not in ("raymarch", "mesh-trace"))] * 3
    scene = studio(
        [0, 0, 3], fov=30, environment={"floor": {"height": -0.6}}, material__scattering=haze
    )
    image = vf.render(
        vf.Frame(vf.Particles(ball(10, 0.05), spacing=0.05), scene), method, size=(33, 33)
    )
    assert image.color.isfinite().all()
    assert image.depth[16, 16] == pytest.approx(2.5, abs=0.05)
    disc = np.pi * (np.tan(np.arcsin(0.5 / 3)) / np.tan(np.radians(15)) / 2) ** 2
    assert image.mask.mean() == pytest.approx(disc, rel=0.15)  # a rim of half a spacing


@pytest.mark.usefixtures("egl")
@pytest.mark.parametrize("method", ALL)
def test_debug_views_differ_from_each_other(frame, method):
    views = "normals", "depth", "thickness", "bounces", "steps", "slice"
    pictures = [
        vf.render(varied(frame, render__view=view), method, size=(64, 36)).srgb() for view in views
    ]
    assert all(picture.std() > 1 for picture in pictures)
    assert all((a != b).any() for a, b in itertools.combinations(pictures, 2))


def test_particles_are_coloured_by_an_attribute():
    x = block(20, 10, 1)
    scene = studio([10, 5, 40], [10, 5, 0], render__color_by="heat")
    frame = vf.Frame(vf.Particles(x, spacing=1.0, attributes={"heat": x[:, 0]}), scene)
    picture = vf.render(frame, "particles", size=SIZE).srgb().astype(float)
    assert picture[40:68, 130:140, 0].mean() > picture[40:68, 52:62, 0].mean() + 80
    assert (picture[-1, -1] == 24).all()  # the plate of the colour bar
    with pytest.raises(vf.InputError, match="did you mean 'heat'"):
        vf.render(varied(frame, render__color_by="hat"), "particles", size=SIZE)


def test_a_transparent_background(frame, tmp_path):
    image = vf.render(varied(frame, render__background="transparent"), size=SIZE)
    for suffix in ("exr", "png"):
        image.save(tmp_path / f"a.{suffix}")
    again, png = load_image(tmp_path / "a.exr"), np.array(PIL.Image.open(tmp_path / "a.png"))
    assert all(
        torch.equal(getattr(again, part), getattr(image, part))
        for part in ("color", "alpha", "depth", "normal")
    )
    assert (image.alpha >= image.mask - 1e-6).all()
    assert image.color[image.alpha == 0].max() == 0
    assert (png[0, 0, 3], png[..., 3].max()) == (0, 255)
    assert image._repr_png_().startswith(b"\x89PNG")


def test_camera_matrices_project_as_the_picture_does():
    keys = [{"time": 0, "position": [0, 1, 4]}, {"time": 2, "position": [3, 2, 3], "fov": 50}]
    scene = studio([0, 1, 4], camera__keyframes=keys, camera__orbit=20)
    point = np.array([0.5, 0.2, -0.3])
    frame = vf.Frame(vf.Particles(ball(2, 0.04) + point, spacing=0.04), scene, time=1.0)
    mask = vf.render(frame, size=SIZE).mask
    drawn_at = (mask > 0.5).nonzero().double().mean(0).flip(0).numpy() + 0.5

    camera = camera_matrices(resolve(frame.resolved_scene(SIZE[0] / SIZE[1])).camera, 1.0, SIZE)
    in_camera = (np.linalg.inv(camera["camera_to_world"]) @ [*point, 1])[:3]
    projected = np.array(camera["intrinsics"]) @ (in_camera * [1, -1, -1])
    assert drawn_at == pytest.approx(projected[:2] / projected[2], abs=0.4)


def test_a_dissolving_shape_glows_and_its_cubes_show():
    keys = {"time.duration": 0.4, "dissolve.duration": 0.6, "dissolve.grid": 30}
    first, *_, last = vf.simulate(vf.load_scene("dissolve", keys))
    whole, burning = (vf.render(one, size=SIZE) for one in (first, last))
    assert burning.color[..., 0].max() > 3 > whole.color[..., 0].max()
    last.cubes = None
    assert vf.image_metrics(vf.render(last, size=SIZE), burning).flip > 0.005


def test_without_egl_particles_stand_in(monkeypatch, caplog, frame):
    monkeypatch.setattr(
        "volfluid.renderers.methods.mesh_raster.opengl._start", lambda: OSError("no EGL")
    )
    assert methods.default_methods(frame.scene)[:4] == [
        "particles",
        "mesh-trace",
        "raymarch",
        "screen",
    ]
    assert "libegl1" in caplog.text
    with pytest.raises(vf.VolfluidError, match="libegl1"):
        vf.render(frame, "mesh-raster")


def test_outside_linux_opengl_is_the_platforms_own(monkeypatch):
    pyrender = mock.Mock()
    monkeypatch.setitem(sys.modules, "pyrender", pyrender)
    monkeypatch.delenv("PYOPENGL_PLATFORM", raising=False)
    monkeypatch.setattr(opengl, "USES_EGL", False)
    assert opengl._start.__wrapped__()[0] is pyrender
    assert "PYOPENGL_PLATFORM" not in os.environ

"""Users' own methods, surfaces and depth filters are the equals of the built-in ones."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh

import volfluid as vf
from tests.shapes import ball, studio, varied
from volfluid.renderers.api import registry

SIZE = 64, 36


@pytest.fixture
def foamy(dam):
    frame = varied(dam[18], camera__orbit=90)
    x = frame.particles.positions[::9] + torch.tensor([0, 0.1, 0])
    spray = {"kind": torch.zeros(len(x), dtype=torch.int32), "radius": torch.full((len(x),), 0.01)}
    frame.whitewater = vf.Particles(x, 0 * x, attributes=spray)
    return frame


@pytest.mark.parametrize("background", ["environment", "transparent"])
@pytest.mark.parametrize(
    "part", [lambda image: image, lambda image: image.color], ids=["image", "rgb"]
)
def test_a_method_that_wraps_raymarch_draws_the_same(foamy, part, background):
    vf.register_method("mine", lambda frame, size: part(vf.render(frame, size=size)))
    ours, theirs = (
        vf.render(foamy, f"{name}:background={background}", size=SIZE)
        for name in ("raymarch", "mine")
    )
    assert vf.image_metrics(theirs, ours).flip < 0.005
    assert vf.image_metrics(theirs, ours).iou in (None, 1)


def test_a_method_is_told_where_the_camera_is_and_survives_transparency(foamy):
    told = []

    def red(frame, size, *, level):
        told.append(frame.scene.camera)
        return np.tile([level, 0.0, 0.0], (size[1], size[0], 1))

    vf.register_method("red", red)
    foamy.whitewater = None
    image = vf.render(foamy, "red:level=0.5:background=transparent", size=SIZE)
    orbiting = vf.render(foamy, size=SIZE)
    still = vf.render(
        foamy, size=SIZE, camera=vf.Camera(told[0].position, told[0].look_at, told[0].fov)
    )
    assert (told[0].orbit, vf.image_metrics(still, orbiting).iou > 0.99) == (0, True)
    assert image.color[orbiting.mask == 1].mean(0).tolist() == pytest.approx([0.5, 0, 0], abs=0.01)
    assert vf.image_metrics(image, orbiting).iou is None
    for spec, message in (("red", "add :level="), ("red:level=1:levl=1", "level")):
        with pytest.raises(vf.InputError, match=message):
            vf.render(foamy, spec, size=SIZE)


def test_a_method_is_charged_for_the_splat_only_if_it_uses_it(tmp_path, monkeypatch):
    """The clock advances only in the splat, by a second."""
    now, splat = [0.0], vf.frame.frame.splat_grid

    def slow(*arguments):
        now[0] += 1
        return splat(*arguments)

    monkeypatch.setattr("volfluid.frame.frame.splat_grid", slow)
    monkeypatch.setattr(
        "volfluid.pipeline.clock.time", SimpleNamespace(perf_counter=lambda: now[0])
    )
    monkeypatch.setattr("volfluid.pipeline.clock.compile_seconds", lambda: 0)
    vf.register_method("idle", lambda frame, size: np.ones((*size[::-1], 3)))
    vf.register_method("busy", lambda frame, size: vf.render(frame, size=size))
    asked = {"methods": "raymarch,idle,busy", "reference": "raymarch", "size": SIZE}
    rows = vf.compare(ball(4)[None], tmp_path, **asked)["methods"].values()
    assert [(row["ms_per_frame"], row["ms_drawing"]) for row in rows] == [
        (1000, 0),
        (0, 0),
        (1000, 0),
    ]


def test_an_exact_surface_wins_against_the_truth(command, tmp_path):
    trimesh.creation.icosphere(4, 0.6).export(tmp_path / "exact_0.obj")

    def sphere(particles, radius=0.6):
        assert particles.spacing == 0.1
        return trimesh.creation.icosphere(3, radius)

    def voxels(_particles):
        distance = torch.cartesian_prod(*[torch.linspace(-1, 1, 41)] * 3).norm(dim=1) - 0.6
        return vf.Volume.from_dense((0.5 - distance).view(41, 41, 41), 0.05, [-1] * 3)

    vf.register_surface("sphere", sphere)
    vf.register_surface("voxels", voxels)
    names = "", ":surface=sphere", ":surface=sphere:radius=0.63", ":surface=voxels"
    keys = {"fluid.spacing": 0.1, "metrics.truth": "exact_*.obj", "render.samples": 64}
    asked = {"methods": [f"raymarch{name}" for name in names], "overrides": keys, "size": SIZE}
    scores = vf.compare(ball(6, 0.1, 0.3)[None], "run", **asked)
    ours, exact, fat, sampled = scores["methods"].values()
    for key in ("liquid_flip", "surface_distance", "surface_normal_error"):
        assert max(exact[key], sampled[key]) < ours[key]
    # The coarser sphere's facets lie up to 0.003 within it.
    assert fat["surface_distance"] == pytest.approx(0.03, abs=0.003)
    (tmp_path / "exact_0.obj").unlink()
    registry.own_surfaces.clear()
    assert command("metrics", "run", "--require", "raymarch.surface_distance<0.05")[0] == 0


def test_a_depth_filter_works_in_metres(dam):
    def farther(depth, pixel, by=0.0):
        assert (pixel[depth.isfinite()] < 0.2).all()
        return depth + by

    vf.register_filter("farther", farther)
    near, far = (vf.render(dam[9], f"screen:filter=farther:by={by}", size=SIZE) for by in (0, 0.05))
    # Depth along a ray is up to a fifth more than along the axis.
    assert 0.05 <= float((far.depth - near.depth)[near.depth.isfinite()].median()) < 0.06
    vf.register_filter("broken", lambda depth, pixel: depth * torch.nan)
    with pytest.raises(vf.InputError, match="filter 'broken'"):
        vf.render(dam[9], "screen:filter=broken", size=SIZE)


@pytest.mark.parametrize("name", ["surface", "raymarch", "Screen", "compare"])
def test_a_programs_own_method_cannot_take_a_built_in_name(name):
    with pytest.raises(vf.InputError, match=f"the name '{name}' is taken"):
        vf.register_method(name, lambda frame, size: np.full((*size[::-1], 3), 0.25))


def test_a_method_that_wraps_raymarch_draws_under_a_sky_that_is_given_as_a_picture():
    vf.register_method("mine", lambda frame, size: vf.render(frame, size=size))
    frame = vf.Frame(vf.Particles([], spacing=0.02), studio([0, 0, 1]))
    sky = {"environment.sky": torch.full((4, 8, 3), 0.25)}
    assert vf.render(frame, "mine", size=SIZE, parameters=sky).color == pytest.approx(0.25)

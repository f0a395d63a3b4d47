"""The gradients of `raymarch` against central differences, with the lighting maps held."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import volfluid as vf
from tests.gradients.differences import assert_matches_differences, waves
from tests.shapes import ball, block
from volfluid.renderers.assets import prepare_frame
from volfluid.renderers.context import RenderContext
from volfluid.renderers.gradients import attaching
from volfluid.renderers.gradients.field import sample_level_set
from volfluid.renderers.gradients.path_segments import LitWorld, trace_segments
from volfluid.renderers.gradients.replay import sky_lookup
from volfluid.renderers.gradients.surfaces import bounces_of
from volfluid.renderers.gradients.vectors import dot
from volfluid.renderers.integrators.photon_mapping import traced_lighting
from volfluid.renderers.integrators.whitted.adaptive import Detail, pixel_rays, whitted_settings
from volfluid.renderers.integrators.whitted.rays import RayBatch
from volfluid.renderers.methods import raymarch
from volfluid.renderers.renderer import Renderer
from volfluid.renderers.shapes.hit import LIQUID, LIQUID_SURFACE
from volfluid.scene.settings import SkyPicture

CELL, SIZE = 0.01, (160, 160)
POINTS = torch.cartesian_prod(*[torch.arange(-0.2, 0.2, CELL)] * 3).view(40, 40, 40, 3)
RIPPLES = waves(POINTS, 1, 0.15, 1)[0][..., 0]
POOL = 0.5 - (POINTS[..., 1] + 0.003 * RIPPLES) / (8 * CELL)
BLOB = 0.5 - ((POINTS / torch.tensor([1.05, 0.97, 1])).norm(dim=3) - 0.1) / (8 * CELL)
WAYS = [one[..., 0] for one in waves(POINTS, 5, 0.4, 1)]
PIXELS = torch.cartesian_prod(*[torch.linspace(0, 1, side) for side in SIZE], torch.zeros(1))
WEIGHTS = waves(PIXELS.view(*SIZE, 3), 1, 0.5)[0]
ABOVE, BESIDE = torch.tensor([0.05, 0.4, 0.1]), torch.tensor([0.1, 0.3, 0.5])
FLOOR = {"sky": [1, 1, 1], "floor": {"height": -0.08, "tile": 0.05, "center": [0, 0, 0]}}


def painted_sky():
    polar, turn = torch.linspace(0, math.pi, 16)[:, None], torch.arange(32) * (math.pi / 16)
    way = polar.sin() * turn.sin(), polar.cos() + 0 * turn, polar.sin() * turn.cos()
    return 1 + 0.6 * waves(torch.stack(way, 2), 1, 2.0)[0]


def scene_with(position=ABOVE, **keys):
    plain = {"material.absorption": [6, 2, 1], "fluid.spacing": 0.02, "environment": FLOOR}
    camera = {"position": position, "look_at": [0, 0, 0], "fov": 30}
    return vf.load_scene(None, plain | {"camera": camera} | keys)


def frame_of(fill, scene):
    return vf.Frame(vf.Volume.from_dense(fill, CELL, [-0.2] * 3), scene)


def picture(fill, scene, camera=None, **parameters):
    keys = {key.replace("__", "."): one for key, one in parameters.items()}
    return vf.render(frame_of(fill, scene), size=SIZE, camera=camera, parameters=keys)


def by_color(image):
    return (image.color * WEIGHTS).sum()


def by_mask(image):
    return (image.mask * WEIGHTS[..., 0]).sum()


@pytest.fixture
def held_light(monkeypatch):
    """Every picture gets the lighting of the first."""
    held = []

    def first(*world):
        held.extend([] if held else [traced_lighting(*world)])
        return held[0]

    for module in (raymarch, attaching):
        monkeypatch.setattr(module, "traced_lighting", first)


OPEN = {"environment": {"floor": "none"}}
SCENES = {
    "over a floor": {},
    "under the sun": {"environment.sun": {"direction": [1, 1, -1]}},
    "through a lens": OPEN
    | {"solid": [{"sphere": {"center": 0.4 * ABOVE, "radius": 0.1}, "material": "glass"}]},
    "from under water": OPEN
    | {"camera": {"position": [0, -0.15, 0], "look_at": [0.01, 0, 0], "fov": 35}},
}


@pytest.mark.usefixtures("held_light")
@pytest.mark.parametrize("name", SCENES)
def test_a_picture_has_gradients_for_the_volume_and_the_index(name):
    scene, ior = scene_with(**SCENES[name]), torch.tensor(1.33)

    def loss(fill=POOL, index=ior):
        sky = {"environment__sky": painted_sky()} if "environment" in SCENES[name] else {}
        return by_color(picture(fill, scene, material__ior=index, **sky))

    assert_matches_differences(loss, POOL, 0.01, WAYS)
    assert_matches_differences(lambda index: loss(index=index), ior, 0.01)


@pytest.mark.usefixtures("held_light")
@pytest.mark.parametrize(
    ("key", "value", "step"),
    [
        ("material__absorption", [6.0, 2.0, 1.0], 0.1),
        ("camera__position", ABOVE.tolist(), 0.0015),
        ("camera__fov", 30.0, 0.3),
    ],
)
def test_a_picture_has_gradients_for_its_parameters(key, value, step):
    def loss(own):
        return by_color(picture(POOL, scene_with(), **{key: own}))

    assert_matches_differences(loss, torch.tensor(value), step)


@pytest.mark.parametrize(("score", "fill", "height"), [(by_color, POOL, 0.4), (by_mask, BLOB, 0.6)])
def test_a_camera_has_gradients_for_its_tensors(score, fill, height):
    lens, position = [[330, 0, 85], [0, 315, 75], [0, 0, 1]], torch.tensor([0.02, height, 0.03])

    def seen_by(camera):
        return score(picture(fill, scene_with(**OPEN), camera, environment__sky=painted_sky()))

    def posed(motion):
        x, y, z = motion[:3]
        twist = torch.stack([0 * x, -z, y, z, 0 * x, -x, -y, x, 0 * x]).view(3, 3)
        pose = torch.cat([twist.matrix_exp(), (position + motion[3:])[:, None]], 1)
        return seen_by(vf.Camera.from_matrix(pose, lens, SIZE))

    def placed(both):
        return seen_by(vf.Camera(both[0], both[1], 20 if score is by_color else 28, roll=20))

    step = 0.01 if score is by_mask else 0.002  # a mask comes in fifths, and needs longer steps
    assert_matches_differences(posed, torch.tensor([-1.55, 0.05, 0.1, 0, 0, 0]), step)
    assert_matches_differences(placed, torch.stack([position + 0.03, 0 * position]), step / 2)


@pytest.mark.usefixtures("held_light")
def test_the_colours_of_a_ball_have_a_rough_gradient():
    scene = scene_with(
        BESIDE, **{"environment.floor": {"height": -0.11, "tile": 0.15, "center": [0] * 3}}
    )
    # Much of it comes from the last tenth of a pixel, which few rays sample.
    assert_matches_differences(
        lambda fill: by_color(picture(fill, scene)), BLOB, 0.02, WAYS, bounds=(0.9, 0.25)
    )


def test_the_horizon_moves_with_the_camera():
    scene = scene_with(
        BESIDE, **{"environment.floor.contrast": 0, "environment.floor.colors": [[0.2] * 3]}
    )

    def loss(point):
        return by_color(picture(0 * BLOB, scene, camera__look_at=point))

    assert_matches_differences(loss, torch.tensor([0.0, 0.25, 0.0]), 0.01)


@pytest.mark.parametrize("is_picture", [False, True])
def test_a_picture_is_linear_in_its_sky(is_picture):
    sky = painted_sky() if is_picture else torch.tensor([0.5, 1.0, 2.0])
    scene = scene_with(BESIDE, environment={"floor": "none", "sky_rotation": 70})
    ways = [(n * sky + 7 * sky.flip(0)).sin() for n in (5, 9, 20)]
    assert_matches_differences(
        lambda s: by_color(picture(BLOB, scene, environment__sky=s)), sky, 0.05, ways
    )


@pytest.mark.parametrize("height", [-0.2, -0.03], ids=["free", "half sunk in the floor"])
def test_the_mask_has_a_gradient(height):
    scene = scene_with(BESIDE, **{"environment.floor.height": height})
    assert_matches_differences(lambda fill: by_mask(picture(fill, scene)), BLOB, 0.03, WAYS)


def test_a_ball_s_mask_grows_as_its_disc_does():
    """A ball of radius r at a distance d covers π f² r² / (d² - r²) pixels."""
    radius, focal = torch.tensor(0.1, requires_grad=True), SIZE[1] / 2 / math.tan(math.radians(15))
    fill = 0.5 - (POINTS.norm(dim=3) - radius) / (8 * CELL)
    area = picture(fill, scene_with(BESIDE, environment={"floor": "none"})).mask.sum()
    exact = math.pi * focal**2 * radius**2 / (BESIDE @ BESIDE - radius**2)
    ours, expected = (torch.autograd.grad(one, radius)[0] for one in (area, exact))
    assert float(ours) == pytest.approx(
        float(expected), rel=0.01
    )  # 400 crossings sample the outline


def test_a_transparent_picture_is_the_opaque_one_times_its_mask():
    fill = BLOB.clone().requires_grad_()
    cut, whole = (
        picture(fill, scene_with(BESIDE, **OPEN, render={"background": kind}))
        for kind in ("transparent", "environment")
    )
    ours = by_color(cut) + cut.alpha.sum()
    expected = (
        by_color(replace(whole, color=whole.color * whole.mask[..., None])) + whole.mask.sum()
    )
    torch.testing.assert_close(
        *(torch.autograd.grad(one, fill) for one in (ours, expected)), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("score", [by_color, by_mask])
def test_a_picture_has_gradients_for_the_particles(score):
    slab = block(20, 4, 20, spacing=0.02, jitter=0.1) - [0.2, 0.085, 0.2]
    x = torch.tensor(slab if score is by_color else ball(5, 0.02, 0.1))
    scene = scene_with(ABOVE, **OPEN)
    if score is by_mask:  # a step of 3 mm errs by 8 %, and a shorter one needs a finer mask
        scene = scene_with(BESIDE, **OPEN, **{"render.antialias": 16})

    def loss(own):
        frame = vf.Frame(vf.Particles(own, spacing=0.02), scene)
        return score(vf.render(frame, size=SIZE, parameters={"environment.sky": painted_sky()}))

    assert_matches_differences(loss, x, 0.001 if score is by_mask else 0.0005, waves(x, 5, 0.4))


@pytest.mark.kernels
@pytest.mark.parametrize("sized", [False, True])
def test_the_compiled_splat_has_the_gradient_of_its_twin(sized):
    """A block in a corner of a tank, against a ball, with a sheet and two droplets."""
    parts = (
        block(6, 5, 6, jitter=0.2),
        block(5, 1, 5, jitter=0.1) + np.array([4, 8, 0]),
        [[9, 3, 9], [2, 12, 3.1]],
    )
    x = 0.02 * torch.cat([torch.tensor(part) for part in parts]).float()
    solid = {"sphere": {"center": [0.15, 0.03, 0.05], "radius": 0.04}}
    scene = vf.load_scene(None, {"tank": {"min": [0] * 3, "max": [1] * 3}, "solid": [solid]})
    sizes = {"relative_size": 1 + 3 * x[:, 2]} if sized else {}

    def splat(backend):
        own = x.clone().requires_grad_()
        fill = vf.splat(
            vf.Particles(own, spacing=0.02, attributes=sizes), scene, backend=backend
        ).dense()
        weights = (0.37 * torch.arange(fill.numel())).sin().view_as(fill)
        return fill, torch.autograd.grad((fill * (1 + weights)).sum(), own)[0]

    (fill, ours), (_, twin) = splat("compiled"), splat("torch")
    assert torch.equal(
        fill, vf.splat(vf.Particles(x, spacing=0.02, attributes=sizes), scene).dense()
    )
    assert (ours - twin).norm() < 2e-3 * twin.norm()  # the fixed point has 18 bits


@pytest.mark.kernels
def test_the_replay_is_the_marcher_s_twin():
    """Each step of each ray, and then the colours, from torch alone."""
    scene, sky = scene_with(BESIDE, environment={"floor": "none", "sky": [1] * 3}), painted_sky()
    frame = frame_of(BLOB + 0.07 * RIPPLES, scene)
    plain = Renderer().context(frame, (32, 32))
    environment = replace(plain.settings.environment, picture=SkyPicture(sky.numpy()))
    settings = replace(plain.settings, environment=environment)
    prepared = prepare_frame(frame.data, settings, 32, None, plain.assets)
    context = RenderContext(prepared, settings, (32, 32), plain.assets, lambda: frame)
    world = prepared.with_liquid(prepared.surface_kind)
    rays = RayBatch(
        context.eye, torch.zeros(1).int(), pixel_rays(context.view, torch.arange(1024), 1)
    )
    lit_world = LitWorld(world, traced_lighting(prepared, world), context.sky.sharp)
    segments = trace_segments(lit_world, whitted_settings(context, 1, Detail.FULL), rays)

    hits, later = segments.primitive == LIQUID_SURFACE, slice(segments.depths[1].start, None)
    field = sample_level_set(prepared, world.world.liquid.values, segments.end_point[:, hits])
    bounces = bounces_of(segments)
    inward = field.spline_gradient / field.spline_gradient.norm(dim=0)
    assert len(segments.depths) > 6
    assert field.value.abs().max() < 1e-3  # which is 1/100 of a voxel
    assert dot(inward, segments.normal[:, hits]).max() < -0.99999
    turned = bounces.incident_part * bounces.incident + bounces.normal_part * bounces.facing_normal
    is_true = (dot(bounces.incident, segments.normal[:, segments.parent]) < 0) == (
        segments.medium[segments.parent] != LIQUID
    )
    assert (turned - segments.direction)[:, later][:, is_true[later]].abs().max() < 3e-3

    is_wet, absorption = segments.medium == LIQUID, 0.02 * torch.tensor([[6], [2], [1]])
    weight = (-absorption * segments.medium_length * is_wet).exp()
    for rows in segments.depths[1:]:
        weight[:, rows] *= weight[:, segments.parent[rows]] * bounces.share[rows]
    seen = (
        weight
        * sky_lookup(sky, context.sky.sharp, segments.direction)
        * ~hits
        * (1 + is_wet * (1.333**2 - 1))
    )
    colors = torch.zeros(1024, 3).index_add(0, segments.ray, seen.T)
    assert (colors - segments.colors).abs().mean() < 1e-3  # a few rays graze the surface


def test_a_gradient_changes_no_picture_and_repeats(tmp_path):
    def once():
        image = picture(fill := BLOB.clone().requires_grad_(), scene_with(BESIDE))
        return image, torch.autograd.grad(by_color(image), fill)[0]

    (image, gradient), plain = once(), picture(BLOB, scene_with(BESIDE))
    assert torch.equal(image.color, plain.color)
    assert torch.equal(gradient, once()[1])
    for name in ("a.png", "a.exr"):
        image.save(tmp_path / name)
    assert vf.image_metrics(image, tmp_path / "a.exr").flip < 1e-3
    vf.write_video([image, replace(image, exposure=1)], tmp_path / "a.mp4")


def test_a_picture_with_no_liquid_has_a_gradient_of_zero():
    fill = torch.zeros(8, 8, 8, requires_grad=True)
    image = picture(fill, scene_with())
    (by_color(image) + by_mask(image)).backward()
    assert not fill.grad.any()


@pytest.mark.parametrize(
    ("keys", "given", "words"),
    [
        ({}, {"material__scattering": torch.ones(3)}, "no gradient for 'material.scattering'"),
        ({}, {"material__ior": torch.tensor(0.5)}, "parameters: material.ior"),
        ({}, {"environment__sky": torch.ones(3, 8, 16)}, r"\(H, W, 3\)"),
        ({}, {"environment__sky": -torch.ones(4, 8, 3)}, "clamp"),
        ({"camera.orbit": 10}, {"camera__position": ABOVE}, "moving camera"),
        (
            {"material.preset": "milk"},
            {"material__absorption": torch.ones(3, requires_grad=True)},
            "scatters",
        ),
    ],
)
def test_a_parameter_with_no_gradient_is_refused(keys, given, words):
    with pytest.raises(vf.InputError, match=words):
        picture(BLOB, scene_with(**keys), **given)


def test_what_a_gradient_leaves_out_gets_a_notice(caplog):
    fill = BLOB.clone().requires_grad_()
    picture(fill, scene_with())
    assert "gradients" not in caplog.text
    assert picture(fill, scene_with(**{"camera.aperture": 0.01})).color.requires_grad
    assert "leave out depth of field" in caplog.text

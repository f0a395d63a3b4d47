"""Plates, holdouts and the layers of an EXR frame."""

import numpy as np
import OpenEXR
import PIL.Image
import pytest
import torch

import volfluid as vf
from tests.shapes import SMALL, ball, block
from volfluid.core.runtime import Cost, Vectors, kernel, schedule
from volfluid.formats.images import write_exr
from volfluid.formats.writers.vtk import write_points
from volfluid.renderers.cameras.view import View
from volfluid.renderers.plates.projection import Plate, plate_at

SIZE = 64, 48
CAMERA = {"position": [0, 0.5, 1.2], "look_at": [0, 0.2, 0]}
LOOK = {"camera": CAMERA, "environment.floor.height": 0}


def channels(path):
    with OpenEXR.File(str(path), separate_channels=True) as file:
        return {name: channel.pixels.copy() for name, channel in file.channels().items()}


def layer(planes, name, parts="RGB"):
    return np.stack([planes[f"{name}.{part}".lstrip(".")] for part in parts], 2)


def linear(pixels):
    """IEC 61966-2-1."""
    srgb = np.asarray(pixels) / 255
    return np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)


@pytest.fixture
def plate(tmp_path):
    coarse = np.random.default_rng(0).integers(20, 256, (3, 4, 3), np.uint8)
    PIL.Image.fromarray(coarse).resize(SIZE).save(tmp_path / "plate.png")
    return tmp_path / "plate.png"


def drop(keys, velocity=(0, 0, 0)):
    points = ball(6, 0.025) + np.array([0, 0.25, 0])
    particles = vf.Particles(points, np.tile(np.float32(velocity), (len(points), 1)), spacing=0.025)
    return vf.Frame(particles, vf.load_scene(None, LOOK | keys))


@pytest.mark.parametrize("method", ["raymarch", "screen", "pathtrace"])
def test_the_layers_over_the_plate_give_the_picture(command, plate, tmp_path, method):
    keys = "whitewater.enabled=true", "whitewater.amount=30", "camera.shutter=0.5"
    keys += "render.exposure=-1", "render.samples=4", f"render.background={plate.name}"
    words = "render", "dam_break", "--set", "fluid.spacing=0.07", "--frames", "22:23", "-o", "run"
    words += "--methods", method, "--size", "64x48", *(w for key in keys for w in ("--set", key))
    assert command(*words, "--format", "exr")[0] == command(*words)[0] == 0
    planes = channels(tmp_path / f"run/frames/{method}/frame_0022.exr")
    composite = linear(PIL.Image.open(plate)) * layer(planes, "shadow")
    for name in ("foreground", "whitewater"):
        assert planes[f"{name}.A"].max() > 0.3
        composite = layer(planes, name) + (1 - layer(planes, name, "A")) * composite
    assert composite == pytest.approx(layer(planes, ""), abs=1e-5)  # float32's rounding
    shown = linear(PIL.Image.open(tmp_path / f"run/frames/{method}/frame_0022.png"))
    assert composite.clip(0, 1) == pytest.approx(shown, abs=0.005)  # half a step of 8 bits at white
    loaded = vf.Image.load(tmp_path / f"run/frames/{method}/frame_0022.exr")
    assert linear(loaded.srgb()) == pytest.approx(shown, abs=0.01)


@pytest.mark.parametrize("floor", [{"height": 0}, "none"])
@pytest.mark.parametrize("method", ["raymarch", "mesh-trace", "screen", "pathtrace"])
def test_a_liquid_that_bends_nothing_leaves_the_plate_as_it_is(plate, method, floor):
    keys = {"material": {"ior": 1.0, "absorption": [0, 0, 0]}, "environment.floor": floor}
    keys |= {"render": {"background": plate, "exposure": 1.0, "samples": 32}}
    image = vf.render(drop(keys), method, size=SIZE)
    errors = np.abs(image.srgb() - np.array(PIL.Image.open(plate), float))
    # Photons make up for the shadow only to some percent, and `pathtrace` has its noise.
    assert max(errors.mean(), errors[image.mask == 1].mean()) < 3


@kernel
def _look_up(plate: Plate, points: Vectors, out: Vectors) -> None:
    """Write the plate's radiance at each point, times its share."""
    schedule(Cost.TINY)
    for i in range(points.shape[0]):
        radiance, within = plate_at(plate, points[i], -1)
        out[i] = radiance * within


@pytest.mark.kernels
def test_beyond_its_edges_a_plate_is_mirrored_and_fades():
    texels, view = torch.rand(4, 6, 3), View((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, -1), 1.0, 6, 4)
    y, x = torch.meshgrid(torch.arange(-12, 16) + 0.5, torch.arange(-18, 24) + 0.5, indexing="ij")
    points = torch.stack([x - 3, 2 - y, -torch.ones_like(x)], 2).view(-1, 3)
    points = torch.cat([points, -points])
    _look_up(Plate(texels.view(-1), view, (1, 1, 1)), points, out := torch.empty_like(points))
    ahead, behind = out.view(2, 28, 42, 3)
    beyond = torch.maximum((x / 6 - 0.5).abs(), (y / 4 - 0.5).abs()).sub(0.5).clamp(0, 1)[..., None]
    mirrored = torch.from_numpy(np.pad(texels, [(12, 12), (18, 18), (0, 0)], "symmetric"))
    assert ahead == pytest.approx(mirrored * (1 - beyond**2 * (3 - 2 * beyond)), abs=1e-5)
    assert not behind.any()


def test_a_ball_turns_the_plate_around_and_focuses_the_sun_on_it(tmp_path):
    halves = np.zeros((48, 64, 3), np.uint8)
    halves[:, :32, 0] = halves[:, 32:, 2] = 200
    PIL.Image.fromarray(halves).save(tmp_path / "plate.png")
    keys = {"material.preset": "clear", "render.background": tmp_path / "plate.png"}
    keys |= {"environment": {"sky": [0.2] * 3, "sun.direction": [0, 1, 0]}}
    frame = drop(keys | {"camera.position": [0, 0.7, 1.2], "solid": None})
    image = vf.render(frame, size=SIZE, layers=True)
    left, right = image.color[21, 29], image.color[21, 35]
    assert left[2] > 5 * left[0]
    assert right[0] > 5 * right[2]
    assert (image.srgb()[:4] == halves[:4]).all()
    shadow = image.layers["shadow"]
    assert shadow.min() < 0.4 < 3 < shadow.max()
    # With no plate the floor has the same light, but for what its other colour sends back.
    frame = drop(keys | {"camera.position": [0, 0.7, 1.2], "render.background": "transparent"})
    other = vf.render(frame, size=SIZE, layers=True)
    assert (other.layers["shadow"] - shadow).abs().mean() < 0.01
    assert torch.equal(other.layers["foreground"][..., 3], other.alpha)


@pytest.mark.parametrize("method", ["raymarch", "screen", "pathtrace"])
def test_a_holdout_hides_the_liquid(plate, method):
    wall = {"box": {"min": [-1, 0, 0.3], "max": [0, 1, 0.31]}, "material": "holdout"}
    keys = {"solid": [wall], "render.samples": 4}
    cut = vf.render(drop(keys | {"render.background": "transparent"}), method, size=SIZE)
    assert (cut.alpha[:40, :30].max(), cut.color[:40, :30].max(), cut.alpha[21, 35]) == (0, 0, 1)
    over = vf.render(drop(keys | {"render.background": plate}), method, size=SIZE)
    assert (over.srgb()[:40, :30] == np.array(PIL.Image.open(plate))[:40, :30]).all()


@pytest.mark.kernels
def test_depth_motion_and_ids_are_those_of_the_geometry(tmp_path):
    """A point at the depth z that moves by d across the view moves by f d / z pixels."""
    camera = {"position": [0, 0.25, 2], "look_at": [0, 0.25, 0], "fov": 30}
    rising = [{"time": time, "translation": [0, 0.6 * time, 0]} for time in (-1, 1)]
    box = {"box": {"min": [0.3, 0.1, -0.1], "max": [0.6, 0.4, 0]}, "keyframes": rising}
    unseen = {"sphere": {"center": [-0.4, 0.2, 0]}, "visible": False}
    frame = drop({"camera": camera, "solid": [unseen, box]}, velocity=(1.5, 0, 0))
    vf.render(frame, size=SIZE, layers=True).save(tmp_path / "layers.exr")
    vf.render(frame, size=SIZE).save(tmp_path / "plain.exr")
    planes, plain = channels(tmp_path / "layers.exr"), channels(tmp_path / "plain.exr")
    assert all(np.array_equal(planes[name], plane) for name, plane in plain.items())
    focal = 24 / np.tan(np.radians(15))

    def at(x, y, *names):
        return [float(planes[name][y, x]) for name in names]

    names = "IndexOB.X", "depth.Z", "forward.u", "forward.v", "backward.v", "Vector.Y", "Vector.W"
    up = focal * 0.02 / 2
    assert at(52, 24, *names) == pytest.approx([11, 2, 0, up, -up, -up, -up], abs=1e-3)
    assert at(3, 44, *names[:4]) == pytest.approx([1, 0.25 * focal / 20.5, 0, 0], abs=1e-3)
    assert at(3, 3, *names[:2]) == [0, 1e10]
    # The ball's radius is 0.15 to within half a spacing.
    assert at(32, 24, *names[:4]) == pytest.approx([2, 1.85, focal * 0.05 / 1.85, 0], abs=0.02)


def reds(folder, numbers):
    for index, number in enumerate(numbers):
        PIL.Image.new("RGB", (32, 18), (10 * index, 0, 0)).save(folder / f"plate_{number}.png")


@pytest.mark.parametrize(
    ("frames", "plates", "shown"),
    [
        (None, range(1, 8), [0, 1, 2]),
        (None, range(1001, 1004), [0, 1, 2]),
        ((8, 9, 10), range(7, 12), [1, 2, 3]),
        ((0, 100, 200), range(1, 4), [0, 1, 2]),
    ],
)
def test_plates_go_by_their_numbers_or_in_turn(command, tmp_path, frames, plates, shown):
    reds(tmp_path, plates)
    for number in frames or ():
        write_points(tmp_path / f"files/p_{number}.vtk", block(4, 4, 4, spacing=0.1), {}, np.nan)
    source = ["files"] if frames else ["dam_break", *SMALL]
    words = "--methods", "raymarch", "--size", "32x18", "--frames", 3, "-o", "run"
    assert command("render", *source, *words, "--set", "render.background=plate_*.png")[0] == 0
    for file in tmp_path.glob("plate_*"):  # the run has its own copies
        file.unlink()
    files = sorted(tmp_path.glob("run/frames/raymarch/*.png"))
    assert [PIL.Image.open(file).getpixel((0, 0))[0] // 10 for file in files] == shown
    assert vf.render(vf.Sequence("run")[2], size=(32, 18)).srgb()[0, 0, 0] == 10 * shown[2]


def test_plates_as_people_bring_them(command, tmp_path, plate, caplog):
    reds(tmp_path, (1, 2))
    status, _, said = command("render", "dam_break", "--set", "render.background=plate_*.png")
    assert (status, "no file for frame 0" in said, (tmp_path / "outputs").exists()) == (
        2,
        True,
        False,
    )
    assert ".exr" in command("render", "dam_break", "--set", "render.background=clip.mov")[2]

    pixels, exif = PIL.Image.open(plate), PIL.Image.Exif()
    exif[0x0112] = 6  # as from a phone that was held on its side
    pixels.transpose(PIL.Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    write_exr(
        tmp_path / "a.exr", dict(zip("RGB", linear(pixels).transpose(2, 0, 1), strict=True)), {}
    )
    PIL.Image.fromarray(np.pad(pixels, [(0, 0), (9, 9), (0, 0)])).save(tmp_path / "wide.png")
    clean = vf.render(drop({"render.background": plate}), size=SIZE).srgb()
    for name in ("turned.png", "a.exr", "wide.png"):
        image = vf.render(drop({"render.background": tmp_path / name}), size=SIZE)
        assert np.abs(image.srgb() - clean.astype(int)).mean() < 0.2
    assert "size=(82, 48)" in caplog.text

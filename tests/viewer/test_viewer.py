import contextlib
import io
import shlex
import signal
import tomllib
from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image
import psutil
import pytest

import volfluid as vf
from tests.shapes import SMALL, block, hoard, start, times
from volfluid.formats.writers.vtk import write_points
from volfluid.pipeline.request import Request
from volfluid.pipeline.runs.opening import open_job
from volfluid.viewer.controls import Controls
from volfluid.viewer.loader import FrameLoader
from volfluid.viewer.saving import Shot, save_look
from volfluid.viewer.server import Viewer


@contextlib.contextmanager
def viewer(folder, *arguments):
    """It is ended as a closed terminal would, and must leave no temporary folder."""
    (scratch := folder / "scratch").mkdir()
    with start("view", *arguments, "--port", 18080, folder=folder, TMPDIR=str(scratch)) as process:
        try:
            yield process, process.stdout.readline().strip()
            assert list(scratch.glob("volfluid-view-*"))
        finally:
            process.send_signal(signal.SIGHUP)
            said = process.communicate()[1]
    assert (process.returncode, "Traceback" in said) == (0, False)
    assert not list(scratch.glob("volfluid-view-*"))


def status(page, pattern):
    page.wait_for_function(
        "p => RegExp(p).test(document.querySelector('textarea')?.value)", arg=pattern
    )


def choose(page, shown, option):
    page.locator(f"input[value={shown}]:visible").click()
    page.get_by_role("option", name=option, exact=True).click()


def enter(page, shown, value):
    page.locator(f"input[value='{shown}']:visible").fill(value)
    page.keyboard.press("Enter")


def drag(page):
    page.mouse.move(200, 400)
    page.mouse.down()
    page.mouse.move(260, 410, steps=2)
    page.mouse.up()


def frame_on_screen(page, size):
    """Return what the page shows within the dark ground around the output's frame."""
    box = max(
        (one.bounding_box() for one in page.locator("canvas").all()), key=lambda b: b["width"]
    )
    height = box["width"] * size[1] / size[0]
    clip = box | {"y": box["y"] + (box["height"] - height) / 2, "height": height}
    shot = PIL.Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB")
    return np.array(shot.resize(size, PIL.Image.Resampling.BOX))


def settled(page):
    """Wait until the camera has come to rest, and its picture is refined."""
    page.wait_for_function(
        """() => { const now = document.querySelector('textarea').value, rests = now == window.last;
        window.last = now; return rests && now.includes('288x162') }""",
        polling=1200,
    )


@pytest.mark.slow
def test_the_saved_look_renders_the_picture_on_screen(page, tmp_path, command):
    own = "--set", "solid[0].color=[0.1, 0.6, 0.1]", "--size", "288x162"
    with viewer(tmp_path, "dam_break", *SMALL, *own) as (process, address):
        sockets = psutil.Process(process.pid).net_connections()
        assert [c.laddr.ip for c in sockets if c.status == "LISTEN"] == ["127.0.0.1"]
        page.goto(address)
        status(page, "frame 0, raymarch, 288x162")
        assert page.title() == "dam_break - volfluid"
        assert page.locator("html").get_attribute("data-mantine-color-scheme") == "dark"
        assert page.locator(".tabler-icon-share").count() == 0

        page.get_by_role("slider").first.press("End")
        status(page, "frame 6, raymarch, 288x162")
        usual = frame_on_screen(page, (288, 162))
        page.get_by_text("Look", exact=True).click()
        choose(page, "water", "oil")
        enter(page, "1.47", "1.2")
        page.get_by_text("Look", exact=True).click()
        page.get_by_text("Surroundings").click()
        choose(page, "outdoor", "lab")
        page.get_by_text("Surroundings").click()
        page.get_by_text("Camera", exact=True).click()
        enter(page, "32", "38")
        drag(page)
        settled(page)
        seen = frame_on_screen(page, (288, 162))
        (tmp_path / "look.toml").write_text("mine")
        page.get_by_role("button", name="Save camera and look").click()
        page.get_by_text("--scene look-2.toml", exact=False).first.wait_for()
        printed = shlex.split(process.stdout.readline())

        page.get_by_role("button", name="Reset camera").click()
        settled(page)
        page.get_by_role("button", name="Save camera and look").click()
        process.stdout.readline()
        page.goto("about:blank")
    assert (printed[0], command(*printed[1:])[0]) == ("volfluid", 0)
    (picture,) = tmp_path.glob("outputs/dam_break/frames/raymarch/*.png")
    # The page has it as a JPEG, scaled up and down again. That alone gives about 0.06.
    assert (
        vf.image_metrics(seen, picture).flip < 0.08 < 0.25 < vf.image_metrics(usual, picture).flip
    )
    saved, reset = (vf.Sequence("dam_break", f"look-{n}.toml").scene for n in (2, 3))
    home = vf.load_scene("dam_break").camera
    assert (saved.material.ior, saved.camera.fov, saved.environment.sky) == (1.2, 38, "gradient")
    assert saved.camera.position != pytest.approx(home.position, abs=0.1)
    assert (reset.camera.position, reset.camera.fov) == (home.position, home.fov)
    assert (tmp_path / "look.toml").read_text() == "mine"


class Panel(mock.Mock):
    """Stands in for viser's, and keeps the widgets by their labels."""

    def __init__(self, **keys):
        super().__init__(**keys)
        self.widgets, self.add_folder = {}, mock.MagicMock()
        self.add_slider = lambda label, *span: self.add(label, span[3])
        self.add_dropdown = lambda label, options, initial_value=None: self.add(
            label, initial_value or options[0]
        )
        self.add_rgb = self.add_checkbox = self.add

    def _get_child_mock(self, **keys):
        return mock.Mock()

    def add(self, label, value):
        self.widgets[label] = mock.Mock(value=value)
        return self.widgets[label]


def test_every_control_is_saved_in_the_files_own_axes(tmp_path, command):
    for number in (1001, 1002):
        write_points(tmp_path / f"run/p_{number}.vtk", block(8, 5, 4, spacing=20.0), {}, number)
    (tmp_path / "walls.toml").write_text(
        "[tank]\nmax = [160, 100, 200]\n[[solid]]\nsphere = { radius = 30 }\n"
    )
    keys = {"input.up": "z", "input.unit": "mm", "surface.smoothing": 1.0, "metrics.scale": None}
    request = Request("run", scene="walls.toml", overrides=keys)
    source = open_job(request)
    controls = Controls(panel := Panel(), source, (64, 36))
    assert controls.scene() is source.scene
    panel.widgets["Liquid"].value, panel.widgets["Setting"].value = "milk", "studio"
    controls.scene()
    assert (panel.widgets["Refraction"].value, panel.widgets["Sun"].value) == (1.35, 0)
    moves = {"Sun": 2.0, "Sun elevation": 90.0, "Floor": (255, 0, 0), "Tank": "glass"}
    moves |= {"solid[0]": "metal", "Aperture": 3.0, "Scattering ×": 0.5, "Slice axis": "y"}
    for label, value in moves.items():
        panel.widgets[label].value = value
    scene = controls.scene()
    assert (scene.environment.sun.direction, scene.render.slice_axis) == ((0, 0, 1), "y")
    assert (scene.environment.floor.colors, scene.material.scattering[0]) == (((1, 0, 0),), 2550)

    shot = Shot(scene, controls.changes, "screen", (32, 18), 1)
    _, line = save_look(Path("look.toml"), source, request, shot)
    assert command(*shlex.split(line)[1:])[0] == 0
    assert vf.load_scene("outputs/run/scene.toml").model_dump() == scene.model_dump()
    assert [one.name for one in tmp_path.glob("outputs/run/frames/*/*")] == ["frame_1002.png"]


def saved(request, size=(32, 18), **moves):
    """Move some widgets, and save. Return the shown scene, the look and the command."""
    source = open_job(request)
    controls = Controls(panel := Panel(), source, size)
    for label, value in moves.items():
        panel.widgets[label].value = value
    shot = Shot(controls.scene(), controls.changes, "particles", size, 1)
    look, line = save_look(Path("look.toml"), source, request, shot)
    return shot.scene, tomllib.loads(look.read_text()), shlex.split(line)[1:]


@pytest.mark.parametrize("source", ["outputs/dam_break", "dam_break"])
def test_the_printed_command_leaves_a_finished_run_as_it_is(command, tmp_path, source):
    words = "render", "dam_break", *SMALL, "--methods", "particles", "--size", "48x27"
    assert command(*words)[0] == 0
    run = tmp_path / "outputs/dam_break"
    before = times(run), hoard(run)
    keys = {"fluid.spacing": 0.07, "time.duration": 0.2} if source == "dam_break" else {}
    _, look, words = saved(Request(source, overrides=keys))
    assert set(look) == {key.split(".")[0] for key in keys}
    assert command(*words)[0] == 0
    assert (times(run), hoard(run)) == before
    assert not (run / "previous").exists()
    assert (tmp_path / "outputs/dam_break-look/frames/particles/frame_0001.png").is_file()


SPLASH = """
fluid.spacing = 0.1
tank.max = [1, 1, 1]
liquid = [{ box.max = [0.4, 0.4, 0.4] }]
solid = [{ sphere = { center = [0.7, 0.1, 0.2], radius = 0.1 } }]
environment.preset = "studio"
"""


def test_a_look_holds_only_what_was_changed(command, tmp_path):
    (tmp_path / "splash.toml").write_text(SPLASH)
    moves = {"Liquid": "wine", "Tank": "glass", "solid[0]": "metal"}
    _, look, _ = saved(Request("splash.toml"), **moves)
    assert look == {
        "material": {"preset": "wine"},
        "tank": {"material": "glass"},
        "solid": {"0": {"material": "metal"}},
    }
    edited = SPLASH.replace("0.1\n", "0.08\n").replace("[1, 1, 1]", "[2, 1, 1]")
    (tmp_path / "splash.toml").write_text(edited.replace("radius = 0.1", "radius = 0.2"))
    scene = vf.Sequence("splash.toml", "look.toml", overrides={"material.preset": "juice"}).scene
    assert (scene.fluid.spacing, scene.tank.max[0], scene.solid[0].sphere.radius) == (0.08, 2, 0.2)
    assert (scene.material.ior, scene.tank.material, scene.solid[0].material) == (
        1.35,
        "glass",
        "metal",
    )


@pytest.mark.parametrize(
    ("keys", "size", "moves"),
    [
        ({}, (18, 32), {}),
        ({}, (32, 18), {"Field of view": 50.0, "Sun azimuth": 20.0}),
        ({"solid[0]": None, "camera.focus": 2.0}, (32, 18), {"Focus": 0.0, "Setting": "lab"}),
        ({"material.ior": 1.7, "material.preset": "oil"}, (32, 18), {"Liquid": "water"}),
    ],
)
def test_the_command_draws_the_scene_that_is_shown(command, tmp_path, keys, size, moves):
    (tmp_path / "splash.toml").write_text(SPLASH)
    shown, _, words = saved(Request("splash.toml", overrides=keys), size, **moves)
    assert command(*words)[0] == 0
    assert vf.load_scene("outputs/splash/scene.toml").model_dump() == shown.model_dump()


def test_an_incomplete_run_is_shown_as_far_as_it_goes(command):
    assert command("simulate", "dam_break", *SMALL, "--frames", 2, "-o", "run")[0] == 0
    with contextlib.closing(FrameLoader(Request("run"))) as loader:
        assert [loader.is_ready(position) for position in (1, 2)] == [True, False]
        assert "incomplete" in loader.why_not_ready(2)
        assert command(*shlex.split(loader.why_not_ready(2).split("; ")[1])[1:-2])[0] == 0
        assert loader.is_ready(6)
        assert loader.frame(6).time == pytest.approx(0.2)


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_tab_that_closes_during_a_picture_is_not_sent_it(tmp_path, is_closed):
    write_points(tmp_path / "run/p_0.vtk", block(8, 5, 4), {}, 0)
    request = Request(str(tmp_path / "run"), size=(32, 18))
    server = mock.Mock(gui=Panel(), get_host=lambda: "127.0.0.1")
    with contextlib.closing(FrameLoader(request)) as loader:
        shown = Viewer(server, loader, request, tmp_path / "look.toml")
        server.initial_camera.aspect = 1.5
        tab = mock.Mock(client_id=0, camera=server.initial_camera)
        server.get_clients.side_effect = [{0: tab}, {} if is_closed else {0: tab}]
        assert shown.tick(print) is not is_closed
    assert tab.scene.set_background_image.called is not is_closed

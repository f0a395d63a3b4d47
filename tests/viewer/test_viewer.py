import contextlib
import signal

import psutil
import pytest

import volfluid as vf
from tests.shapes import SMALL, start


@contextlib.contextmanager
def viewer(folder, *arguments):
    with start("view", *arguments, "--port", 18080, folder=folder) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            said = process.communicate()[1]
    assert (process.returncode, "Traceback" in said) == (0, False)


def status(page, pattern):
    page.wait_for_function(
        "p => RegExp(p).test(document.querySelector('textarea')?.value)", arg=pattern
    )


def test_the_viewer_in_a_browser(page, tmp_path):
    with viewer(tmp_path, "dam_break", *SMALL) as (process, address):
        listening = [
            c.laddr.ip
            for c in psutil.Process(process.pid).net_connections()
            if c.status == "LISTEN"
        ]
        assert listening == ["127.0.0.1"]
        page.goto(address)
        status(page, "frame 0, raymarch, .*1280")
        assert page.locator(".tabler-icon-share").count() == 0

        page.get_by_role("slider").first.press("End")
        status(page, "frame 6, raymarch")
        page.locator("input[value=raymarch]:visible").click()
        page.get_by_role("option", name="screen").click()
        status(page, "frame 6, screen, .*1280")

        page.get_by_text("Look", exact=True).click()
        page.locator("input[value='1.333']:visible").fill("1.5")
        page.keyboard.press("Enter")
        page.mouse.move(200, 400)
        page.mouse.down()
        page.mouse.move(330, 400, steps=4)
        page.mouse.up()
        page.wait_for_timeout(1000)
        (tmp_path / "look.toml").write_text("mine")
        page.get_by_role("button", name="Save camera and look").click()
        page.get_by_text("--scene look-2.toml").wait_for()
        page.goto("about:blank")
    saved, usual = vf.load_scene(tmp_path / "look-2.toml"), next(vf.simulate("dam_break")).scene
    assert saved.camera.look_at == pytest.approx(usual.camera.look_at, abs=1e-3)
    assert saved.camera.position != pytest.approx(usual.camera.position, abs=0.1)
    assert (saved.material.ior, (tmp_path / "look.toml").read_text()) == (1.5, "mine")

"""The viewer's frame rate, with Chromium dragging the camera around the demo's splash."""

import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import Row
from volfluid.pipeline import commands
from volfluid.pipeline.request import Request

_SECONDS = 6.0


def _orbit(page: Any, address: str) -> tuple[float, str]:
    arrivals: list[float] = []

    def received(message: bytes) -> None:
        if len(message) > 1500:  # only pictures are this large
            arrivals.append(time.monotonic())

    page.on("websocket", lambda socket: socket.on("framereceived", received))
    page.goto(address)
    page.get_by_role("slider").first.press("End")
    page.wait_for_function(
        "/frame 24.*1280/.test(document.querySelector('textarea').value)", timeout=300_000
    )
    page.mouse.move(20, 300)
    page.mouse.down()
    began = time.monotonic()
    while (spent := time.monotonic() - began) < _SECONDS + 1:
        page.mouse.move(20 + 50 * spent, 300)
    rate = sum(1 < arrival - began < _SECONDS + 1 for arrival in arrivals) / _SECONDS
    return rate, page.locator("textarea").first.input_value().split(", ")[2]


def viewer() -> Iterator[Row]:
    if (chromium := shutil.which("chromium")) is None:
        print("the viewer is left out, since Chromium is not installed", file=sys.stderr)
        return
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        commands.simulate(Request("dam_break", Path(folder), overrides={"time.duration": 0.8}))
        command = [sys.executable, "-m", "volfluid", "view", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            browser = playwright.chromium.launch(
                executable_path=chromium, args=["--enable-unsafe-swiftshader"]
            )
            try:
                rate, size = _orbit(
                    browser.new_page(viewport={"width": 800, "height": 360}),
                    process.stdout.readline(),
                )
            finally:
                process.send_signal(signal.SIGTERM)
    yield Row(
        f"the viewer while the camera moves, at {size}",
        "budget",
        f"{rate:.3g} frames/s",
        "10 frames/s",
        rate / 10,
        1.0,
    )

"""The viewer's frame rate, with Chromium dragging the camera around the demo's splash."""

import io
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import PIL.Image
import zstandard

from benchmarks.release import RELEASE, command, first_demo, sides
from benchmarks.timing import ROOT, Row

_SECONDS, _ROUNDS = 6.0, 3


def _size(message: bytes) -> tuple[int, int]:
    """Return the size of the JPEG in a message of Viser's."""
    packed = message[message.index(zstandard.FRAME_HEADER) :]
    plain = zstandard.ZstdDecompressor().decompressobj().decompress(packed)
    return PIL.Image.open(io.BytesIO(plain[plain.index(b"\xff\xd8\xff") :])).size


class _Pace(NamedTuple):
    """Pixels and pictures that arrive in a second, and the size of the last."""

    pixels: float
    rate: float
    size: str


def _orbit(page: Any, address: str, *, is_boxed: bool) -> _Pace:
    arrivals: list[tuple[float, bytes]] = []

    def received(message: bytes) -> None:
        if len(message) > 1500:  # only pictures are this large
            arrivals.append((time.monotonic(), message))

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
    sizes = [_size(message) for at, message in arrivals if 1 < at - began < _SECONDS + 1]
    # The ground around the output's frame is not rendered, and does not count.
    sizes = [
        (min(w, round(h * 16 / 9)), min(h, round(w * 9 / 16))) if is_boxed else (w, h)
        for w, h in sizes
    ]
    pixels = sum(width * height for width, height in sizes)
    return _Pace(pixels / _SECONDS, len(sizes) / _SECONDS, "{}x{}".format(*sizes[-1]))


def viewer() -> Iterator[Row]:
    if (chromium := shutil.which("chromium")) is None:
        print("the viewer is left out, since Chromium is not installed", file=sys.stderr)
        return
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        both, seen = sides(), []
        for index, side in enumerate(both):
            command(
                side,
                "simulate",
                first_demo(),
                "--set",
                "time.duration=0.8",
                "-o",
                f"{folder}/{index}",
            )
        for index, (place, environment) in [*enumerate(both)] * _ROUNDS:
            pipe = subprocess.PIPE
            line = [sys.executable, "-m", "volfluid", "view", f"{folder}/{index}"]
            with subprocess.Popen(
                line, cwd=place, env=environment, stdout=pipe, text=True
            ) as process:
                assert process.stdout is not None
                browser = playwright.chromium.launch(
                    executable_path=chromium, args=["--enable-unsafe-swiftshader"]
                )
                try:
                    page = browser.new_page(viewport={"width": 800, "height": 360})
                    seen.append(_orbit(page, process.stdout.readline(), is_boxed=place == ROOT))
                finally:
                    browser.close()
                    process.send_signal(signal.SIGTERM)
    ours, theirs = (sorted(seen[side::2])[_ROUNDS // 2] for side in (0, 1))
    shown = (f"{one.rate:.3g} frames/s at {one.size}" for one in (ours, theirs))
    work = "the viewer's pixels per second while the camera moves"
    yield Row(work, RELEASE, next(shown), next(shown), ours.pixels / theirs.pixels, 2, 5)
    yield Row("its frames per second", "budget", f"{ours.rate:.3g}", "10", ours.rate / 10, 1)

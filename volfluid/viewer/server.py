"""Serve the viewer. Everything is drawn here, on one thread, and sent as the page's background."""

import contextlib
import io
import math
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from volfluid.core.errors import InputError, VolfluidError, log
from volfluid.frame import Frame, restyled
from volfluid.pipeline.request import Request
from volfluid.renderers.camera import camera_at
from volfluid.renderers.image import Image
from volfluid.renderers.methods.raymarch import DRAFT
from volfluid.renderers.renderer import draw, prepare, render
from volfluid.renderers.world.prepared import PreparedFrame
from volfluid.scene.axes import world_scene
from volfluid.viewer.controls import Controls
from volfluid.viewer.loader import FrameLoader

_REST = 0.25  # seconds without a change, after which the picture is refined
_QUICK = 0.08  # seconds that a coarse picture may take
_COARSE = 128, 640  # its least and its most width
_REFINED = 640, 1280
_PATH_SAMPLES = 32
_LIGHT_FOR = 320, 180  # the size of picture that a moving camera's lighting is fine enough for
_DRAWN_AS_THEY_ARE = "screen", "particles", "scatter", "texture"  # the others move as `raymarch`


@dataclass
class _Seat:
    """What one browser last asked for, and how far its picture has been refined."""

    asked: Any = None
    changed: float = 0.0
    told: float = 0.0  # when the status was last written
    refined: int = 0
    width: float = 256.0


class Viewer:
    """Answers each browser with a coarse picture at once, and with finer ones while it rests."""

    def __init__(self, server: Any, loader: FrameLoader, look: Path) -> None:
        self._server, self._loader, self._look = server, loader, look
        host = server.get_host()
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{server.get_port()}"
        self._controls = Controls(server.gui, loader.source.scene, len(loader.source.refs))
        self._seats: dict[int, _Seat] = {}
        self._saving: list[Any] = []
        self._held: tuple[int, dict[str, Any], Frame] | None = None
        self._preview: PreparedFrame | None = None
        self._played = 0.0
        server.scene.set_up_direction("+y")
        position, look_at, fov = camera_at(world_scene(loader.source.scene).camera, 0.0)
        camera = server.initial_camera
        camera.position = position
        camera.look_at = look_at
        camera.up = (0, 1, 0)
        camera.fov = math.radians(fov)
        self._controls.save.on_click(lambda event: self._saving.append(event.client))

    def _frame(self, position: int, look: dict[str, Any]) -> Frame:
        if self._held is None or self._held[:2] != (position, look):
            same = self._held is not None and self._held[0] == position
            frame = self._held[2] if self._held and same else self._loader.frame(position)
            self._held = (position, look, restyled(frame, self._controls.scene(look)))
            self._preview = None
            _ = self._held[2].volume  # which the frame under each camera then shares
        return self._held[2]

    def _draw(
        self,
        asked: tuple[int, str, dict[str, Any], dict[str, Any], float],
        width: int,
        coarse: bool,
    ) -> Image:
        position, method, look, camera, aspect = asked
        frame, size = self._frame(position, look), (width, max(round(width / aspect), 1))
        size = size if aspect >= 1 else (max(round(width * aspect), 1), width)
        effort = {"render.antialias": 1} if coarse else {"render.samples": _PATH_SAMPLES}
        seen = restyled(frame, self._controls.scene(look | effort | {"camera": camera}))
        if not coarse or method in _DRAWN_AS_THEY_ARE:
            return render(seen, method, size=size)
        self._preview = self._preview or prepare(frame, _LIGHT_FOR)
        return draw(self._preview, DRAFT, size, seen.scene)

    def _update(self, client: Any, position: int) -> bool:
        """Send `client` a newer or a finer picture, if there is one to make."""
        if client.client_id not in self._seats:  # a narrow window still shows the whole width
            width, height = self._loader.source.size
            widening = max(width / height / client.camera.aspect, 1.0)
            client.camera.fov = 2 * math.atan(math.tan(client.camera.fov / 2) * widening)
        controls, seat = self._controls, self._seats.setdefault(client.client_id, _Seat())
        asked = (
            position,
            controls.method.value,
            controls.look(),
            _camera(client),
            float(client.camera.aspect),
        )
        began, coarse = time.monotonic(), asked != seat.asked
        steps = _REFINED[: 1 if asked[1] == "pathtrace" else None]
        if coarse:
            seat.asked, seat.refined = asked, 0
        elif began < seat.changed + _REST or seat.refined >= len(steps):
            return False
        width, seat.refined = (
            (round(seat.width), 0) if coarse else (steps[seat.refined], seat.refined + 1)
        )
        is_warm = self._held is not None and self._held[:2] == (position, asked[2])
        image = self._draw(asked, width, coarse)
        client.scene.set_background_image(image.srgb(), format="jpeg", jpeg_quality=90)
        spent = time.monotonic() - began
        if coarse:
            seat.changed = began + spent
            if is_warm:
                seat.width = min(
                    max(seat.width * max(_QUICK / spent, 0.5) ** 0.4, _COARSE[0]), _COARSE[1]
                )
        if coarse and is_warm and began < seat.told + _REST:  # the page is slow to show a text
            return True
        (height, width), seat.told = image.mask.shape, began
        number = self._loader.source.refs[position].number
        controls.status.value = (
            f"frame {number}, {asked[1]}, {width}x{height}, {1000 * spent:.0f} ms"
        )
        return True

    def _position(self) -> int:
        controls, refs = self._controls, self._loader.source.refs
        position = min(int(controls.frame.value), len(refs) - 1)
        later = (position + 1) % len(refs)
        is_due = time.monotonic() > self._played + min(
            abs(refs[later].time - refs[position].time), 0.5
        )
        if controls.play.value and is_due and self._loader.is_ready(later):
            position = controls.frame.value = later
            self._played = time.monotonic()
        return position

    def tick(self) -> bool:
        """Do what is due, and tell whether there was anything."""
        controls, position = self._controls, self._position()
        try:
            while self._saving:
                client = self._saving.pop()
                path = controls.write_look(self._look, _camera(client))
                client.add_notification("Saved", f"Use it with --scene {path}")
                log.warning(f"saved the look as {path}")
            if not self._loader.is_ready(position):
                controls.status.value = self._loader.fault() or f"simulating up to frame {position}"
                return False
            clients = self._server.get_clients()
            self._seats = {key: seat for key, seat in self._seats.items() if key in clients}
            return sum(self._update(client, position) for client in clients.values()) > 0
        except VolfluidError as error:
            controls.status.value = str(error)
            return False

    def serve(self) -> None:
        """Run until Ctrl-C, or until the process is told to end."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with contextlib.suppress(KeyboardInterrupt):
                while True:
                    time.sleep(0.0005 if self.tick() else 0.01)
        finally:
            self._loader.close()
            with contextlib.redirect_stdout(io.StringIO()):
                self._server.stop()


def _camera(client: Any) -> dict[str, Any]:
    camera = client.camera
    position, look_at = (
        [round(float(part), 6) for part in point] for point in (camera.position, camera.look_at)
    )
    return {"position": position, "look_at": look_at, "fov": round(math.degrees(camera.fov), 3)}


def open_viewer(request: Request, host: str, port: int, look: Path) -> Viewer:
    try:
        import viser
    except ImportError:
        raise InputError(
            "the viewer needs viser; install volfluid with the [viewer] extra"
        ) from None

    class Private(viser.ViserServer):
        """A server that cannot be shared."""

        def request_share_url(self, verbose: bool = True) -> None:
            """Open no public tunnel, whoever asks for one."""

    loader = FrameLoader(request)
    with contextlib.redirect_stdout(io.StringIO()):
        server = Private(host, port, label="volfluid", verbose=False)
    server.gui.configure_theme(
        show_share_button=False, show_logo=False, control_layout="collapsible"
    )
    return Viewer(server, loader, look)

"""Serve the viewer. Everything is drawn here, on one thread, and sent as the page's background."""

import contextlib
import io
import math
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from volfluid.core.errors import InputError, VolfluidError, log
from volfluid.core.runtime import select_device
from volfluid.core.runtime.watching import watched_by
from volfluid.pipeline.request import Request
from volfluid.renderers.cameras.placement import camera_at
from volfluid.scene.axes import Axes, world_scene
from volfluid.scene.schema import Scene
from volfluid.viewer.controls import Controls
from volfluid.viewer.loader import FrameLoader
from volfluid.viewer.painter import Painter, letterboxed, rehearse, scaled
from volfluid.viewer.saving import Shot, save_look

_REST = 0.25  # seconds without a change, after which the picture is refined
_QUICK = 0.08  # seconds that a coarse picture may take
_COARSE = 128, 640  # the least and the most pixels along its longer side
_FIRST = 256  # the most for a new frame or look, whose lighting takes time too
_REFINED, _USUAL = 640, 1280  # likewise: of the first refinement, and of the output by default
_GROUND = {True: 26, False: 235}  # around the output's frame, by whether the theme is dark
_UNMOVED = 1e-4  # of the camera's distance, since the browser has its pose as float32


@dataclass
class _Seat:
    """What one browser last asked for, and how far its picture has been refined."""

    asked: Any = None
    changed: float = 0.0
    told: float = 0.0  # when the status was last written
    refined: int = 0
    width: float = _FIRST


class _Outdated(Exception):
    """Something has changed while a picture was being refined."""


class Viewer:
    """Answers each browser with a coarse picture at once, and with finer ones while it rests."""

    def __init__(self, server: Any, loader: FrameLoader, request: Request, look: Path) -> None:
        self._server, self._loader, self._request, self._look = server, loader, request, look
        host, source = server.get_host(), loader.source
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{server.get_port()}"
        size = request.size or scaled(source.size, max(_USUAL, *source.size))
        self._controls, self._painter = Controls(server.gui, source, size), Painter(loader)
        self._seats: dict[int, _Seat] = {}
        self._saving: list[Any] = []
        self._played = 0.0
        server.scene.set_up_direction("+y")
        position, look_at, fov = camera_at(world_scene(source.scene).camera, 0.0)
        self._home, camera = np.array([position, look_at]), server.initial_camera
        camera.position, camera.look_at = self._home
        camera.up, camera.fov = (0, 1, 0), math.radians(fov)
        self._controls.save.on_click(lambda event: self._saving.append(event.client))
        self._controls.reset.on_click(lambda event: self._reset(event.client))

    def _reset(self, client: Any) -> None:
        self._controls.reset_camera()
        with client.atomic():
            client.camera.position, client.camera.look_at = self._home

    def _seen_by(self, client: Any, look: Scene) -> Scene:
        """Return a `look` from the browser's camera. Moving that ends any keyframes."""
        pose = np.array([client.camera.position, client.camera.look_at], float)
        distance = math.dist(*self._home)
        if np.abs(pose - self._home).max() <= _UNMOVED * distance + 1e-6 * np.abs(pose).max():
            return look
        digits, to_own = 5 - math.floor(math.log10(distance)), Axes.of(look.input).inverse
        position, look_at = map(to_own.point, pose.round(digits))
        moved = {"position": position, "look_at": look_at, "keyframes": ()}
        return look.model_copy(update={"camera": look.camera.model_copy(update=moved)})

    def _has_left(self, client: Any) -> bool:
        return client.client_id not in self._server.get_clients()

    def _until_a_change(self, client: Any) -> contextlib.AbstractContextManager[None]:
        def state() -> list[Any]:
            camera = client.camera
            return [*self._controls.state(), *camera.position, *camera.look_at, len(self._saving)]

        def check() -> None:
            if state() != before or self._has_left(client):
                raise _Outdated

        before = state()
        return watched_by(check)

    def _update(self, client: Any, position: int, look: Scene) -> bool:
        """Send `client` a newer or a finer picture, if there is one to make."""
        controls, seat = self._controls, self._seats.setdefault(client.client_id, _Seat())
        seen, method, full = self._seen_by(client, look), controls.method.value, controls.size
        window = float(client.camera.aspect), _GROUND[controls.dark.value]
        asked = position, look, seen.camera, method, full, window
        began, coarse = time.monotonic(), asked != seat.asked
        steps = sorted({min(_REFINED, max(full)), max(full)})[
            : 1 if method == "pathtrace" else None
        ]
        if coarse:
            seat.asked, seat.refined = asked, 0
        elif began < seat.changed + _REST or seat.refined >= len(steps):
            return False
        is_warm = self._painter.holds(position, look)
        quick = min(seat.width, max(full), math.inf if is_warm else _FIRST)
        size = scaled(full, quick if coarse else steps[seat.refined])
        try:
            with contextlib.nullcontext() if coarse else self._until_a_change(client):
                image = self._painter.draw(position, look, seen, method, size, coarse=coarse)
        except _Outdated:
            return True
        if self._has_left(client):
            return False
        seat.refined += not coarse
        client.scene.set_background_image(letterboxed(image, *window), "jpeg", jpeg_quality=90)
        spent = time.monotonic() - began
        if coarse:
            seat.changed = began + spent
            if is_warm:
                seat.width = min(
                    max(seat.width * max(_QUICK / spent, 0.5) ** 0.4, _COARSE[0]), _COARSE[1]
                )
        if coarse and is_warm and began < seat.told + _REST:  # the page is slow to show a text
            return True
        number, seat.told = self._loader.source.refs[position].number, began
        frame = f"frame {position}" + f" (file {number})" * (number != position)
        controls.status.value = f"{frame}, {method}, {size[0]}x{size[1]}, {1000 * spent:.0f} ms"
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

    def _save(self, client: Any, position: int, look: Scene) -> str:
        """Return the command that renders what `client` sees."""
        controls = self._controls
        seen = self._seen_by(client, look)
        shot = Shot(seen, controls.changes, controls.method.value, controls.size, position)
        path, command = save_look(self._look, self._loader.source, self._request, shot)
        controls.command.value = command
        controls.command.visible = True
        client.add_notification("Saved", f"Use it with --scene {path}")
        log.warning(f"saved the look as {path}; this command renders the frame:")
        return command

    def tick(self, tell: Callable[[str], object]) -> bool:
        """Do what is due, and return whether there was anything."""
        controls, position = self._controls, self._position()
        try:
            look = controls.scene()
            while self._saving:
                tell(self._save(self._saving.pop(), position, look))
            if not self._loader.is_ready(position):
                controls.status.value = self._loader.why_not_ready(position)
                self._seats.clear()
                return False
            clients = self._server.get_clients()
            self._seats = {key: seat for key, seat in self._seats.items() if key in clients}
            return sum(self._update(client, position, look) for client in clients.values()) > 0
        except VolfluidError as error:
            controls.status.value = str(error)
            return False


def serve(
    request: Request, host: str, port: int, look: Path, tell: Callable[[str], object]
) -> None:
    """Run until Ctrl-C, or until the process is told to end.

    It will `tell` its address, and then the command for each look that is saved.
    """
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

        def close(self) -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                self.stop()

    for ending in filter(None, [signal.SIGTERM, getattr(signal, "SIGHUP", None)]):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        loader = stack.enter_context(contextlib.closing(FrameLoader(request)))
        log.warning("loading kernels; the first time, compiling them takes up to a minute")
        rehearse(loader.source.scene, select_device(request.device))
        with contextlib.redirect_stdout(io.StringIO()):
            server = Private(host, port, label="volfluid", verbose=False)
        stack.callback(server.close)
        viewer = Viewer(server, loader, request, look)
        tell(viewer.address)
        log.warning("Ctrl-C ends the viewer")
        while True:
            time.sleep(0.0005 if viewer.tick(tell) else 0.01)

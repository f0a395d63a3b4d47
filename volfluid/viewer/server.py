"""Serve the viewer. Everything is drawn here, on one thread, and sent as the page's background."""

import contextlib
import io
import math
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from volfluid.core.errors import InputError, VolfluidError, log
from volfluid.core.options import with_flags
from volfluid.core.runtime import select_device
from volfluid.core.runtime.watching import watched_by
from volfluid.pipeline.request import Request
from volfluid.renderers.cameras.placement import camera_at
from volfluid.renderers.cameras.view import Size
from volfluid.resolving import resolve
from volfluid.scene.axes import Axes
from volfluid.scene.schema import Scene
from volfluid.viewer.controls import Controls
from volfluid.viewer.loader import FrameLoader
from volfluid.viewer.painter import Painter, letterboxed, rehearse, scaled
from volfluid.viewer.refinement import Refinement
from volfluid.viewer.saving import Shot, save_look

_USUAL_SIDE = 1280  # pixels along the longer side of the output, by default
# The greys around the output's frame.
_DARK_GROUND = 26
_LIGHT_GROUND = 235
_LONGEST_FRAME = 0.5  # seconds for which playing shows one frame
_UNMOVED = 1e-4  # of the camera's distance, since the browser has its pose as float32


class _Outdated(Exception):
    """Something has changed while a picture was being refined."""


class Viewer:
    """Answers each browser with a coarse picture at once, and with finer ones while it rests."""

    def __init__(self, server: Any, loader: FrameLoader, request: Request, look: Path) -> None:
        self._server = server
        self._loader = loader
        self._request = request
        self._look_path = look
        host = server.get_host()
        if ":" in host:  # IPv6
            host = f"[{host}]"
        self.address = f"http://{host}:{server.get_port()}"

        job = loader.job
        size = request.size or scaled(job.size, max(_USUAL_SIDE, *job.size))
        self._controls = Controls(server.gui, job, size)
        self._painter = Painter(loader)
        self._refinements: dict[int, Refinement] = {}  # by the client's id
        self._saving: list[Any] = []  # the clients whose click on Save is still to be answered
        self._played_at = 0.0

        position, look_at, fov = camera_at(resolve(job.scene).camera, 0.0)
        self._home = np.array([position, look_at])
        server.scene.set_up_direction("+y")
        camera = server.initial_camera
        camera.position, camera.look_at = self._home
        camera.up = (0, 1, 0)
        camera.fov = math.radians(fov)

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
        digits = 5 - math.floor(math.log10(distance))
        to_files_axes = Axes.of(look.input).inverse
        position, look_at = map(to_files_axes.point, pose.round(digits))
        moved = {"position": position, "look_at": look_at, "keyframes": ()}
        return look.model_copy(update={"camera": look.camera.model_copy(update=moved)})

    def _has_left(self, client: Any) -> bool:
        return client.client_id not in self._server.get_clients()

    def _until_a_change(self, client: Any) -> contextlib.AbstractContextManager[None]:
        """Within the block, raise `_Outdated` before a kernel once the picture is not wanted."""

        def state() -> list[Any]:
            camera = client.camera
            return [*self._controls.state(), *camera.position, *camera.look_at, len(self._saving)]

        def check() -> None:
            if state() != before or self._has_left(client):
                raise _Outdated

        before = state()
        return watched_by(check)

    def _update(self, client: Any, position: int, look: Scene) -> bool:
        """Send `client` a newer or a finer picture. Return whether there was one to make."""
        refinement = self._refinements.setdefault(client.client_id, Refinement())
        seen = self._seen_by(client, look)
        method = self._controls.method.value
        full = self._controls.size
        aspect = float(client.camera.aspect)
        ground = _DARK_GROUND if self._controls.dark.value else _LIGHT_GROUND
        asked = position, look, seen.camera, method, full, aspect, ground

        began = time.monotonic()
        is_coarse = asked != refinement.asked
        is_warm = self._painter.holds(position, look)
        size: Size | None
        if is_coarse:
            refinement.asked = asked
            refinement.steps_done = 0
            size = refinement.coarse_size(full, is_warm=is_warm)
        else:
            size = refinement.finer_size(full, method, began)
        if size is None:
            return False

        try:
            with contextlib.nullcontext() if is_coarse else self._until_a_change(client):
                image = self._painter.draw(position, look, seen, method, size, coarse=is_coarse)
        except _Outdated:
            return True
        if self._has_left(client):
            return False
        picture = letterboxed(image, aspect, ground)
        client.scene.set_background_image(picture, "jpeg", jpeg_quality=90)

        spent = time.monotonic() - began
        is_dragging = is_coarse and is_warm
        if is_coarse:
            refinement.changed_at = began + spent
        else:
            refinement.steps_done += 1
        if is_dragging:
            refinement.adapt(spent)
        if not (is_dragging and refinement.has_just_reported(began)):  # a text is slow to show
            refinement.reported_at = began
            self._report(position, method, size, spent)
        return True

    def _report(self, position: int, method: str, size: Size, seconds: float) -> None:
        frame = f"frame {position}"
        number = self._loader.job.refs[position].number
        if number != position:
            frame += f" (file {number})"
        width, height = size
        self._controls.status.value = (
            f"{frame}, {method}, {width}x{height}, {1000 * seconds:.0f} ms"
        )

    def _position(self) -> int:
        """Return the frame to show. While playing, go on to the next once that is due and ready."""
        refs = self._loader.job.refs
        position = min(int(self._controls.frame.value), len(refs) - 1)
        following = (position + 1) % len(refs)
        duration = min(abs(refs[following].time - refs[position].time), _LONGEST_FRAME)
        is_due = time.monotonic() > self._played_at + duration
        if not (self._controls.play.value and is_due and self._loader.is_ready(following)):
            return position
        self._controls.frame.value = following
        self._played_at = time.monotonic()
        return following

    def _save(self, client: Any, position: int, look: Scene) -> str:
        """Return the command that renders what `client` sees."""
        controls = self._controls
        seen = self._seen_by(client, look)
        shot = Shot(seen, controls.changes, controls.method.value, controls.size, position)
        path, command = save_look(self._look_path, self._loader.job, self._request, shot)
        controls.command.value = command
        controls.command.visible = True
        client.add_notification("Saved", f"Use it with --scene {path}")
        log.warning(f"saved the look as {path}; this command renders the frame:")
        return command

    def tick(self, tell: Callable[[str], object]) -> bool:
        """Do what is due, and return whether there was anything."""
        position = self._position()
        try:
            look = self._controls.scene()
            while self._saving:
                tell(self._save(self._saving.pop(), position, look))
            if not self._loader.is_ready(position):
                self._controls.status.value = with_flags(self._loader.why_not_ready(position))
                self._refinements.clear()
                return False

            clients = self._server.get_clients()
            for gone in self._refinements.keys() - clients.keys():
                del self._refinements[gone]
            updated = [self._update(client, position, look) for client in clients.values()]
            return any(updated)
        except VolfluidError as error:
            self._controls.status.value = with_flags(error.message)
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
        rehearse(loader.job.scene, select_device(request.device))
        with contextlib.redirect_stdout(io.StringIO()):
            server = Private(host, port, label="volfluid", verbose=False)
        stack.callback(server.close)
        viewer = Viewer(server, loader, request, look)
        tell(viewer.address)
        log.warning("Ctrl-C ends the viewer")
        while True:
            time.sleep(0.0005 if viewer.tick(tell) else 0.01)

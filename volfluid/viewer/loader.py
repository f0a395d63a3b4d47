"""The viewer's frames: read from files or a run folder, or simulated ahead by another process."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from volfluid.core.errors import VolfluidError
from volfluid.core.runtime import select_device
from volfluid.frame import Frame
from volfluid.pipeline import commands
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.store import frame_name, read_whole_frame
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.inputs.producer import FrameProducer
from volfluid.pipeline.inputs.sources import open_source
from volfluid.pipeline.request import Request, no_progress
from volfluid.scene.axes import world_scene


def _simulate_ahead(request: Request, errors: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the viewer ends this process
    with contextlib.suppress(AttributeError):
        os.nice(15)  # drawing comes first
    try:
        commands.simulate(request)
    except VolfluidError as error:
        errors.send(str(error))


class FrameLoader:
    """Gives the viewer any frame of a source that is ready."""

    def __init__(self, request: Request) -> None:
        self._scratch = tempfile.TemporaryDirectory(
            prefix="volfluid-view-", ignore_cleanup_errors=True
        )
        request = replace(request, output=Path(self._scratch.name))
        self.source = source = open_source(request)
        self._device, self._folder = select_device(request.device), source.folder
        self._layers = ["particles"] + ["whitewater"] * source.scene.whitewater.enabled
        self._worker, self._fault = None, None
        self._errors, sender = multiprocessing.Pipe(duplex=False)
        home = Manifest(source.home or source.folder)
        producer, last = FrameProducer(source, home, self._device, Clock()), source.refs[-1]
        self._from_files = source.home is None and not source.simulated and len(self._layers) == 1
        if producer.is_stored(home, last):
            self._folder = home.folder
        elif not self._from_files:
            job = replace(request, progress=no_progress), sender
            self._worker = multiprocessing.get_context("spawn").Process(
                target=_simulate_ahead, args=job, daemon=True
            )
            self._worker.start()

    def is_ready(self, position: int) -> bool:
        name = frame_name(self._layers[-1], self.source.refs[position].number, "npz")
        return self._from_files or (self._folder / name).is_file()

    def fault(self) -> str | None:
        """Return why the simulation stopped early, if it did."""
        with contextlib.suppress(EOFError):
            if self._errors.poll():
                self._fault = self._errors.recv()
        return self._fault

    def frame(self, position: int) -> Frame:
        scene, ref = self.source.scene, self.source.refs[position]
        if self._from_files and ref.file is not None:
            particles = self.source.read(ref).to(self._device)
            return Frame(particles, scene, number=ref.number, time=ref.time)
        world = world_scene(scene)
        return read_whole_frame(self._folder, ref.number, world, self._device, "compiled")

    def close(self) -> None:
        if self._worker is not None:
            self._worker.kill()
            self._worker.join()
        self._scratch.cleanup()

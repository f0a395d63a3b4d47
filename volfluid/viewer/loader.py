"""The viewer's frames: read from files or a run folder, or simulated ahead by another process."""

import contextlib
import logging
import multiprocessing
import os
import shlex
import signal
import tempfile
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from volfluid.core.errors import VolfluidError, log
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
    log.setLevel(logging.ERROR)  # the viewer gives the same notices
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
        self.source = source = open_source(request, draws=True)
        self._device, self._ranges = select_device(request.device), source.ranges()
        self._layers = ["particles"] + ["whitewater"] * source.scene.whitewater.enabled
        self._worker, self._fault = None, None
        self._errors, sender = multiprocessing.Pipe(duplex=False)
        home = Manifest(source.home or source.folder)
        producer = FrameProducer(source, home, self._device, Clock())
        self._stored = {i for i, ref in enumerate(source.refs) if producer.is_stored(home, ref)}
        self._from_files = not source.simulated and len(self._layers) == 1
        # A run is shown as far as it goes. Another command may still be adding to it.
        is_run = bool(self._stored) and "time.duration" not in request.overrides
        self._folder = home.folder if is_run else source.folder
        if not (is_run or self._from_files):
            job = replace(request, progress=no_progress), sender
            self._worker = multiprocessing.get_context("spawn").Process(
                target=_simulate_ahead, args=job, daemon=True
            )
            self._worker.start()

    def is_ready(self, position: int) -> bool:
        name = frame_name(self._layers[-1], self.source.refs[position].number, "npz")
        return self._from_files or position in self._stored or (self._folder / name).is_file()

    def why_not_ready(self, position: int) -> str:
        if self._worker is None:
            command = shlex.join(["volfluid", "simulate", str(self._folder)])
            return f"this run is incomplete, and has no frame {position}; {command} adds it"
        with contextlib.suppress(EOFError):
            if self._errors.poll():
                self._fault = self._errors.recv()
        work = "simulating" if self.source.simulated else "adding whitewater"
        return self._fault or f"{work} up to frame {position}"

    def frame(self, position: int) -> Frame:
        source, ref = self.source, self.source.refs[position]
        if self._from_files and position not in self._stored:
            particles = source.read(ref).to(self._device)
            frame = Frame(particles, source.scene, number=ref.number, time=ref.time)
        else:
            folder = source.home if source.home and position in self._stored else self._folder
            world = world_scene(source.scene)
            frame = read_whole_frame(folder, ref.number, world, self._device, source.backend)
        frame.ranges = self._ranges
        return frame

    def close(self) -> None:
        if self._worker is not None:
            self._worker.kill()
            self._worker.join()
        self._scratch.cleanup()

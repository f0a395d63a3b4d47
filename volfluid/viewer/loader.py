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
from volfluid.frame import Frame
from volfluid.pipeline.commands import simulating
from volfluid.pipeline.request import Request, no_progress
from volfluid.pipeline.runs.reader import FrameReader


def _simulate_ahead(request: Request, errors: Connection) -> None:
    """Store a source's frames, in a process of its own. Any error is sent to the viewer."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the viewer ends this process
    log.setLevel(logging.ERROR)  # the viewer gives the same notices
    with contextlib.suppress(AttributeError):  # Windows has no `nice`
        os.nice(15)  # drawing comes first
    try:
        simulating.simulate(request)
    except VolfluidError as error:
        errors.send(error.message)


class FrameLoader:
    """Gives the viewer any frame of a source that is ready.

    Attributes:
        job: the source, with its resolved scene and its list of frames.
    """

    def __init__(self, request: Request) -> None:
        self._scratch = tempfile.TemporaryDirectory(
            prefix="volfluid-view-", ignore_cleanup_errors=True
        )
        request = replace(request, output=Path(self._scratch.name))
        self._reader = FrameReader(request)
        self.job = self._reader.job
        self._stored = set(filter(self._reader.is_stored, range(len(self.job.refs))))

        # A run is shown as far as it goes. Another command may still be adding to it.
        is_run = bool(self._stored) and "time.duration" not in request.overrides
        self._folder = (self.job.home or self.job.folder) if is_run else self.job.folder

        self._worker = None
        self._worker_error: str | None = None
        self._errors, sender = multiprocessing.Pipe(duplex=False)
        if not (is_run or self._reader.reads_directly):
            self._worker = multiprocessing.get_context("spawn").Process(
                target=_simulate_ahead,
                args=(replace(request, progress=no_progress), sender),
                daemon=True,
            )
            self._worker.start()

    def _was_ready_at_start(self, position: int) -> bool:
        return self._reader.reads_directly or position in self._stored

    def is_ready(self, position: int) -> bool:
        return self._was_ready_at_start(position) or self._reader.is_written(self._folder, position)

    def why_not_ready(self, position: int) -> str:
        """Return a status line for a frame that cannot be shown yet."""
        if self._worker is None:
            command = shlex.join(["volfluid", "simulate", str(self._folder)])
            return f"this run is incomplete, and has no frame {position}; {command} adds it"
        with contextlib.suppress(EOFError):
            if self._errors.poll():
                self._worker_error = self._errors.recv()
        return self._worker_error or f"{self._reader.pending_work} up to frame {position}"

    def frame(self, position: int) -> Frame:
        if self._was_ready_at_start(position):
            return self._reader.read(position)
        return self._reader.read_from(self._folder, position)

    def close(self) -> None:
        """End any simulation, and delete the frames that it has stored."""
        if self._worker is not None:
            self._worker.kill()
            self._worker.join()
        self._scratch.cleanup()

"""Progress, notices and errors, which go to stderr."""

import contextlib
import datetime
import logging
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import progress
from rich.console import Console

from volfluid.core.errors import log
from volfluid.core.options import Message, with_flags

if TYPE_CHECKING:
    from volfluid.pipeline.request import Progress

_COMPILING = 8.0  # seconds: more than loading cached kernels takes
# Where stderr is no terminal: the seconds before the first line of progress, and between lines.
_FIRST_LINE = 4.0
_LINE_EVERY = 10.0


def say(text: str) -> None:
    """Print a message as plain text, with its options as flags."""
    print(with_flags(text), file=sys.stderr, flush=True)


def _compile_seconds() -> float:
    """Return the time spent on compiling kernels so far, without waiting for torch to load."""
    # The bar's thread calls this too, also while the main thread is still importing that module.
    launch = sys.modules.get("volfluid.core.runtime.launch")
    compile_seconds = getattr(launch, "compile_seconds", None)
    return float(compile_seconds()) if compile_seconds else 0.0


def _working_time() -> float:
    """Return a clock that leaves out compiling, which tells nothing about the time that is left."""
    return time.monotonic() - _compile_seconds()


class _Notices(logging.Handler):
    """Prints each notice once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.msg if isinstance(record.msg, Message) else record.getMessage()
        if text in self._said:
            return
        self._said.add(text)
        label = "error: " if record.levelno >= logging.ERROR else "note: "
        say(label + text)


class _ProgressDisplay:
    """Shows progress as a bar on a terminal, and elsewhere as a line every few seconds."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self.is_terminal = console.is_terminal
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            get_time=_working_time,
        )
        self._task = self.bar.add_task("starting", total=None, detail="")
        self._stage = ""
        self._next_line = time.monotonic() + _FIRST_LINE
        self._compiled_before = _compile_seconds()

    def update(self, stage: str, done: float, total: int, detail: str = "") -> None:
        """Show how much of a stage is done. Within one stage, the bar never goes back."""
        if _compile_seconds() > self._compiled_before + _COMPILING:
            log.warning("compiling kernels; each takes this long only the first time")

        if stage != self._stage:
            self._stage = stage
            self.bar.reset(self._task, description=stage, total=total, detail=detail)
        task = self.bar.tasks[0]
        self.bar.update(self._task, completed=max(done, task.completed), detail=detail)

        is_line_due = not self.is_terminal and time.monotonic() > self._next_line
        if is_line_due and task.time_remaining is not None:
            self._next_line = time.monotonic() + _LINE_EVERY
            left = datetime.timedelta(seconds=int(task.time_remaining))
            parts = f"{stage}: {int(done)} of {total}", detail, f"about {left} left"
            say(", ".join(filter(None, parts)))


@contextlib.contextmanager
def reporting(*, bar: bool = True) -> Iterator["Progress"]:
    """Show the library's notices, and yield a function that shows progress."""
    display = _ProgressDisplay()
    handler = _Notices()
    log.addHandler(handler)
    try:
        with display.bar if bar and display.is_terminal else contextlib.nullcontext():
            yield display.update
    finally:
        log.removeHandler(handler)


def say_times(seconds: dict[str, float], total: float) -> None:
    """Print the time of each stage. On a cluster they add up to more than the whole."""
    stages = seconds | {"starting and the rest": total - sum(seconds.values())}
    parts = [f"{name} {spent:.1f}" for name, spent in stages.items() if spent >= 0]
    say(f"took {total:.1f} s: {', '.join(parts)}")

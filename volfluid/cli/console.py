"""Progress and messages on stderr, and results on stdout."""

import contextlib
import datetime
import logging
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rich import progress
from rich.console import Console
from rich.table import Table

from volfluid.core.errors import log
from volfluid.core.options import Message, with_flags

if TYPE_CHECKING:
    from volfluid.pipeline.request import Progress

_COMPILING = 8.0  # seconds: more than loading cached kernels takes
_FIRST_LINE, _LINE_EVERY = 4.0, 10.0  # seconds to a line of progress, where stderr is no terminal


def say(text: str) -> None:
    """Print a message as plain text, with its options as flags."""
    print(with_flags(text), file=sys.stderr, flush=True)


def _compile_seconds() -> float:
    runtime = sys.modules.get("volfluid.core.runtime.launch")  # importing it would wait for torch
    return float(getattr(runtime, "compile_seconds", float)())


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


@contextlib.contextmanager
def reporting(*, bar: bool = True) -> Iterator["Progress"]:
    """Show notices, and yield a function that shows progress."""
    console, handler = Console(stderr=True), _Notices()
    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    counts = progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    details = progress.TextColumn("{task.fields[detail]}", markup=False)
    shows_bar = bar and console.is_terminal
    live = progress.Progress(
        *columns,
        *counts,
        details,
        console=console,
        transient=True,
        redirect_stdout=False,
        get_time=_working_time,
    )
    task, shown = live.add_task("starting", total=None, detail=""), ""
    due, began = time.monotonic() + _FIRST_LINE, _compile_seconds()

    def update(stage: str, done: float, total: int, detail: str = "") -> None:
        nonlocal shown, due
        if _compile_seconds() > began + _COMPILING:
            log.warning("compiling kernels; each takes this long only the first time")
        if stage != shown:
            live.reset(task, description=stage, total=total, detail=detail)
        live.update(task, completed=max(done, live.tasks[0].completed), detail=detail)
        shown, left = stage, live.tasks[0].time_remaining
        if not console.is_terminal and time.monotonic() > due and left is not None:
            due = time.monotonic() + _LINE_EVERY
            parts = f"{stage}: {int(done)} of {total}", detail
            say(", ".join([*filter(None, parts), f"about {datetime.timedelta(0, int(left))} left"]))

    log.addHandler(handler)
    try:
        with live if shows_bar else contextlib.nullcontext():
            yield update
    finally:
        log.removeHandler(handler)


def say_times(seconds: dict[str, float], total: float) -> None:
    """Print the time of each stage. On a cluster they add up to more than the whole."""
    rest = {"starting and the rest": total - sum(seconds.values())}
    stages = [f"{name} {spent:.1f}" for name, spent in (seconds | rest).items() if spent >= 0]
    say(f"took {total:.1f} s: {', '.join(stages)}")


def print_facts(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        if name == "first_filled":
            print_facts(value if value and value["frame"] is not None else {})
            continue
        if name == "times" and value and len(value) > 4:
            value = [*value[:2], "...", value[-1]]
        parts = value if isinstance(value, list) else ["unknown" if value is None else value]
        shown = (f"{part:.7g}" if isinstance(part, float) else str(part) for part in parts)
        is_of_first = name in ("min", "max") and value and facts.get("frames", 1) > 1
        print(f"{name:<11}", ", ".join(shown) + " (in the first frame)" * bool(is_of_first))


def print_inventory(inventory: dict[str, Any]) -> None:
    """Print a run folder's solver, and the files that its settings would not make."""
    from volfluid.pipeline.cache.changes import listed
    from volfluid.pipeline.inputs.upgrades import spans_text

    if (solver := inventory.get("solver")) and solver["versions"]:
        print(f"{'solver':<11} {solver['name']}: {spans_text(solver['versions'])}")
    if files := inventory.get("other_settings"):
        print("made with other settings:")
        width = max(map(len, files))
        for pattern, keys in files.items():
            print(f"  {pattern:<{width}}  {listed(keys) or 'another input or version of volfluid'}")


def print_scores(metrics: dict[str, Any]) -> None:
    from rich.text import Text

    from volfluid.metrics.ranking import SCORES, number_text, verdict
    from volfluid.metrics.tables import columns, frames_text, heading, shown_name, tied_labels

    keys, rows = columns(metrics, brief=True), metrics["methods"]
    has_ties = any(row["tied_with"] for row in rows.values())
    table = Table(heading(metrics), box=None, pad_edge=False)
    for key in keys:
        table.add_column(f"{SCORES[key].heading} {SCORES[key].arrow}", justify="right")
    if has_ties:
        table.add_column("tied with")
    for name, row in rows.items():
        values = ("-" if row.get(key) is None else number_text(row[key]) for key in keys)
        ties = [Text(", ".join(tied_labels(metrics, name)))] if has_ties else []
        table.add_row(Text(shown_name(metrics, name)), *values, *ties)
    Console(width=400, markup=False, emoji=False, highlight=False).print(table)
    noise, meshes = metrics["noise_floor"], metrics["meshes"]
    frames = frames_text(metrics["frames"])
    floor = "" if noise is None else f", with a noise floor of {noise:.3f} liquid FLIP"
    print(verdict(metrics))
    print(f"reference: {shown_name(metrics, metrics['reference'])} on frames {frames}{floor}")
    ratio = "" if meshes["volume_ratio"] is None else f", volume ratio {meshes['volume_ratio']:.3f}"
    closed = "watertight" if meshes["watertight"] else "NOT watertight"
    print(f"meshes: {closed}, {meshes['triangles'] or 0:,.0f} triangles{ratio}")

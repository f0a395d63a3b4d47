"""The `compare` command as a function."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from volfluid.core.errors import InputError
from volfluid.core.host import own_torch_modes
from volfluid.core.particles import Particles
from volfluid.frame import Frame
from volfluid.metrics.records import RunMetrics
from volfluid.pipeline.commands import comparing
from volfluid.pipeline.inputs.in_memory import Held, Named, write_frames
from volfluid.pipeline.panels import split_methods
from volfluid.pipeline.request import Request
from volfluid.report.page import write_report
from volfluid.scene.schema import Scene


def _is_frame(item: object) -> bool:
    return isinstance(item, Particles | Frame) or getattr(item, "ndim", None) == 2


def _sources(given: Any, scratch: Path) -> tuple[list[str], list[Named]]:
    """Return any names given to the sources, and the sources with those in memory as files."""
    is_list = isinstance(given, list | tuple) and not any(map(_is_frame, given))
    sources = list(given.values()) if isinstance(given, Mapping) else given if is_list else [given]
    if not sources:
        raise InputError("there is no source to compare; give at least one")
    names, stored = list(map(str, given)) if isinstance(given, Mapping) else [], []
    for index, one in enumerate(sources):
        try:
            is_named = isinstance(one, str | Path | Scene)
            stored.append(one if is_named else write_frames(one, scratch / f"source_{index}"))
        except InputError as error:
            raise InputError(f"source {names[index] if names else index}, {error}") from None
    return names, stored


@own_torch_modes()
def compare(
    source: Named | Held | Sequence[Named | Held] | Mapping[str, Named | Held],
    output: str | Path | None = None,
    *,
    methods: str | Sequence[str] | None = None,
    size: tuple[int, int] | None = None,
    frames: str | int | None = None,
    overrides: Mapping[str, object] | None = None,
    scene: str | Path | None = None,
    reference: str | None = None,
    external: Mapping[str, str | Path] | None = None,
    device: str = "auto",
) -> RunMetrics:
    """Do what `volfluid compare` does, and return the contents of metrics.json.

    The arguments are the command's options. Methods from `register_method` join the default ones.
    `source` may also be frames in memory, as for `Sequence`. Several sources are a list or a dict
    by name, and the first is the reference.
    """
    with tempfile.TemporaryDirectory(prefix="volfluid-") as scratch:
        names, (first, *others) = _sources(source, Path(scratch))
        request = Request(
            first,
            None if output is None else Path(output),
            scene,
            overrides or {},
            None if frames is None else str(frames),
            device,
            methods=split_methods(methods) if isinstance(methods, str) else methods,
            size=size,
            external=external or {},
            reference=reference,
            others=others,
            names=names,
            scratch=Path(scratch),
        )
        outcome = comparing.compare(request, write_report)
    if outcome.faults:
        raise InputError(f"{len(outcome.faults)} frame(s) were skipped, first {outcome.faults[0]}")
    return cast(RunMetrics, outcome.metrics)

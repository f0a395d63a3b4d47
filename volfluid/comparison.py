"""The `compare` command as a function."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.frame import Frame
from volfluid.metrics.records import RunMetrics
from volfluid.pipeline.commands import comparing
from volfluid.pipeline.request import Named, Request, split_methods
from volfluid.pipeline.sources.memory import Held, write_as_files
from volfluid.report.page import write_report
from volfluid.scene.schema import Scene


def _is_frame(item: object) -> bool:
    return isinstance(item, Particles | Frame) or getattr(item, "ndim", None) == 2


def _listed_sources(given: Any) -> tuple[list[str], list[Named | Held]]:
    """Return the names that were given to the sources, if any were, and the sources as a list."""
    if isinstance(given, Mapping):
        return [str(name) for name in given], list(given.values())
    if isinstance(given, list | tuple) and not any(map(_is_frame, given)):
        return [], list(given)
    return [], [given]


def _as_named(source: Named | Held, label: str, folder: Path) -> Named:
    """Return a source as a command takes it. Frames in memory are written to `folder`."""
    if isinstance(source, str | Path | Scene):
        return source
    try:
        return write_as_files(source, folder)
    except InputError as error:
        raise InputError(f"source {label}, " + error.message) from None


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
    names, sources = _listed_sources(source)
    if not sources:
        raise InputError("there is no source to compare; give at least one")

    with tempfile.TemporaryDirectory(prefix="volfluid-") as scratch_name:
        scratch = Path(scratch_name)
        first, *others = (
            _as_named(one, names[index] if names else str(index), scratch / f"source_{index}")
            for index, one in enumerate(sources)
        )
        request = Request(
            source=first,
            output=None if output is None else Path(output),
            scene=scene,
            overrides=overrides or {},
            frames=None if frames is None else str(frames),
            device=device,
            methods=split_methods(methods) if isinstance(methods, str) else methods,
            size=size,
            external=external or {},
            reference=reference,
            others=others,
            names=names,
            scratch=scratch,
        )
        outcome = comparing.compare(request, write_report)

    faults = outcome.faults
    if faults:
        raise InputError(f"{len(faults)} frame(s) were skipped, first " + faults[0])
    return cast(RunMetrics, outcome.metrics)

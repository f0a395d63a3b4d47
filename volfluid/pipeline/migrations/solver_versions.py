"""A run that goes on in a later release has frames from two versions of its solver."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from volfluid.core.errors import log


class VersionSpan(TypedDict):
    """Consecutive frames that one version of a solver made, as `info` prints them in JSON."""

    version: int | None  # None if it was not recorded
    first: int
    last: int


def version_spans(versions: Mapping[int, int | None]) -> list[VersionSpan]:
    """Group frames, which are given by number with their solver's version."""
    spans = []
    for version, group in itertools.groupby(sorted(versions), key=versions.__getitem__):
        numbers = list(group)
        spans.append(VersionSpan(version=version, first=numbers[0], last=numbers[-1]))
    return spans


def _span_text(span: VersionSpan) -> str:
    frames = f"frames {span['first']} to {span['last']}"
    if span["first"] == span["last"]:
        frames = f"frame {span['first']}"
    if span["version"] is None:
        return f"{frames} by an unknown version"
    return f"{frames} by version {span['version']}"


def spans_text(spans: list[VersionSpan]) -> str:
    return ", ".join(map(_span_text, spans))


def notice_joined_versions(folder: Path, solver: str, spans: list[VersionSpan]) -> None:
    log.warning(
        f"{folder}: joins the work of different versions of the {solver} solver: "
        f"{spans_text(spans)}. For one version throughout, run its scene.toml into a new folder"
    )

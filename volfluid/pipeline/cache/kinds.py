"""The kinds of file in a run folder, and which of them show which others.

The files of one kind belong together, so they always have the same settings. A kind is named as a
pattern of paths, such as "meshes/*.obj" or "report.html".
"""

from collections.abc import Iterable
from pathlib import PurePosixPath

PARTICLES = "particles/"
WHITEWATER = "whitewater/"
PICTURES = "frames/"
SOURCES = "sources"  # holds a run folder for each further source of a comparison
CAMERAS = "cameras.json"
SCORES = "metrics.json"
REPORT = "report.html"
REPORT_SCENE = "report.toml"
COMPARISON = "compare.mp4"
_REFERENCE = "reference/"
_DATASET = "views/"

# The kinds that take in every file whose path starts in one of these ways.
_GROUPS = {
    PARTICLES: (PARTICLES, "checkpoint/"),
    WHITEWATER: (WHITEWATER,),
    _REFERENCE: (_REFERENCE,),
    _DATASET: (_DATASET, "masks/", "depths/", "transforms.json", "transforms_"),
    "scene.usdc": ("scene.usdc", "sky.exr"),
    REPORT: (REPORT, REPORT_SCENE),
}


def pattern_of(name: str) -> str:
    """Return a short name for a file and the others of its sequence."""
    path = PurePosixPath(name)
    if len(path.parts) == 1:
        return name
    if name.startswith(_GROUPS[_DATASET]):
        return f"{path.parts[0]}/"
    return f"{path.parent}/*{path.suffix}"


def kind_of(name: str) -> str:
    for kind, starts in _GROUPS.items():
        if name.startswith(starts):
            return kind
    if name.endswith(".gif"):
        return name.removesuffix("gif") + "mp4"
    return pattern_of(name)


def kinds_shown_by(name: str, key_names: Iterable[str]) -> set[str]:
    """Return the kinds that a file shows, scores or lists, given the names of its cache keys."""
    kind = kind_of(name)
    if kind == "meshes.pvd":
        return {"meshes/*.vtp"}
    methods = [key.removeprefix("method ") for key in key_names if key.startswith("method ")]
    pictures = {f"{PICTURES}{method}/*.png" for method in methods}
    if kind.endswith(".mp4"):
        return pictures
    if kind.startswith("errors/") or kind == SCORES:
        return {*pictures, _REFERENCE}
    if kind == REPORT:
        return {*pictures, _REFERENCE, COMPARISON, "probes.csv"}
    return set()

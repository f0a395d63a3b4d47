"""The kinds of file in a run folder, and which of them show which others.

The files of one kind belong together, so they always have the same settings. A kind is named as a
pattern of paths, such as "meshes/*.obj" or "report.html".
"""

from collections.abc import Iterable
from pathlib import PurePosixPath

from volfluid.pipeline.keys.names import KeyName, Subject
from volfluid.pipeline.layout import paths

# The kinds that take in every file whose path starts in one of these ways.
_GROUPS = {
    paths.PARTICLES: (paths.PARTICLES, "checkpoint/"),
    paths.WHITEWATER: (paths.WHITEWATER,),
    paths.REFERENCE: (paths.REFERENCE,),
    paths.VIEWS: (paths.VIEWS, paths.MASKS, paths.DEPTHS, paths.TRANSFORMS, "transforms_"),
    paths.USD_STAGE: (paths.USD_STAGE, paths.USD_SKY),
    paths.REPORT: (paths.REPORT, paths.REPORT_SCENE),
}


def pattern_of(name: str) -> str:
    """Return a short name for a file and the others of its sequence, to show to the user."""
    path = PurePosixPath(name)
    if len(path.parts) == 1:
        return name
    if name.startswith(_GROUPS[paths.VIEWS]):
        return f"{path.parts[0]}/"
    return f"{path.parent}/*{path.suffix}"


def kind_of(name: str) -> str:
    """Return the kind of a file. A GIF goes with the MP4 of the same name."""
    for kind, starts in _GROUPS.items():
        if name.startswith(starts):
            return kind
    if name.endswith(".gif"):
        return name.removesuffix(".gif") + ".mp4"
    return pattern_of(name)


def kinds_shown_by(name: str, key_names: Iterable[KeyName]) -> set[str]:
    """Return the kinds that a file shows, scores or lists, given the names of its cache keys."""
    kind = kind_of(name)
    if kind == paths.MESH_COLLECTION:
        return {f"{paths.MESHES}*.vtp"}

    variants = [key.variant for key in key_names if key.subject == Subject.METHOD]
    pictures = {f"{paths.PICTURES}{variant}/*.png" for variant in variants}
    if kind.endswith(".mp4"):
        return pictures
    if kind.startswith(paths.ERROR_MAPS) or kind == paths.SCORES:
        return {*pictures, paths.REFERENCE}
    if kind == paths.REPORT:
        return {*pictures, paths.REFERENCE, paths.COMPARISON_VIDEO, paths.PROBES}
    return set()

"""The names of the files in a run folder. All are relative to it, with forward slashes."""

from pathlib import Path
from typing import NamedTuple

from volfluid.core.options import option
from volfluid.formats.files import name_within

OTHER_FOLDER = "choose another " + option("output")  # the cure, where a folder cannot be used

# The folder's own records.
MANIFEST_FILE = "run.json"
LOCK_FILE = ".volfluid-lock"
JOURNAL_FILE = ".volfluid-journal"
SCENE_FILE = "scene.toml"
PREVIOUS = "previous/"  # holds a numbered generation for each command that moved files aside
ASSETS = "assets/"  # holds copies of the skies, meshes and tables that the scene names
SOURCES = "sources/"  # holds a run folder for each further source of a comparison

# The frames.
PARTICLES = "particles/"
WHITEWATER = "whitewater/"
CHECKPOINT = "checkpoint/state.npz"

# What is made from each frame.
MESHES = "meshes/"
POINTS = "points/"
VOLUMES = "volumes/"
PICTURES = "frames/"
REFERENCE = "reference/"
ERROR_MAPS = "errors/"
VIEWS = "views/"
MASKS = "masks/"
DEPTHS = "depths/"

# The summaries, each of which is made from many frames.
CAMERAS = "cameras.json"
PROBES = "probes.csv"
SCORES = "metrics.json"
REPORT = "report.html"
REPORT_SCENE = "report.toml"
COMPARISON = "compare"  # the name of the video that shows all variants, without its suffix
COMPARISON_VIDEO = f"{COMPARISON}.mp4"
MESH_COLLECTION = "meshes.pvd"
TRANSFORMS = "transforms.json"
USD_STAGE = "scene.usdc"
USD_SKY = "sky.exr"  # of a sky that has a name, and no file of its own
BLENDER_SCRIPT = "open_in_blender.py"


def frame_file(folder: str, number: int, suffix: str) -> str:
    """Return the name of a frame's file in a `folder`, which ends in a slash."""
    return f"{folder}frame_{number:04d}.{suffix}"


def particles_file(number: int) -> str:
    return frame_file(PARTICLES, number, "npz")


def whitewater_file(number: int) -> str:
    return frame_file(WHITEWATER, number, "npz")


def picture_folder(variant: str) -> str:
    return f"{PICTURES}{variant}/"


def picture_file(variant: str, number: int, suffix: str = "png") -> str:
    return frame_file(picture_folder(variant), number, suffix)


def error_map_file(variant: str, number: int) -> str:
    return frame_file(f"{ERROR_MAPS}{variant}/", number, "png")


def stored_path(path: Path, folder: Path) -> str:
    """Return a path as a run `folder` stores it: relative if it lies within, or else absolute."""
    return name_within(path, folder) or path.resolve().as_posix()


class KeptPath(NamedTuple):
    """The parts of a path in previous/."""

    generation: str  # such as "001"
    name: str  # that the file had before it was moved

    def __str__(self) -> str:
        return f"{PREVIOUS}{self.generation}/{self.name}"


def split_kept(kept: str) -> KeptPath:
    _, generation, name = kept.split("/", 2)
    return KeptPath(generation, name)

"""The names of cache keys. A file has one key for each of its inputs."""

import enum
import re
from collections.abc import Mapping
from typing import NamedTuple


class Subject(enum.StrEnum):
    """What a cache key is a digest of. The values are stored in run.json, and never change."""

    # The frames.
    FRAME = "frame"  # one frame's particles
    WHITEWATER = "whitewater"  # one frame's whitewater
    PHYSICS = "physics"  # the simulation that a checkpoint belongs to

    # The settings of a run.
    SURFACE = "surface"
    MESH = "mesh"
    LOOK = "look"
    SIZE = "size"
    CAMERA = "camera"
    PROBES = "gauges"

    # One method variant.
    METHOD = "method"
    OTHER_FRAME = "source"  # the frame of a further source that the variant draws
    PREVIOUS_FRAME = "step"  # the frame before, from which a score takes velocities

    # The options of one kind of output.
    REFERENCE = "reference"
    SCORES = "scores"
    VIDEO_RATE = "rate"
    VIDEO_LAYOUT = "layout"
    VIEWS = "views"
    TITLES = "titles"
    USD_FRAMES = "stage"
    BLENDER_SCRIPT = "script"

    # A name that only another release uses. `KeyName.variant` holds it as it is stored.
    UNKNOWN = ""


# The text that follows a subject in a stored name, for the subjects that have any.
_FRAME = r"(?P<frame>-?[0-9]+)"
_VARIANT = r"(?P<variant>.+)"
_QUALIFIERS = {
    Subject.FRAME: re.compile(_FRAME),
    Subject.WHITEWATER: re.compile(_FRAME),
    Subject.METHOD: re.compile(_VARIANT),
    Subject.OTHER_FRAME: re.compile(f"{_VARIANT} {_FRAME}"),
    Subject.PREVIOUS_FRAME: re.compile(f"{_VARIANT} {_FRAME}"),
}
_UNQUALIFIED = re.compile("")


class KeyName(NamedTuple):
    """Which input a cache key stands for. run.json spells it as in "frame 12" or "look"."""

    subject: Subject
    variant: str | None = None  # the name of a method variant
    frame: int | None = None  # a frame's number

    def __str__(self) -> str:
        return " ".join(str(part) for part in self if part not in (None, Subject.UNKNOWN))

    @classmethod
    def parse(cls, text: str) -> "KeyName":
        """Return the name that run.json spells as `text`."""
        first_word, _, rest = text.partition(" ")
        try:
            subject = Subject(first_word)
        except ValueError:
            return cls(Subject.UNKNOWN, text)

        match = _QUALIFIERS.get(subject, _UNQUALIFIED).fullmatch(rest)
        if match is None:
            return cls(Subject.UNKNOWN, text)
        parts = match.groupdict()
        frame = int(parts["frame"]) if "frame" in parts else None
        return cls(subject, parts.get("variant"), frame)


CacheKeys = Mapping[KeyName, str]

PHYSICS_KEY = KeyName(Subject.PHYSICS)
SURFACE_KEY = KeyName(Subject.SURFACE)
MESH_KEY = KeyName(Subject.MESH)
LOOK_KEY = KeyName(Subject.LOOK)
SIZE_KEY = KeyName(Subject.SIZE)
CAMERA_KEY = KeyName(Subject.CAMERA)
PROBES_KEY = KeyName(Subject.PROBES)


def frame_key_name(number: int) -> KeyName:
    return KeyName(Subject.FRAME, frame=number)


def whitewater_key_name(number: int) -> KeyName:
    return KeyName(Subject.WHITEWATER, frame=number)


def method_key_name(variant: str) -> KeyName:
    return KeyName(Subject.METHOD, variant)


def merged(*parts: CacheKeys) -> dict[KeyName, str]:
    """Return all the keys of some `parts`. Of two with one name, the later one counts."""
    return {name: key for cache_keys in parts for name, key in cache_keys.items()}


def spelled(cache_keys: CacheKeys) -> dict[str, str]:
    """Return some keys as JSON data, under their stored names."""
    return {str(name): key for name, key in cache_keys.items()}

"""The content of run.json, as typed records. Their fields have the names that the file has."""

import itertools
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from volfluid.core.statistics.ranges import Ranges
from volfluid.core.units import Speed
from volfluid.formats.files import name_within
from volfluid.formats.particles.conventions import Conventions
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.formats.particles.stated_units import StatedUnits
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import KeyName, frame_key_name
from volfluid.resolving.framing import Extent

FORMAT_VERSION = 3
SOLVER_VERSION_NOTE = "solver_version"  # in the notes of a simulated frame, and of whitewater

SceneData = dict[str, Any]  # a resolved scene as plain data, with its files named within the folder
Notes = dict[str, Any]  # numbers about one file, such as its scores or its milliseconds


class FrameRef(NamedTuple):
    """A frame that a source can give. The fields from `file` on are for imported frames."""

    number: int
    time: float  # seconds
    cache_key: str
    file: str | None = None
    sha256: str | None = None  # of that file, and of any others that the frame needs
    identity: list[Any] | None = None  # the `file_identity` of each, to spare hashing them again
    place: int | None = None  # within the file, if it holds many frames

    @property
    def cache_keys(self) -> dict[KeyName, str]:
        """The keys under which its particles are stored."""
        return {frame_key_name(self.number): self.cache_key}

    @property
    def path(self) -> Path:
        return Path(str(self.file))

    @property
    def entry(self) -> SequenceEntry:
        return SequenceEntry(self.path, self.number, None, self.place)

    def stored_in(self, folder: Path) -> Self:
        """Return it as a run `folder` stores it. A file within is named relative to the folder."""
        return self._replace(file=name_within(self.path, folder) or self.path.as_posix())


def frame_rate(refs: list[FrameRef]) -> float | None:
    """Return the median number of frames a second, or None if the time never goes on."""
    intervals = [later.time - earlier.time for earlier, later in itertools.pairwise(refs)]
    forward = [interval for interval in intervals if interval > 0]
    return 1 / statistics.median(forward) if forward else None


class _JsonObject(BaseModel):
    """An object in run.json. It is written with just the keys that it was read or made with."""

    model_config = ConfigDict(frozen=True, extra="allow")

    def updated(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def _as_statement(values: Any) -> StatedUnits | None:
    if values is None:
        return None
    length, up, speed, time = values
    return StatedUnits(length, up, Speed(*speed) if speed else None, time)


def _as_conventions(values: Any) -> Conventions:
    return Conventions(*values)


# These enter cache keys, in which 1 differs from 1.0. So pydantic must not convert their numbers.
_AS_IT_IS = PlainSerializer(lambda value: value)
_ExactStatement = Annotated[StatedUnits | None, PlainValidator(_as_statement), _AS_IT_IS]
_ExactConventions = Annotated[Conventions, PlainValidator(_as_conventions), _AS_IT_IS]
_ExactSeconds = int | float


class Survey(_JsonObject):
    """What one pass over all of a source's particle files found. It is empty for a simulation."""

    extent: Extent | None = None
    times: dict[int, _ExactSeconds | None] = {}  # by frame number; None where a file states none
    faults: dict[int, str] = {}  # by frame number: why the frame cannot be read
    conventions: _ExactConventions = Conventions()
    ranges: Ranges | None = None
    shuffled: bool = False  # the particles have no ids, and change their order between frames
    stamp: str | None = None  # the cache key of the survey itself
    stated: _ExactStatement = None  # by the first frame. With None, numbers are taken as they are

    @property
    def lacks_times(self) -> bool:
        """Whether some file is known to state no time."""
        return None in self.times.values()


class ExternalCopy(NamedTuple):
    """The run's copy of a user's external files, which lay among its own outputs."""

    cache_key: str  # of the request that it was made for
    folder: str  # in assets/


class Drawing(_JsonObject):
    """What a command drew, so that a later one can score it or draw it again."""

    folder: str | None = None  # of the first variant's pictures
    frames: str | None = None  # as in `Request`
    methods: list[str] | None = None
    external: dict[str, str] = {}  # each external variant's folder
    copies: dict[str, ExternalCopy] = {}  # by the external variant's name
    reference: str | None = None
    others: list[str] = []  # the run folder of each further source
    names: list[str] = []  # of all the sources, if there are several


@dataclass(frozen=True)
class Setup:
    """The settings that a file was made with."""

    settings: SceneData
    size: tuple[int, int]
    backend: str

    @property
    def key(self) -> str:
        """The digest by which a `FileRecord` refers to it."""
        return digest(vars(self))


class RunRecord(_JsonObject):
    """What a run folder knows about the run as a whole. With this it is a source itself."""

    name: str
    extent: Extent
    size: tuple[int, int]
    backend: str
    files: list[FrameRef] | None  # the imported frames, or None for a simulation
    survey: Survey
    pattern: str | None = None  # that names the particle files, if they lie in the run folder
    origin: str | None = None  # a digest that tells the source from another of the same name
    settings: SceneData | None = None  # None if they were not recorded
    defaults: dict[str, Any] = {}  # of the physics when the simulation began, by dotted key

    drawn: Drawing | None = None  # by the last command that drew
    sources: Drawing | None = None  # by the last comparison, if that was of several sources
    command: str | None = None  # that makes the last comparison again

    @property
    def setup(self) -> Setup | None:
        if self.settings is None:
            return None
        return Setup(self.settings, self.size, self.backend)

    def imported_frames(self, folder: Path) -> list[FrameRef]:
        """Return `files` with absolute paths, for a run that lies in this `folder`."""
        root = folder.resolve()
        return [ref._replace(file=str(root / ref.path)) for ref in self.files or ()]


_StoredKeyName = Annotated[KeyName, PlainValidator(KeyName.parse)]


@dataclass(frozen=True)
class FileRecord:
    """What is known about one finished file."""

    stamps: dict[_StoredKeyName, str]  # the cache keys that it was made under
    notes: Notes = field(default_factory=dict)
    sha256: str | None = None  # of its content, if that was recorded
    status: tuple[int, int] | None = None  # its size and modification time, to spare hashing it
    setup: str | None = None  # the `Setup.key` that it was made with
    is_edited: bool = False  # it holds, or may hold, somebody else's work


FileRecords = dict[str, FileRecord | None]  # by name; None for a file that is claimed, not finished


@dataclass
class ManifestContent:
    """All of run.json."""

    format_version: int = FORMAT_VERSION
    run: RunRecord | None = None  # None until a command has begun its work
    files: FileRecords = field(default_factory=dict)
    setups: dict[str, Setup] = field(default_factory=dict)  # by their keys
    # For each generation in previous/, the run as it was before the command that filled it.
    previous: dict[str, RunRecord | None] = field(default_factory=dict)

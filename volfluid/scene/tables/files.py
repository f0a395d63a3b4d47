"""The tables that say how files come in, and how results go out."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from volfluid.scene.tables.fields import (
    Files,
    Flag,
    Folder,
    LengthUnit,
    Names,
    NotNegative,
    Number,
    Positive,
    SceneTable,
    Stage,
    Whole,
)
from volfluid.scene.tables.materials import SourceMaterial
from volfluid.scene.tables.shapes import BoxTable


class PhaseTable(SceneTable):
    """`[[input.phase]]`: some of the particles, and their material."""

    keep: dict[str, Number | tuple[Number, ...]] = Field(default_factory=dict)
    """The particles with these attribute values, as in `input.keep`."""
    files: str | None = None
    """The particles in these files, as a glob from SOURCE's folder."""
    material: SourceMaterial = None
    """A preset's name or a table, in place of `[material]`."""

    @model_validator(mode="after")
    def _chooses(self) -> Self:
        if not (self.keep or self.files):
            raise ValueError("expected keep or files, to tell which particles are this phase")
        return self


class InputTable(SceneTable):
    """`[input]`: how particle files are interpreted."""

    up: Literal["y", "z"] = "y"
    """The files' upward axis. If it is not set, the one that the files state is used."""
    unit: LengthUnit = "m"
    """The files' unit of length: a name such as `"mm"`, `"um"` or `"ft"`, or its length in metres.
    If it is not set, the one that the files state is used."""
    keep: dict[str, Number | tuple[Number, ...]] = Field(default_factory=dict)
    """Only particles with these attribute values, as in `{ Type = 3 }` or `{ Mk = [1, 2] }`."""
    frame_time: Positive | None = None
    """Seconds between files, where they do not say. By default it is 1 / `time.fps`."""
    group: Names = ()
    """The group, block, prim or trajectory to read, or a list of them; `"*"` is all. By default it
    is the liquid, where the names tell it."""
    root: Annotated[Folder | None, Stage.NONE] = None
    """A folder in which a file's parts may lie, besides the file's own."""
    phase: tuple[PhaseTable, ...] = ()
    """Liquids with materials of their own. A particle belongs to the first that it matches."""


class MeshExportTable(SceneTable):
    """`[mesh]`: what is done to a mesh before it is written."""

    crop: BoxTable | None = None
    """Cut the mesh to this box. It stays closed."""
    min_droplet: NotNegative = 0.0
    """Drop the pieces with less volume than a ball of this diameter."""
    decimate: Annotated[Number, Field(ge=0, le=1)] = 0.0
    """Merge triangles where that moves the surface by less than this many spacings; try 0.05."""
    overlap: NotNegative = 0.0
    """Where the liquid touches the tank or a solid, extend the mesh this far into it, so that no
    film of air is left. Keep it below a wall's thickness."""
    attributes: tuple[str, ...] = ()
    """Particle attributes that PLY, VTP and USD carry per vertex, besides the velocity."""


class MetricsTable(SceneTable):
    """`[metrics]`: which pictures are scored, and against what."""

    frames: Annotated[Whole, Field(ge=1)] = 3
    """How many evenly spaced frames are scored. Against the first of several sources, all are."""
    scale: Annotated[Number, Field(gt=0, le=1)] | None = None
    """The scored pictures' size, as a share of the output's. By default it is 0.5 against
    `pathtrace` for pictures larger than 1280x720, and else 1."""
    truth: Files | None = None
    """The true surface: a mesh for all frames, or a glob with one for each. The reference draws it,
    and each method's surface is measured against it."""


class VideoTable(SceneTable):
    """`[video]`: the videos' rate and layout."""

    fps: Annotated[Number, Field(ge=0.01, le=1000)] | None = None
    """The playback rate. By default real time; for particle files, kept between 2 and 60."""
    layout: Literal["grid", "wipe"] = "grid"
    """How `compare.mp4` shows the methods. `"wipe"` splits one picture between exactly two methods
    with a sliding line."""
    gif: Flag = False
    """Whether each video is written as a GIF too."""

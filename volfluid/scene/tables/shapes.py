"""The keys that give a shape: a box, a sphere or a mesh."""

from typing import Self

from pydantic import model_validator

from volfluid.scene.tables.fields import Files, Flag, Positive, SceneTable, Vector, Whole


class BoxTable(SceneTable):
    """An axis-aligned box."""

    min: Vector = (0.0, 0.0, 0.0)
    """The lowest corner."""
    max: Vector = (1.0, 1.0, 1.0)
    """The highest corner."""

    @model_validator(mode="after")
    def _has_volume(self) -> Self:
        if any(low >= high for low, high in zip(self.min, self.max, strict=True)):
            raise ValueError("expected max above min on every axis")
        return self


class SphereTable(SceneTable):
    """A sphere."""

    center: Vector = (0.0, 0.0, 0.0)
    """The centre."""
    radius: Positive = 0.1
    """The radius."""


class MeshFileTable(SceneTable):
    """A mesh from a file, scaled and placed."""

    path: Files
    """An OBJ, STL, PLY, OFF, glTF, VTK, 3MF, DAE or USD file. For a solid, a glob gives a mesh for
    each frame."""
    scale: Positive = 1.0
    """Multiplies the file's coordinates, after any unit that a 3MF, DAE or USD file states."""
    position: Vector = (0.0, 0.0, 0.0)
    """Where the file's origin goes."""
    frames: tuple[Whole, ...] = ()
    """For a glob, the frame from which each file is shown. By default it is the number in its name,
    or else the files are taken in turn, if there are as many as frames."""
    in_metres: Flag | None = None
    """Whether it is in metres with y up, whatever `[input]` says. By default glTF is, unless you
    set `input.unit` or `input.up` yourself. 3MF, DAE and USD always state their own."""

    @property
    def is_gltf(self) -> bool:
        return self.path.lower().endswith((".glb", ".gltf"))

    @property
    def states_axes(self) -> bool:
        """Whether it has its own unit and upward axis, so that `[input]` does not give them."""
        suffixes = ".3mf", ".dae", ".usd", ".usda", ".usdc", ".usdz"
        return bool(self.in_metres) or self.path.lower().endswith(suffixes)


class ShapeTable(SceneTable):
    """A box, a sphere or a mesh, with a rotation."""

    box: BoxTable | None = None
    """A box. Give one of `box`, `sphere` and `mesh`."""
    sphere: SphereTable | None = None
    """A sphere."""
    mesh: MeshFileTable | None = None
    """A mesh."""
    rotation: Vector = (0.0, 0.0, 0.0)
    """Degrees about the world's x, then y, then z; around the centre, or a mesh's `position`."""

    @model_validator(mode="after")
    def _is_one_shape(self) -> Self:
        if sum(shape is not None for shape in (self.box, self.sphere, self.mesh)) != 1:
            raise ValueError("expected exactly one of box, sphere and mesh")
        return self

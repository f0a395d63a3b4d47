"""The tables that say what is simulated. Metres, seconds and kilograms; y is up."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from volfluid.scene.registries import LIQUID_SOLVERS, SOLID_BSDFS
from volfluid.scene.tables.fields import (
    Colour,
    Direction,
    Flag,
    Fraction,
    Name,
    NotNegative,
    Number,
    Positive,
    SceneTable,
    Stage,
    Vector,
)
from volfluid.scene.tables.materials import SourceMaterial
from volfluid.scene.tables.movement import MovableTable, is_scripted
from volfluid.scene.tables.shapes import BoxTable, ShapeTable

if TYPE_CHECKING:
    SolverName = str
    MaterialName = str
else:
    SolverName = Literal[*LIQUID_SOLVERS]
    MaterialName = Literal[*SOLID_BSDFS]

_GRAVITY = 0.0, -9.81, 0.0

ContactAngle = Annotated[Number, Field(ge=0, le=180), Stage.SIMULATION]


class TimeTable(SceneTable):
    """`[time]`: the run's length and frame rate."""

    duration: NotNegative = 2.0
    """Simulated seconds. A run has round(duration x fps) + 1 frames."""
    fps: Annotated[Positive, Stage.SIMULATION] = 30.0
    """Frames per simulated second."""

    @property
    def frames(self) -> int:
        """The number of frames, with the one at the start."""
        return round(self.duration * self.fps) + 1


class TankTable(MovableTable, BoxTable):
    """`[tank]`: a closed box that holds the liquid."""

    slip: Flag = True
    """Whether the liquid slides freely along the walls. If false, viscosity holds it there."""
    contact_angle: ContactAngle = 90.0
    """In degrees, through the liquid, at which its surface meets the walls. Water has about 30 on
    glass and 110 on wax. It acts only with `fluid.surface_tension`."""
    restitution: Fraction = 0.0
    """`wcsph` only: the share of its speed that a particle keeps when it bounces off a wall."""
    material: Annotated[Literal["none", "glass"], Stage.RENDER] = "none"
    """With `"glass"` the tank is drawn, open at the top."""

    @model_validator(mode="after")
    def _is_placed(self) -> Self:
        if self.model_fields_set & {"material", "min", "max"} == {"material"}:
            raise ValueError("material needs a tank to draw; give the tank's min and max too")
        return self


class FluidTable(SceneTable):
    """`[fluid]`: the liquid's physics, and the solver."""

    spacing: Annotated[Positive | None, Stage.BOUNDARY] = None
    """The cube root of the volume per particle. Estimated for particle files; for a scene the
    default gives about 20,000 particles."""
    solver: SolverName = "dfsph"
    """Incompressible SPH, weakly compressible SPH, or the FLIP solver for large bodies of water."""
    gravity: Annotated[Vector, Stage.SIMULATION | Stage.WHITEWATER | Stage.RENDER] = _GRAVITY
    """In m/s²."""
    density: Annotated[Positive, Stage.SIMULATION | Stage.RENDER] = 1000.0
    """In kg/m³."""
    viscosity: NotNegative = 1e-6
    """Kinematic, in m²/s: water has 1e-6 and honey about 5e-3."""
    surface_tension: NotNegative = 0.0
    """In N/m: water has 0.072."""
    diffusivity: NotNegative = 0.0
    """In m²/s: how fast the materials of different sources spread into each other."""
    tolerance: Annotated[Number, Field(ge=1e-5, le=0.05)] = 0.001
    """`dfsph` only: the mean density error at which the pressure solve stops. Calm liquid may
    keep twice that."""
    max_speed: Positive | None = None
    """`wcsph` only: a limit on each particle's speed, in m/s."""
    max_acceleration: Positive | None = None
    """`wcsph` only: a limit on each particle's acceleration, in m/s²."""


class LiquidTable(ShapeTable):
    """`[[liquid]]`: a shape that starts full of liquid."""

    velocity: Vector = (0.0, 0.0, 0.0)
    """Its velocity at the start, in m/s."""
    material: SourceMaterial = None
    """A preset's name or a table, in place of `[material]`. Liquids mix."""


class SolidTable(MovableTable, ShapeTable):
    """`[[solid]]`: an obstacle, which is fixed, moved by the scene or free."""

    name: Annotated[Name | None, Stage.SIMULATION] = None
    """With a name, the liquid's force and torque on it go to `probes.csv`."""
    color: Annotated[Colour | None, Stage.RENDER] = None
    """Linear RGB: the reflectance, or what a pane of glass lets through. By default glass is clear,
    metal is steel, and any other solid is orange."""
    material: Annotated[MaterialName, Stage.RENDER] = "diffuse"
    """`plastic` is diffuse under a clear coat. A mesh of `glass` must be closed. A `holdout` hides
    what is behind it, and shows the plate or is transparent."""
    ior: Annotated[Number, Field(ge=1, le=3), Stage.RENDER] = 1.5
    """The index of refraction of glass, or of plastic's coat."""
    roughness: Annotated[Fraction, Stage.RENDER] = 0.0
    """Of plastic, metal and glass. As in Blender, its square is the α of a GGX distribution."""
    visible: Annotated[Flag, Stage.RENDER | Stage.CUBES] = True
    """An invisible solid holds the liquid back, but is not drawn and casts no shadow."""
    slip: Flag = True
    """As `tank.slip`, for this solid."""
    contact_angle: ContactAngle = 90.0
    """As `tank.contact_angle`, for this solid."""
    density: Positive | None = None
    """In kg/m³. With one it is free to float, sink and drift. A free mesh must be closed."""
    release: Annotated[NotNegative | None, Stage.SIMULATION] = None
    """When a solid with a density becomes free, in seconds. Until then it follows its keyframes or
    its motion, or else is fixed to the tank. By default it is free from the start."""
    velocity: Annotated[Vector | None, Stage.SIMULATION] = None
    """Of its centre of mass as it becomes free, in m/s in the world. By default it keeps the
    velocity that its script or the tank has given it."""
    spin: Annotated[Vector | None, Stage.SIMULATION] = None
    """As `velocity`, for its angular velocity: in rad/s about the world's x, y and z."""
    container: Flag = False
    """Whether the liquid is inside it. Its walls are glass by default, and thin unless the mesh has
    a cavity. For particle files, the default follows from where the particles are."""

    @model_validator(mode="before")
    @classmethod
    def _container_shows_its_liquid(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("container") is True:
            return {"material": "glass"} | given
        return given

    @model_validator(mode="after")
    def _moves_one_way(self) -> Self:
        """Refuse the keys of a free solid on any other, and a script that nothing would end."""
        if self.density is None:
            for key in ("release", "velocity", "spin"):
                if getattr(self, key) is not None:
                    raise ValueError(f"{key} is for a free solid; add a density, or remove {key}")
        elif is_scripted(self) and self.release is None:
            script = "keyframes" if self.keyframes else "motion"
            raise ValueError(
                "a solid is free or keyframed, not both at once; add the time of its release, or "
                f"remove density or {script}"
            )
        return self


class EmitterTable(MovableTable):
    """`[[emitter]]`: a round or a rectangular nozzle."""

    position: Vector = (0.0, 0.0, 0.0)
    """The centre of the nozzle."""
    direction: Direction = (0.0, -1.0, 0.0)
    """The way that the jet leaves."""
    radius: Positive = 0.05
    """The radius of a round nozzle."""
    size: tuple[Positive, Positive] | None = None
    """The horizontal width and the height of a rectangular nozzle, in place of `radius`. If it
    points up or down, they are its extents along x and z."""
    speed: Positive | None = None
    """In m/s. It is 1 if neither this nor `rate` is given."""
    rate: Positive | None = None
    """In m³/s, in place of `speed`."""
    start: NotNegative = 0.0
    """When the jet starts, in seconds."""
    stop: Positive | None = None
    """When it stops. It runs to the end by default."""
    lifetime: Positive | None = None
    """Seconds after which each of its particles is removed."""
    material: SourceMaterial = None
    """A preset's name or a table, in place of `[material]`. Liquids mix."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.speed is not None and self.rate is not None:
            raise ValueError("expected speed or rate, not both")
        if self.size and "radius" in self.model_fields_set:
            raise ValueError("expected radius or size, not both")
        if self.stop is not None and self.stop <= self.start:
            raise ValueError("expected stop to be later than start")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_radius(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave the radius out of a rectangular nozzle's dump, so that it can be loaded again."""
        data: dict[str, Any] = dump(self)
        if self.size:
            data.pop("radius", None)
        return data


class DrainTable(ShapeTable):
    """`[[drain]]`: a shape that removes the particles in it."""


class ProbeTable(SceneTable):
    """`[[probe]]`: a gauge, whose readings go to `probes.csv`."""

    name: Name
    """The name of the probe's column in `probes.csv`."""
    kind: Literal["pressure", "height", "velocity"] = "pressure"
    """`pressure` in Pa, `height` as the y of the surface on this vertical, or `velocity` in m/s."""
    position: Vector
    """Where it measures. It may lie on a wall or on a solid."""

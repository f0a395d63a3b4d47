"""The tables for what is simulated besides plain liquid."""

from typing import Annotated, Literal

from pydantic import Field

from volfluid.scene.tables.camera import FieldOfView
from volfluid.scene.tables.fields import (
    Colour,
    Flag,
    Fraction,
    NotNegative,
    Number,
    Positive,
    Rgb,
    SceneTable,
    Stage,
    Vector,
    Whole,
)
from volfluid.scene.tables.shapes import ShapeTable


class WhitewaterTable(SceneTable):
    """`[whitewater]`: spray, foam and bubbles."""

    enabled: Flag = False
    """Whether breaking water spawns it. Particle files must have velocities."""
    amount: NotNegative = 1.0
    """Multiplies how much is spawned."""
    limit: Annotated[Whole, Field(ge=1, le=20_000_000)] = 500_000
    """The most particles at one time."""


class SmokeSourceTable(SceneTable):
    """`[[smoke.source]]`: a ball that gives off smoke."""

    center: Vector = (0.0, 0.0, 0.0)
    """The ball's centre. In 2D its z is ignored."""
    radius: Positive = 0.05
    """The radius of the ball that is kept full of smoke."""
    velocity: Vector | None = None
    """What the air in it is held to, in m/s. By default it is left free."""
    color: Colour = (0.1, 0.1, 0.1)
    """2D only: the share of the paper's light that its ink lets through, linear RGB."""
    start: NotNegative = 0.0
    """When it starts, in seconds."""
    stop: Positive | None = None
    """When it stops. It runs to the end by default."""


class SmokeTable(SceneTable):
    """`[smoke]`: a simulation of smoke on a grid."""

    dimensions: Literal[2, 3] = 3
    """With 2, the grid is the tank's x-y plane."""
    cells: Annotated[Whole, Field(ge=8, le=4096)] = 64
    """The number of cells along the tank's longest side."""
    advection: Literal["semi-lagrangian", "maccormack"] = "maccormack"
    """`"semi-lagrangian"` is half the work, but blurs the smoke and damps its vortices."""
    viscosity: NotNegative = 0.0
    """Kinematic, in m²/s: air has 1.5e-5."""
    diffusion: NotNegative = 0.0
    """The smoke's diffusivity, in m²/s."""
    buoyancy: Number = 1.0
    """The upward acceleration of the densest smoke, in m/s². Below 0 it sinks."""
    vorticity: NotNegative = 0.0
    """The strength of vorticity confinement; try 0.3."""
    turbulence: NotNegative = 0.0
    """The acceleration by drifting Perlin noise, in m/s²."""
    turbulence_size: Positive | None = None
    """That noise's wavelength. By default a quarter of the tank's longest side."""
    fade: NotNegative = 0.0
    """The rate at which the smoke thins, per second."""
    source: tuple[SmokeSourceTable, ...] = ()
    """Where smoke comes from."""


class SpawnCameraTable(SceneTable):
    """`[dissolve.camera]`: the view from which cubes are spawned."""

    position: Vector | None = None
    """By default, in front of the shape and above it."""
    look_at: Vector | None = None
    """By default, the shape's middle."""
    fov: FieldOfView = 40.0
    """The field of view, in degrees. The screen is square."""


class DissolveTable(ShapeTable):
    """`[dissolve]`: a shape that crumbles or melts."""

    into: Literal["cubes", "liquid"] = "cubes"
    """Its visible surface turns into cubes, or its whole volume melts."""
    color: Annotated[Colour | None, Stage.RENDER | Stage.CUBES] = None
    """Linear RGB. By default the mesh's vertex colours, or else a pale grey."""
    glow: Annotated[Rgb, Stage.RENDER] = (6.0, 1.4, 0.15)
    """The radiance of the edge."""
    origin: Vector | None = None
    """Where the front starts. By default, the top left of the shape."""
    start: NotNegative = 0.1
    """When it starts, in seconds."""
    duration: Positive = 2.0
    """Seconds until nothing is left."""
    noise: Fraction = 0.12
    """How ragged the front is, as a share of the shape's size."""
    delay: Annotated[Number, Field(gt=0, le=0.5)] = 0.05
    """How far the surface vanishes behind the front, as a share of the front's whole way. The
    surface between the two glows."""
    camera: SpawnCameraTable = SpawnCameraTable()
    """The view that cubes spawn from. It is not the one that draws."""
    grid: Annotated[Whole, Field(ge=2, le=1024)] = 80
    """Spawn points along the longer side of the shape's bounding box on that camera's screen."""
    cube_size: Positive | None = None
    """A cube's edge. By default, the shape's size divided by `grid`."""

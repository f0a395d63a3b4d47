"""What each stage reads of a scene: frozen records in metres with y up, with every default known.

`volfluid.resolving` makes them. A field has the meaning of the scene key of its name, which
`docs/keys.md` gives. None means that the thing is absent, and never that it has a default.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from volfluid.scene.layers import Layer

Triple: TypeAlias = tuple[float, float, float]  # a point, a vector, three angles or linear RGB

EARTH_GRAVITY = 9.81  # m/s²
NEUTRAL_CONTACT_ANGLE = 90.0  # degrees; such a wall neither draws liquid along nor sheds it
_NO_ROTATION = (0.0, 0.0, 0.0)


class FrozenSettings:
    """The base of all records. It has room for `memoized_on_argument`, which is not pickled."""

    __slots__ = ("_memo",)

    def __getstate__(self) -> dict[str, object]:
        return vars(self)


# Shapes and their motion


@dataclass(frozen=True)
class BoxShape(FrozenSettings):
    """A box, rotated about its centre by degrees about x, then y, then z."""

    min: Triple
    max: Triple
    rotation: Triple = _NO_ROTATION


@dataclass(frozen=True)
class SphereShape(FrozenSettings):
    """A sphere."""

    center: Triple
    radius: float
    rotation: Triple = _NO_ROTATION


@dataclass(frozen=True)
class MeshShape(FrozenSettings):
    """A mesh file, or a glob with one for each frame. It is rotated about its `position`."""

    path: str
    scale: float = 1.0
    position: Triple = (0.0, 0.0, 0.0)
    frames: tuple[int, ...] = ()  # from which each file is shown; if empty, their names tell
    rotation: Triple = _NO_ROTATION


AnyShape: TypeAlias = BoxShape | SphereShape | MeshShape


@dataclass(frozen=True)
class KeyframeScript(FrozenSettings):
    """Poses to move through. Each row is a translation, and then three angles in degrees."""

    times: tuple[float, ...]
    rows: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class SineScript(FrozenSettings):
    """A sine in position and in angle."""

    shake: Triple
    rock: Triple
    period: float
    phase: float
    pivot: Triple | None  # without one, the thing turns about its own centre


@dataclass(frozen=True)
class TableScript(FrozenSettings):
    """Poses from a CSV file."""

    path: Path
    pivot: Triple | None  # without one, the thing turns about its own centre


Script: TypeAlias = KeyframeScript | SineScript | TableScript


# Boundaries


@dataclass(frozen=True)
class TankSettings(FrozenSettings):
    """The closed box that holds the liquid."""

    min: Triple
    max: Triple
    slip: bool = True
    restitution: float = 0.0
    material: Literal["none", "glass"] = "none"
    script: Script | None = None
    contact_angle: float = NEUTRAL_CONTACT_ANGLE


@dataclass(frozen=True)
class SolidSettings(FrozenSettings):
    """An obstacle. It follows its script, or else is fixed to the tank.

    One with a density does so only until its `release`, and is free from then on.
    """

    shape: AnyShape
    script: Script | None = None
    density: float | None = None  # kg/m³; only a free solid has one
    slip: bool = True
    container: bool = False
    name: str | None = None
    visible: bool = True
    material: str = "diffuse"  # a key of `SOLID_BSDFS`
    color: Triple = (1.0, 1.0, 1.0)  # as it is drawn, so a holdout's is black
    ior: float = 1.5
    roughness: float = 0.0
    contact_angle: float = NEUTRAL_CONTACT_ANGLE
    release: float = 0.0
    velocity: Triple | None = None  # at its release; without one, it keeps what it has
    spin: Triple | None = None  # likewise

    @property
    def is_free(self) -> bool:
        """Whether forces move it, once it is released."""
        return self.density is not None

    @property
    def is_shiny(self) -> bool:
        return self.material not in ("diffuse", "holdout")


@dataclass(frozen=True)
class BoundarySettings(FrozenSettings):
    """All that holds the liquid back."""

    tank: TankSettings | None = None
    solids: tuple[SolidSettings, ...] = ()

    @property
    def tank_moves(self) -> bool:
        return self.tank is not None and self.tank.script is not None


# Simulations


@dataclass(frozen=True)
class TimeSettings(FrozenSettings):
    """The length of a simulation, and its frame rate."""

    duration: float
    fps: float
    frames: int


@dataclass(frozen=True)
class FluidSettings(FrozenSettings):
    """The liquid's physics, and its solver."""

    spacing: float
    solver: str
    gravity: Triple
    density: float
    viscosity: float
    surface_tension: float
    diffusivity: float
    tolerance: float
    max_speed: float | None
    max_acceleration: float | None

    @property
    def gravity_scale(self) -> float:
        """The gravity that times and speeds are scaled by: the Earth's, where there is none."""
        return math.hypot(*self.gravity) or EARTH_GRAVITY


@dataclass(frozen=True)
class LiquidSettings(FrozenSettings):
    """A shape that starts full of liquid."""

    shape: AnyShape
    velocity: Triple = (0.0, 0.0, 0.0)
    share: str | None = None  # the particle attribute of its own material, if it has one


@dataclass(frozen=True)
class EmitterSettings(FrozenSettings):
    """A round or a rectangular nozzle."""

    position: Triple
    direction: Triple  # of any length
    half_size: tuple[float, float]  # half its width and height; each is a round one's radius
    is_round: bool
    area: float  # m²
    speed: float  # m/s
    rate: float | None  # m³/s, if the speed follows from that
    start: float
    stop: float  # may be infinite
    lifetime: float  # may be infinite
    script: Script | None = None
    share: str | None = None  # the particle attribute of its own material, if it has one

    @property
    def speed_key(self) -> str:
        """The key that gave the speed, for messages."""
        return "speed" if self.rate is None else "rate"


@dataclass(frozen=True)
class ProbeSettings(FrozenSettings):
    """A point at which the liquid is measured."""

    name: str
    kind: Literal["pressure", "height", "velocity"]
    position: Triple


@dataclass(frozen=True)
class DissolveSettings(FrozenSettings):
    """A shape that crumbles into cubes or melts."""

    shape: AnyShape
    into: Literal["cubes", "liquid"]
    color: Triple | None  # without one, the mesh's own colours show
    glow: Triple
    origin: Triple
    start: float
    duration: float
    noise: float
    delay: float


Movable: TypeAlias = SolidSettings | EmitterSettings | TankSettings


@dataclass(frozen=True)
class SimulationSettings(FrozenSettings):
    """All that a simulation of liquid reads."""

    time: TimeSettings
    fluid: FluidSettings
    boundaries: BoundarySettings
    liquids: tuple[LiquidSettings, ...] = ()
    emitters: tuple[EmitterSettings, ...] = ()
    drains: tuple[AnyShape, ...] = ()
    probes: tuple[ProbeSettings, ...] = ()
    dissolve: DissolveSettings | None = None  # a shape that melts; it is not among the `liquids`

    @property
    def sources(self) -> tuple[LiquidSettings | EmitterSettings, ...]:
        return *self.liquids, *self.emitters

    @property
    def share_names(self) -> list[str]:
        """The particle attributes that carry the sources' own materials."""
        return [source.share for source in self.sources if source.share]

    @property
    def movable(self) -> tuple[Movable, ...]:
        """All that may have a script."""
        tanks = [self.boundaries.tank] if self.boundaries.tank else []
        return *self.boundaries.solids, *self.emitters, *tanks

    @property
    def probe_columns(self) -> dict[str, list[str]]:
        """The columns of `probes.csv` for each probe, and then for each named solid."""
        kinds = {probe.name: probe.kind for probe in self.probes}
        return columns_by_name(kinds, (solid.name for solid in self.boundaries.solids))


def columns_by_name(
    probe_kinds: Mapping[str, str], solid_names: Iterable[str | None]
) -> dict[str, list[str]]:
    """Return the columns of `probes.csv` for each probe, and then for each solid with a name."""
    of_probes = {name: probe_column_names(name, kind) for name, kind in probe_kinds.items()}
    of_solids = {name: load_column_names(name) for name in solid_names if name}
    return of_probes | of_solids


def probe_column_names(name: str, kind: str) -> list[str]:
    """Return a probe's columns in `probes.csv`."""
    if kind == "velocity":
        return [f"{name}.{axis}" for axis in "xyz"]
    return [name]


def load_column_names(name: str) -> list[str]:
    """Return the columns of the force and the torque on a named solid."""
    return [f"{name}.{component}" for component in ("fx", "fy", "fz", "tx", "ty", "tz")]


@dataclass(frozen=True)
class SmokeSourceSettings(FrozenSettings):
    """A ball that gives off smoke."""

    center: Triple
    radius: float
    velocity: Triple | None  # without one, the air in it is left free
    color: Triple
    start: float
    stop: float  # may be infinite


@dataclass(frozen=True)
class SmokeSettings(FrozenSettings):
    """All that a simulation of smoke reads."""

    time: TimeSettings
    tank: TankSettings
    solids: tuple[SolidSettings, ...]
    shape: tuple[int, ...]  # the number of cells along each of two or three axes
    cell: float  # a cell's edge
    advection: Literal["semi-lagrangian", "maccormack"]
    viscosity: float
    diffusion: float
    buoyancy: float
    vorticity: float
    turbulence: float
    turbulence_size: float
    fade: float
    sources: tuple[SmokeSourceSettings, ...]

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def boundaries(self) -> BoundarySettings:
        return BoundarySettings(self.tank, self.solids)


@dataclass(frozen=True)
class SpawnSettings(FrozenSettings):
    """The view from which a dissolving shape spawns cubes, and the grid on its screen."""

    position: Triple
    look_at: Triple
    fov: float
    grid: int


@dataclass(frozen=True)
class CubeSettings(FrozenSettings):
    """All that a simulation of a shape that crumbles reads."""

    time: TimeSettings
    fluid: FluidSettings
    boundaries: BoundarySettings
    dissolve: DissolveSettings
    spawn: SpawnSettings
    cube_size: float
    floor_height: float  # minus infinity where there is no floor


@dataclass(frozen=True)
class WhitewaterSettings(FrozenSettings):
    """All that spray, foam and bubbles read."""

    fluid: FluidSettings
    boundaries: BoundarySettings
    amount: float
    limit: int


# The surface and the look


@dataclass(frozen=True)
class SurfaceSettings(FrozenSettings):
    """How particles become a volume."""

    cells_per_spacing: float
    level: float
    smoothing: float
    droplets: float


@dataclass(frozen=True)
class CameraKeyframeSettings(FrozenSettings):
    """The camera's view at one time."""

    time: float
    position: Triple
    look_at: Triple
    fov: float


@dataclass(frozen=True)
class CameraSettings(FrozenSettings):
    """A thin lens, its shutter and its motion."""

    position: Triple
    look_at: Triple
    fov: float
    roll: float
    shift: tuple[float, float]
    pixel_aspect: float
    shutter: float
    aperture: float
    focus: float | None  # without a fixed distance, the focus follows `look_at`
    orbit: float
    keyframes: tuple[CameraKeyframeSettings, ...]


@dataclass(frozen=True)
class MaterialSettings(FrozenSettings):
    """The optics of a liquid or of smoke. The coefficients are per metre."""

    ior: float
    absorption: Triple
    scattering: Triple
    anisotropy: float
    has_surface: bool = True  # false for smoke, whose density fades out

    @property
    def scatters(self) -> bool:
        return any(self.scattering)


@dataclass(frozen=True)
class MixtureSettings(FrozenSettings):
    """The materials that a particle has shares of. What is left of 1 is the first material."""

    share_names: tuple[str, ...]  # the particle attributes; none where liquids do not mix
    materials: tuple[MaterialSettings, ...]  # `[material]`, and then one for each share


@dataclass(frozen=True)
class FloorSettings(FrozenSettings):
    """A level plane, which may be chequered."""

    height: float
    colors: tuple[Triple, ...]
    contrast: float
    tile: float
    center: Triple
    fade: float | None  # without one, the floor reaches the horizon

    @property
    def mean_reflectance(self) -> list[float]:
        """Linear RGB, averaged over the tints and over light and dark tiles."""
        return checker_reflectance(self.colors, self.contrast)


def checker_reflectance(colors: tuple[Triple, ...], contrast: float) -> list[float]:
    """Return the mean linear RGB of a floor, on which every other tile is darker by `contrast`."""
    weight = (1 - contrast / 2) / len(colors)
    return [weight * sum(channel) for channel in zip(*colors, strict=True)]


@dataclass(frozen=True)
class SunSettings(FrozenSettings):
    """A directional light."""

    direction: Triple  # toward the sun, of any length
    intensity: float


@dataclass(frozen=True, eq=False)
class SkyPicture:
    """An equirectangular sky that a program has given in place of a file."""

    texels: NDArray[np.float32]  # (H, W, 3) linear RGB


@dataclass(frozen=True)
class EnvironmentSettings(FrozenSettings):
    """The sky, the sun and the floor."""

    sky: Triple | str  # a radiance, the name of a computed sky, or the path of a file
    sky_file: Path | None  # that path, if it is one
    sky_rotation: float
    floor: FloorSettings | None
    sun: SunSettings
    picture: SkyPicture | None = None  # is shown in place of the `sky`


@dataclass(frozen=True)
class RenderSettings(FrozenSettings):
    """The methods' settings."""

    bounces: int
    step: float
    antialias: int
    samples: int
    noise: float
    seed: int
    exposure: float | Literal["auto"]
    sun_step: float
    filter: str
    filter_radius: float
    anisotropic: bool
    color_by: str
    color_unit: str | None  # without one, the attribute has its own
    color_range: tuple[float, float] | None  # without one, the bar spans the attribute's values
    view: str
    slice_axis: str
    slice_at: float
    background: str
    plate: Path | None  # the `background`, if it is a picture or a glob
    plate_frames: tuple[int, ...]


@dataclass(frozen=True)
class Settings(FrozenSettings):
    """The records of all stages of one run."""

    layer: "Layer"
    simulation: SimulationSettings  # with no sources, for particle files
    smoke: SmokeSettings | None
    cubes: CubeSettings | None
    whitewater: WhitewaterSettings | None
    dissolve: DissolveSettings | None
    boundaries: BoundarySettings
    surface: SurfaceSettings
    camera: CameraSettings
    material: MaterialSettings
    mixture: MixtureSettings
    environment: EnvironmentSettings
    render: RenderSettings
    frame_time: float  # seconds from one frame to the next
    files: tuple[str, ...]  # the pictures, meshes and tables that the scene names

    @property
    def time(self) -> TimeSettings:
        return self.simulation.time

    @property
    def fluid(self) -> FluidSettings:
        return self.simulation.fluid

    @property
    def spacing(self) -> float:
        return self.simulation.fluid.spacing

    @property
    def shutter_time(self) -> float:
        """The seconds for which the camera's shutter is open."""
        return self.camera.shutter * self.frame_time

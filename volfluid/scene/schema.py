"""A scene: every setting of a run."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from volfluid.scene.effects import Dissolve, Smoke, Whitewater
from volfluid.scene.fields import Stage, Table
from volfluid.scene.look import Camera, Environment, Render, Surface
from volfluid.scene.materials import Material
from volfluid.scene.movement import is_scripted
from volfluid.scene.physics import Drain, Emitter, Fluid, Liquid, Probe, Solid, Tank, Time
from volfluid.scene.transfer import Input, MeshExport, Metrics, Video

FORMAT_VERSION = 1


class Scene(Table):
    """Every setting of a run. Make one with `load_scene`."""

    format_version: Annotated[Literal[1], Stage.NONE] = 1
    """The version of the scene format."""
    time: Annotated[Time, Stage.NONE] = Time()
    """How long to simulate."""
    tank: Annotated[Tank | None, Stage.BOUNDARY] = None
    """A closed box, by default invisible. Leave it out for no walls."""
    fluid: Annotated[Fluid, Stage.SIMULATION] = Fluid()
    """The liquid's physics."""
    liquid: Annotated[tuple[Liquid, ...], Stage.SIMULATION] = ()
    """Shapes that start full of liquid."""
    solid: Annotated[tuple[Solid, ...], Stage.BOUNDARY] = ()
    """Shapes that hold the liquid back."""
    emitter: Annotated[tuple[Emitter, ...], Stage.SIMULATION] = ()
    """Nozzles that add liquid."""
    drain: Annotated[tuple[Drain, ...], Stage.SIMULATION] = ()
    """Shapes that remove the liquid in them."""
    probe: Annotated[tuple[Probe, ...], Stage.SIMULATION] = ()
    """Gauges of height, pressure and velocity."""
    whitewater: Annotated[Whitewater, Stage.WHITEWATER | Stage.RENDER] = Whitewater()
    """Spray, foam and bubbles."""
    smoke: Annotated[Smoke | None, Stage.SIMULATION] = None
    """Smoke that fills the tank, in place of liquid."""
    dissolve: Annotated[Dissolve | None, Stage.SIMULATION | Stage.RENDER] = None
    """A shape that dissolves into cubes, or melts."""
    input: Annotated[Input, Stage.IMPORT] = Input()
    """How to take particle files."""
    surface: Annotated[Surface, Stage.SURFACE] = Surface()
    """How particles become a volume."""
    camera: Annotated[Camera, Stage.RENDER] = Camera()
    """Leave it out to frame the whole run."""
    material: Annotated[Material, Stage.RENDER] = Material()
    """The liquid's optics."""
    environment: Annotated[Environment, Stage.RENDER] = Environment()
    """Sky, sun and floor."""
    render: Annotated[Render, Stage.RENDER] = Render()
    """The quality of the pictures."""
    mesh: Annotated[MeshExport, Stage.MESH] = MeshExport()
    """What is done to a mesh before it is written. Pictures never show it."""
    metrics: Annotated[Metrics, Stage.NONE] = Metrics()
    """How methods are scored."""
    video: Annotated[Video, Stage.NONE] = Video()
    """The videos."""

    @property
    def movable(self) -> tuple[Solid | Emitter | Tank, ...]:
        """All that may have keyframes or a motion."""
        return *self.solid, *self.emitter, *([self.tank] if self.tank else [])

    @property
    def files(self) -> list[str]:
        """The paths of the pictures, meshes and tables that the scene names. One may be a glob."""
        shapes = *self.liquid, *self.solid, *self.drain, *filter(None, [self.dissolve])
        tables = (one.motion.table for one in self.movable if one.motion)
        pictures = self.environment.sky_file, self.render.plate
        others = filter(None, [*pictures, self.metrics.truth, *tables])
        return [*map(str, others), *(shape.mesh.path for shape in shapes if shape.mesh)]

    @model_validator(mode="after")
    def _is_one_simulation(self) -> Self:
        cubes = self.dissolve is not None and self.dissolve.into == "cubes"
        if self.smoke and self.tank is None:
            raise ValueError("[smoke] needs a [tank] to fill; add one")
        if self.smoke and self.dissolve:
            raise ValueError("a scene has [smoke] or [dissolve], not both; remove one")
        wet = self.liquid or self.emitter or self.whitewater.enabled
        if (self.smoke or cubes) and (wet or any(solid.density for solid in self.solid)):
            raise ValueError(
                "smoke and cubes do not mix with liquid; remove [[liquid]], [[emitter]], "
                "[whitewater] and each solid's density"
            )
        if self.input.phase and (self.liquid or self.emitter):
            raise ValueError(
                "[[input.phase]] is for particle files; give each [[liquid]] and [[emitter]] a "
                "material instead"
            )
        if (self.smoke or cubes) and (self.drain or self.probe or is_scripted(self.tank)):
            raise ValueError(
                "drains, probes and a moving tank need liquid; remove them, or the smoke or cubes"
            )
        return self

    @model_validator(mode="after")
    def _names_each_column_once(self) -> Self:
        names = ["time", *(name for group in probe_columns(self).values() for name in group)]
        own = [probe.name for probe in self.probe] + [one.name for one in self.solid if one.name]
        if twice := next((n for n in own + names if own.count(n) > 1 or names.count(n) > 1), None):
            raise ValueError(f"probes.csv would have '{twice}' twice; rename a probe or a solid")
        return self


def probe_columns(scene: Scene) -> dict[str, list[str]]:
    """Return the columns of `probes.csv` for each probe, and then for each named solid."""
    columns = {
        one.name: [f"{one.name}.{axis}" for axis in "xyz"] if one.kind == "velocity" else [one.name]
        for one in scene.probe
    }
    parts = [kind + axis for kind in "ft" for axis in "xyz"]
    return columns | {s.name: [f"{s.name}.{part}" for part in parts] for s in scene.solid if s.name}


def frame_time(scene: Scene) -> float:
    """Return the seconds from one frame to the next."""
    return scene.input.frame_time or 1 / scene.time.fps


def shutter_time(scene: Scene) -> float:
    """Return how many seconds the camera's shutter is open."""
    return scene.camera.shutter * frame_time(scene)

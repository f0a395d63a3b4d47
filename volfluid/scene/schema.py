"""A scene: every setting of a run."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from volfluid.scene.effects import Dissolve, Smoke, Whitewater
from volfluid.scene.fields import Stage, Table
from volfluid.scene.look import Camera, Environment, Material, Render, Surface
from volfluid.scene.physics import Emitter, Fluid, Liquid, Solid, Tank, Time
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
    """Round nozzles that add liquid."""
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
    def files(self) -> list[str]:
        """The paths of the sky and the meshes that the scene names. One may be a glob."""
        shapes = *self.liquid, *self.solid, *filter(None, [self.dissolve])
        others = filter(None, [self.environment.sky_file, self.metrics.truth])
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
        return self


def shutter_time(scene: Scene) -> float:
    """Return how many seconds the camera's shutter is open."""
    return scene.camera.shutter * (scene.input.frame_time or 1 / scene.time.fps)

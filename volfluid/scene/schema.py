"""A scene: every setting of a run."""

from typing import Literal, Self

from pydantic import model_validator

from volfluid.scene.effects import Dissolve, Smoke, Whitewater
from volfluid.scene.fields import Table
from volfluid.scene.look import Camera, Environment, Material, Render, Surface
from volfluid.scene.physics import Emitter, Fluid, Liquid, Solid, Tank, Time
from volfluid.scene.transfer import Input, MeshExport, Metrics, Video

FORMAT_VERSION = 1


class Scene(Table):
    """Every setting of a run. Make one with `load_scene`."""

    format_version: Literal[1] = 1
    """The version of the scene format."""
    time: Time = Time()
    """How long to simulate."""
    tank: Tank | None = None
    """A closed box with invisible walls. Leave it out for no walls."""
    fluid: Fluid = Fluid()
    """The liquid's physics."""
    liquid: tuple[Liquid, ...] = ()
    """Shapes that start full of liquid."""
    solid: tuple[Solid, ...] = ()
    """Shapes that hold the liquid back."""
    emitter: tuple[Emitter, ...] = ()
    """Round nozzles that add liquid."""
    whitewater: Whitewater = Whitewater()
    """Spray, foam and bubbles."""
    smoke: Smoke | None = None
    """Smoke that fills the tank, in place of liquid."""
    dissolve: Dissolve | None = None
    """A shape that dissolves into cubes, or melts."""
    input: Input = Input()
    """How to take particle files."""
    surface: Surface = Surface()
    """How particles become a volume."""
    camera: Camera = Camera()
    """Leave it out to frame the whole run."""
    material: Material = Material()
    """The liquid's optics."""
    environment: Environment = Environment()
    """Sky, sun and floor."""
    render: Render = Render()
    """The quality of the pictures."""
    mesh: MeshExport = MeshExport()
    """What is done to a mesh before it is written. Pictures never show it."""
    metrics: Metrics = Metrics()
    """How methods are scored."""
    video: Video = Video()
    """The videos."""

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

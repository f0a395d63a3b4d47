"""A scene: every setting of a run."""

import collections
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from volfluid.scene.loading.versions import upgraded
from volfluid.scene.settings import columns_by_name
from volfluid.scene.tables.camera import CameraTable
from volfluid.scene.tables.effects import DissolveTable, SmokeTable, WhitewaterTable
from volfluid.scene.tables.environment import EnvironmentTable
from volfluid.scene.tables.fields import SceneTable, Stage
from volfluid.scene.tables.files import InputTable, MeshExportTable, MetricsTable, VideoTable
from volfluid.scene.tables.materials import OpticsTable
from volfluid.scene.tables.movement import is_scripted
from volfluid.scene.tables.physics import (
    DrainTable,
    EmitterTable,
    FluidTable,
    LiquidTable,
    ProbeTable,
    SolidTable,
    TankTable,
    TimeTable,
)
from volfluid.scene.tables.render import RenderTable, SurfaceTable


class Scene(SceneTable):
    """Every setting of a run. Make one with `load_scene`."""

    format_version: Annotated[Literal[1, 2], Stage.NONE] = 2
    """The version of the scene format. A file that leaves it out has version 1."""
    time: Annotated[TimeTable, Stage.NONE] = TimeTable()
    """How long to simulate."""
    tank: Annotated[TankTable | None, Stage.BOUNDARY] = None
    """A closed box, by default invisible. Leave it out for no walls."""
    fluid: Annotated[FluidTable, Stage.SIMULATION] = FluidTable()
    """The liquid's physics."""
    liquid: Annotated[tuple[LiquidTable, ...], Stage.SIMULATION] = ()
    """Shapes that start full of liquid."""
    solid: Annotated[tuple[SolidTable, ...], Stage.BOUNDARY] = ()
    """Shapes that hold the liquid back."""
    emitter: Annotated[tuple[EmitterTable, ...], Stage.SIMULATION] = ()
    """Nozzles that add liquid."""
    drain: Annotated[tuple[DrainTable, ...], Stage.SIMULATION] = ()
    """Shapes that remove the liquid in them."""
    probe: Annotated[tuple[ProbeTable, ...], Stage.SIMULATION] = ()
    """Gauges of height, pressure and velocity."""
    whitewater: Annotated[WhitewaterTable, Stage.WHITEWATER | Stage.RENDER] = WhitewaterTable()
    """Spray, foam and bubbles."""
    smoke: Annotated[SmokeTable | None, Stage.SIMULATION] = None
    """Smoke that fills the tank, in place of liquid."""
    dissolve: Annotated[DissolveTable | None, Stage.SIMULATION | Stage.RENDER] = None
    """A shape that dissolves into cubes, or melts."""
    input: Annotated[InputTable, Stage.IMPORT] = InputTable()
    """How to take particle files."""
    surface: Annotated[SurfaceTable, Stage.SURFACE] = SurfaceTable()
    """How particles become a volume."""
    camera: Annotated[CameraTable, Stage.RENDER] = CameraTable()
    """Leave it out to frame the whole run."""
    material: Annotated[OpticsTable, Stage.RENDER] = OpticsTable()
    """The liquid's optics."""
    environment: Annotated[EnvironmentTable, Stage.RENDER] = EnvironmentTable()
    """Sky, sun and floor."""
    render: Annotated[RenderTable, Stage.RENDER] = RenderTable()
    """The quality of the pictures."""
    mesh: Annotated[MeshExportTable, Stage.MESH] = MeshExportTable()
    """What is done to a mesh before it is written. Pictures never show it."""
    metrics: Annotated[MetricsTable, Stage.NONE] = MetricsTable()
    """How methods are scored."""
    video: Annotated[VideoTable, Stage.NONE] = VideoTable()
    """The videos."""

    @property
    def movable(self) -> tuple[SolidTable | EmitterTable | TankTable, ...]:
        """All that may have keyframes or a motion."""
        tanks = [self.tank] if self.tank else []
        return *self.solid, *self.emitter, *tanks

    @property
    def files(self) -> list[str]:
        """The paths of the pictures, meshes and tables that the scene names. One may be a glob."""
        paths = [self.environment.sky_file, self.render.plate, self.metrics.truth]
        paths += [thing.motion.table for thing in self.movable if thing.motion]
        shapes = *self.liquid, *self.solid, *self.drain, self.dissolve
        paths += [shape.mesh.path for shape in shapes if shape and shape.mesh]
        return [str(path) for path in paths if path]

    @model_validator(mode="before")
    @classmethod
    def _in_the_current_format(cls, data: Any) -> Any:
        return upgraded(data) if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _is_one_simulation(self) -> Self:
        """Refuse tables that belong to different kinds of simulation, or to particle files."""
        if self.smoke and self.tank is None:
            raise ValueError("[smoke] needs a [tank] to fill; add one")
        if self.smoke and self.dissolve:
            raise ValueError("a scene has [smoke] or [dissolve], not both; remove one")

        is_dry = self.smoke or (self.dissolve and self.dissolve.into == "cubes")
        has_sources = self.liquid or self.emitter
        has_free_solids = any(solid.density for solid in self.solid)
        if is_dry and (has_sources or self.whitewater.enabled or has_free_solids):
            raise ValueError(
                "smoke and cubes do not mix with liquid; remove [[liquid]], [[emitter]], "
                "[whitewater] and each solid's density"
            )
        if self.input.phase and has_sources:
            raise ValueError(
                "[[input.phase]] is for particle files; give each [[liquid]] and [[emitter]] a "
                "material instead"
            )
        if is_dry and (self.drain or self.probe or is_scripted(self.tank)):
            raise ValueError(
                "drains, probes and a moving tank need liquid; remove them, or the smoke or cubes"
            )
        return self

    @model_validator(mode="after")
    def _names_each_column_once(self) -> Self:
        """Refuse probes and solids that share a name, or a column of `probes.csv`."""
        names = [probe.name for probe in self.probe]
        names += [solid.name for solid in self.solid if solid.name]
        columns = ["time"]
        for group in probe_columns(self).values():
            columns += group

        counts = collections.Counter(names) | collections.Counter(columns)  # the larger of the two
        for name, count in counts.items():
            if count > 1:
                raise ValueError(f"probes.csv would have '{name}' twice; rename a probe or a solid")
        return self


def probe_columns(scene: Scene) -> dict[str, list[str]]:
    """Return `SimulationSettings.probe_columns` for a scene that need not be resolved."""
    kinds = {probe.name: probe.kind for probe in scene.probe}
    return columns_by_name(kinds, (solid.name for solid in scene.solid))


def frame_time(scene: Scene) -> float:
    """Return the seconds from one frame to the next."""
    return scene.input.frame_time or 1 / scene.time.fps

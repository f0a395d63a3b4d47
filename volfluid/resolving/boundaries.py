"""The settings of shapes, their scripts, the tank and the solids."""

from pathlib import Path

from volfluid.scene.axes import world_scene
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.schema import Scene
from volfluid.scene.settings import (
    AnyShape,
    BoundarySettings,
    BoxShape,
    KeyframeScript,
    MeshShape,
    Script,
    SineScript,
    SolidSettings,
    SphereShape,
    TableScript,
    TankSettings,
    Triple,
)
from volfluid.scene.tables.movement import MovableTable
from volfluid.scene.tables.physics import SolidTable, TankTable
from volfluid.scene.tables.shapes import BoxTable, MeshFileTable, ShapeTable, SphereTable

_ORANGE = 0.75, 0.3, 0.14
_STEEL = 0.62, 0.62, 0.6
_CLEAR = 1.0, 1.0, 1.0
_DEFAULT_COLORS = {"metal": _STEEL, "glass": _CLEAR}  # any other material is orange


@memoized_on_argument
def shape_of(table: ShapeTable) -> AnyShape:
    """Return the box, the sphere or the mesh of a table."""
    match table.box or table.sphere or table.mesh:
        case BoxTable() as box:
            return BoxShape(box.min, box.max, table.rotation)
        case SphereTable() as sphere:
            return SphereShape(sphere.center, sphere.radius, table.rotation)
        case MeshFileTable() as mesh:
            return MeshShape(mesh.path, mesh.scale, mesh.position, mesh.frames, table.rotation)
    raise ValueError("expected exactly one of box, sphere and mesh")


@memoized_on_argument
def script_of(table: MovableTable) -> Script | None:
    """Return the keyframes or the motion of a table, if it has either."""
    if table.keyframes:
        times = tuple(key.time for key in table.keyframes)
        rows = tuple((*key.translation, *key.rotation) for key in table.keyframes)
        return KeyframeScript(times, rows)

    motion = table.motion
    if motion and motion.table:
        return TableScript(Path(motion.table), motion.pivot)
    if motion and motion.period:
        return SineScript(motion.shake, motion.rock, motion.period, motion.phase, motion.pivot)
    return None


@memoized_on_argument
def tank_settings(tank: TankTable) -> TankSettings:
    """Return the tank, in the axes that its table has."""
    return TankSettings(
        min=tank.min,
        max=tank.max,
        slip=tank.slip,
        restitution=tank.restitution,
        material=tank.material,
        script=script_of(tank),
        contact_angle=tank.contact_angle,
    )


def _drawn_color(solid: SolidTable) -> Triple:
    if solid.material == "holdout":
        return 0.0, 0.0, 0.0
    return solid.color or _DEFAULT_COLORS.get(solid.material, _ORANGE)


@memoized_on_argument
def solid_settings(solid: SolidTable) -> SolidSettings:
    """Return a solid, in the axes that its table has."""
    return SolidSettings(
        shape=shape_of(solid),
        script=script_of(solid),
        density=solid.density,
        slip=solid.slip,
        container=solid.container,
        name=solid.name,
        visible=solid.visible,
        material=solid.material,
        color=_drawn_color(solid),
        ior=solid.ior,
        roughness=solid.roughness,
        contact_angle=solid.contact_angle,
        release=solid.release or 0.0,
        velocity=solid.velocity,
        spin=solid.spin,
    )


@memoized_on_argument
def resolve_boundaries(scene: Scene) -> BoundarySettings:
    """Return the tank and the solids of a scene, in the world."""
    world = world_scene(scene)
    tank = tank_settings(world.tank) if world.tank else None
    return BoundarySettings(tank, tuple(map(solid_settings, world.solid)))

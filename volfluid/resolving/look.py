"""The settings of the surface, the camera, the materials, the environment and the methods.

All but the surface's are read from tables whose automatic defaults have been filled in.
"""

from volfluid.scene.defaults.materials import mixed_materials
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.mixing import share_names
from volfluid.scene.schema import Scene
from volfluid.scene.settings import (
    CameraKeyframeSettings,
    CameraSettings,
    EnvironmentSettings,
    FloorSettings,
    MaterialSettings,
    MixtureSettings,
    RenderSettings,
    SunSettings,
    SurfaceSettings,
)
from volfluid.scene.tables.camera import CameraTable
from volfluid.scene.tables.environment import EnvironmentTable, FloorTable
from volfluid.scene.tables.fields import known
from volfluid.scene.tables.materials import OpticsTable
from volfluid.scene.tables.render import RenderTable

_FILTER_RADIUS = 2.0  # spacings, by default


def resolve_surface(scene: Scene) -> SurfaceSettings:
    """Return how the scene's particles become a volume."""
    return SurfaceSettings(**dict(scene.surface))


@memoized_on_argument
def camera_settings(camera: CameraTable) -> CameraSettings:
    """Return the camera. What a keyframe leaves out is the camera's own."""
    position = known(camera.position)
    look_at = known(camera.look_at)
    keyframes = tuple(
        CameraKeyframeSettings(
            key.time, key.position or position, key.look_at or look_at, key.fov or camera.fov
        )
        for key in camera.keyframes
    )
    return CameraSettings(**camera.values_with(keyframes=keyframes))


def material_settings(material: OpticsTable) -> MaterialSettings:
    return MaterialSettings(
        ior=known(material.ior),
        absorption=known(material.absorption),
        scattering=known(material.scattering),
        anisotropy=material.anisotropy,
        has_surface=material.has_surface,
    )


def mixture_settings(scene: Scene) -> MixtureSettings:
    materials = tuple(map(material_settings, mixed_materials(scene)))
    return MixtureSettings(tuple(share_names(scene)), materials)


def floor_settings(floor: FloorTable) -> FloorSettings:
    return FloorSettings(
        height=known(floor.height),
        colors=floor.colors,
        contrast=floor.contrast,
        tile=known(floor.tile),
        center=known(floor.center),
        fade=floor.fade,
    )


@memoized_on_argument
def environment_settings(environment: EnvironmentTable) -> EnvironmentSettings:
    """Return the sky, the sun and the floor, once the preset has been applied."""
    floor = environment.floor
    sun = environment.sun
    return EnvironmentSettings(
        sky=environment.sky,
        sky_file=environment.sky_file,
        sky_rotation=environment.sky_rotation,
        floor=floor_settings(floor) if isinstance(floor, FloorTable) else None,
        sun=SunSettings(known(sun.direction), known(sun.intensity)),
    )


def render_settings(render: RenderTable, spacing: float) -> RenderSettings:
    filter_radius = render.filter_radius or _FILTER_RADIUS * spacing
    return RenderSettings(**render.values_with(filter_radius=filter_radius, plate=render.plate))

"""The settings of the surface, the camera, the materials, the environment and the methods.

But for the surface's, they are read from tables whose defaults have been filled in.
"""

from typing import TypeVar

from volfluid.scene.defaults import mixed_materials
from volfluid.scene.look import Camera, Environment, Floor, Render
from volfluid.scene.materials import Material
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

Value = TypeVar("Value")

_FILTER_RADIUS = 2.0  # spacings, by default


def _known(value: Value | None) -> Value:
    """Return the value of a key whose default has been filled in."""
    if value is None:
        raise ValueError("the scene's defaults have not been filled in")
    return value


def resolve_surface(scene: Scene) -> SurfaceSettings:
    """Return how the scene's particles become a volume."""
    return SurfaceSettings(**dict(scene.surface))


@memoized_on_argument
def camera_settings(camera: Camera) -> CameraSettings:
    position = _known(camera.position)
    look_at = _known(camera.look_at)
    keyframes = tuple(
        CameraKeyframeSettings(
            key.time, key.position or position, key.look_at or look_at, key.fov or camera.fov
        )
        for key in camera.keyframes
    )
    return CameraSettings(**(dict(camera) | {"keyframes": keyframes}))


def material_settings(material: Material) -> MaterialSettings:
    return MaterialSettings(
        ior=_known(material.ior),
        absorption=_known(material.absorption),
        scattering=_known(material.scattering),
        anisotropy=material.anisotropy,
        has_surface=material.has_surface,
    )


def mixture_settings(scene: Scene) -> MixtureSettings:
    materials = tuple(map(material_settings, mixed_materials(scene)))
    return MixtureSettings(tuple(share_names(scene)), materials)


def floor_settings(floor: Floor) -> FloorSettings:
    return FloorSettings(
        height=_known(floor.height),
        colors=floor.colors,
        contrast=floor.contrast,
        tile=_known(floor.tile),
        center=_known(floor.center),
        fade=floor.fade,
    )


@memoized_on_argument
def environment_settings(environment: Environment) -> EnvironmentSettings:
    floor = environment.floor
    sun = environment.sun
    return EnvironmentSettings(
        sky=environment.sky,
        sky_file=environment.sky_file,
        sky_rotation=environment.sky_rotation,
        floor=floor_settings(floor) if isinstance(floor, Floor) else None,
        sun=SunSettings(_known(sun.direction), _known(sun.intensity)),
        picture=environment.picture,
    )


def render_settings(render: Render, spacing: float) -> RenderSettings:
    filter_radius = render.filter_radius or _FILTER_RADIUS * spacing
    return RenderSettings(**(dict(render) | {"filter_radius": filter_radius}), plate=render.plate)

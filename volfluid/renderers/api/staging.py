"""Apply a variant, `parameters` and a `vf.Camera` to a frame's scene."""

import numpy as np
from torch import Tensor

from volfluid.core.errors import InputError, OverrideError
from volfluid.frame import Frame
from volfluid.renderers.api.camera import Camera, camera_table
from volfluid.renderers.api.extensions import with_users_surface
from volfluid.renderers.api.registry import require_surface
from volfluid.renderers.api.variants import Variant
from volfluid.renderers.gradients.inputs import scene_with, sky_picture
from volfluid.scene.loader import varied
from volfluid.scene.schema import Scene


def staged_frame(
    frame: Frame,
    variant: Variant,
    camera: Camera | None,
    parameters: dict[str, Tensor],
    aspect: float,
) -> Frame:
    """Return a copy of `frame` as the arguments of `render` ask for it.

    It shares the frame's volume and mesh where those still hold. `aspect` is the picture's width
    over its height.
    """
    scene = _with_variant(frame.scene, variant)
    scene = scene_with(scene, parameters, has_camera=camera is not None)
    if camera is not None:
        middle = scene.camera.look_at or np.mean(frame.extent().bounds, 0).tolist()
        scene = scene.model_copy(update={"camera": camera_table(camera, scene.camera, middle)})

    staged = frame.with_scene(scene)
    if variant.surface:
        staged = with_users_surface(staged, variant.surface)
    require_surface(variant.method, scene)

    picture = sky_picture(parameters)
    if picture is not None:
        resolved = staged.resolved_scene(aspect)
        environment = resolved.environment.under(picture)
        staged = staged.with_scene(resolved.model_copy(update={"environment": environment}))
    return staged


def _with_variant(scene: Scene, variant: Variant) -> Scene:
    if not variant.overrides:
        return scene
    try:
        return varied(scene, variant.overrides)
    except OverrideError as error:
        raise InputError(f"{variant.spec}: " + error.problem) from None

"""Refuse a method that cannot draw a scene, before any work is done."""

import torch

from volfluid.core.errors import InputError
from volfluid.renderers.assets import Assets
from volfluid.renderers.context import COUNTS
from volfluid.renderers.method import Method, ParticleSample
from volfluid.resolving import resolve
from volfluid.scene.layers import best_method
from volfluid.scene.schema import Scene
from volfluid.scene.settings import Settings
from volfluid.solids.glass import require_closed_glass


def check_drawable(
    method: Method | None, scene: Scene, sample: ParticleSample, assets: Assets
) -> None:
    """Refuse now what would fail at the first picture of a run's `scene`.

    With no `method`, only the sky and the solids are checked. The sky's file is read once, into
    the renderer's `assets`.
    """
    settings = resolve(scene)
    if method is not None:
        method.check_machine()
        method.check_run(settings, sample)
        _require_inputs(method, settings)
        require_surface(method, scene)

    if settings.environment.sky_file is not None:  # which may be damaged
        assets.sky(settings.environment, torch.device("cpu"))
    require_closed_glass(settings.boundaries)


def require_surface(method: Method, scene: Scene) -> None:
    """Refuse smoke to a method that refracts at a surface, and so would draw a black blob."""
    # A scene's smoke is drawn as a liquid only if the user has chosen a material for it.
    has_default_material = "preset" not in scene.material.model_fields_set
    is_smoke = not scene.material.has_surface or (scene.smoke is not None and has_default_material)
    if is_smoke and method.refracts and scene.render.view == "color":
        raise InputError(f"smoke has no surface for this method to draw; use {best_method(scene)}")


def _require_inputs(method: Method, settings: Settings) -> None:
    """Refuse a debug view that the method has no counts for, or a run without its particles."""
    view = settings.render.view
    if method.needs in ("frame", "texture") and view in COUNTS:
        raise InputError(f"render.view: this method has no '{view}'; choose normals or depth")

    layer = settings.layer
    if method.needs == "particles" and layer.points is None:
        raise InputError(
            f"{layer.name} has no particles for screen or particles to draw; use {layer.methods[0]}"
        )

"""TEMPORARY: the old calls, until their last caller has moved."""

from typing import Any

from volfluid.core.runtime import Vec, func, struct
from volfluid.renderers.media.kubelka_munk import grey_stand_in, stack_layers
from volfluid.renderers.media.medium import Medium
from volfluid.renderers.media.mixture import Mixture, shares_at_nodes, with_coefficients
from volfluid.renderers.media.streaks import deep_shadow_map, streak_shadow
from volfluid.renderers.shapes.hit import Ray
from volfluid.resolving import resolve
from volfluid.volume.mixture import mixed_coefficients


@struct
class OldColumn:
    """See `LayerStack`."""

    left: Vec
    near: Vec
    deep: Vec
    sunlit: float


@func
def look_into(mixture: Mixture, medium: Medium, ray: Ray, distance: float, sun: Vec) -> OldColumn:
    s = stack_layers(mixture, medium, ray, distance, sun)
    return OldColumn(s.transmittance, s.skin_factor, s.deep_reflectance, s.sun_visibility)


def stand_in(scene: Any, spacing: float) -> Any:
    return grey_stand_in(resolve(scene).mixture, spacing)


def mixture_grid(grid: Any, x: Any, shares: Any, scene: Any) -> Any:
    settings = resolve(scene)
    found = mixed_coefficients(shares_at_nodes(grid, x, shares), settings.mixture, settings.spacing)
    return with_coefficients(grid, *found, settings.material.anisotropy)


def deep_shadow(prepared: Any, view: Any, streaks: Any) -> Any:
    return deep_shadow_map(view, streaks)


def foam_shadow(prepared: Any, view: Any) -> Any:
    from volfluid.renderers.prepared_media import streaks_of

    return streak_shadow(view, streaks_of(prepared))

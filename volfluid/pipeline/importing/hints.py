"""Notices for what looks wrong about particle files: their upward axis, their unit, their walls.

The thresholds are chosen by eye. They only decide whether a hint is given.
"""

import numpy as np
from torch import Tensor

from volfluid.core.options import setting
from volfluid.formats.labels import first_named
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.scene.tables.files import InputTable

_KIND_ATTRIBUTES = "particletype", "tag"  # by which JAX-SPH and learned simulators mark their walls
_MOST_KINDS_NAMED = 8
_DUALSPHYSICS_ID = "Idp"  # an attribute of DualSPHysics, whose cases have z up

_FLAT = 1e-3  # spacings: particles that spread less along an axis lie in a plane
_FEWEST_TO_JUDGE = 50  # particles, from which their fall and their piling mean something
_LEAST_FALL = 2  # spacings
_LEAST_PILING = 0.03  # of all particles
_DOMINANCE = 3  # times as strong as along y must a sign of gravity along z be
_IMPLAUSIBLE_SPACING = 1.5  # metres


def _piling(heights: Tensor, spacing: float) -> float:
    """Return how much larger a share of the liquid lies in its lowest layer than in its highest."""
    low, high = heights.aminmax()
    in_lowest = int((heights < low + spacing).sum())
    in_highest = int((heights > high - spacing).sum())
    return (in_lowest - in_highest) / len(heights)


def _settles_along_z(first: Tensor, last: Tensor, spacing: float) -> bool:
    """Tell whether the liquid falls toward -z between two frames, or is piled up there."""
    _, fall_y, fall_z = (first.median(0).values - last.median(0).values).tolist()
    falls = fall_z > _LEAST_FALL * spacing + _DOMINANCE * abs(fall_y)

    piling_y = _piling(last[:, 1], spacing)
    piling_z = _piling(last[:, 2], spacing)
    return falls or piling_z > _LEAST_PILING + _DOMINANCE * abs(piling_y)


def _wall_hint(settings: InputTable, cloud: PointCloud) -> str | None:
    """Point out an attribute that may tell walls from liquid, unless the user selects already."""
    name = first_named(cloud.attributes, _KIND_ATTRIBUTES)
    if not name or settings.keep or settings.phase:
        return None
    kinds = np.unique(cloud.attributes[name])
    if len(kinds) < 2:
        return None

    values = ", ".join(f"{kind:g}" for kind in kinds[:_MOST_KINDS_NAMED])
    return (
        f"its '{name}' has the values {values}; if some mark walls, keep only the liquid's with "
        + setting(f"input.keep.{name}", "VALUE")
    )


def import_hints(
    settings: InputTable, cloud: PointCloud, first: Tensor, last: Tensor, spacing: float
) -> list[str]:
    """Return the notices for a sequence.

    Args:
        settings: how the files are taken.
        cloud: its first frame, as read.
        first: (N, 3) positions of that frame, in the world.
        last: (M, 3) positions of its last frame, in the world.
        spacing: in metres.
    """
    hints = [cloud.notice] if cloud.notice else []
    is_flat = ((last.amax(0) - last.amin(0)) < _FLAT * spacing).tolist()
    if is_flat.count(True) == 1 and len(last) > 3:  # any three points lie in a plane
        hints.append("the particles lie in a plane, and are drawn as a slab one spacing thick")

    wall_hint = _wall_hint(settings, cloud)
    if wall_hint:
        hints.append(wall_hint)

    _, is_flat_in_y, is_flat_in_z = is_flat
    is_up_open = "up" not in settings.model_fields_set
    if is_up_open and not is_flat_in_z and len(last) > _FEWEST_TO_JUDGE:
        is_dualsphysics = _DUALSPHYSICS_ID in cloud.attributes
        if is_flat_in_y or is_dualsphysics or _settles_along_z(first, last, spacing):
            hints.append("z looks like the upward axis; if it is, add " + setting("input.up", "z"))

    if spacing > _IMPLAUSIBLE_SPACING and "unit" not in settings.model_fields_set:
        hints.append(
            f"the files state no unit, and particles lie {spacing:.3g} m apart; for millimetres "
            "add " + setting("input.unit", "mm")
        )
    return hints

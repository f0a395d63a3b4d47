"""The media of a prepared frame that only some methods need: its density, and its whitewater."""

from volfluid.renderers.media.dense_grid import DenseGrid, no_grid
from volfluid.renderers.media.density import make_density, shadow_density
from volfluid.renderers.media.streaks import Streaks, make_streaks
from volfluid.renderers.prepared import PreparedFrame


def density_grid(prepared: PreparedFrame) -> DenseGrid:
    """Return the density over the bounds of the liquid or the smoke."""
    if prepared.liquid_bounds is None:
        return no_grid(prepared.device)
    return make_density(
        prepared.frame.volume,
        prepared.liquid_bounds,
        prepared.spacing,
        prepared.origin,
        has_surface=prepared.settings.material.has_surface,
    )


def shading_density(prepared: PreparedFrame, density: DenseGrid) -> DenseGrid:
    """Return the `density` as it casts shadows, which differs for a mixture."""
    materials = prepared.without_liquid.world.materials
    return shadow_density(density, materials.mixture, materials.media)


def streaks_of(prepared: PreparedFrame) -> Streaks:
    """Return the streaks of a frame's whitewater, which it must have."""
    whitewater = prepared.frame.whitewater
    if whitewater is None:
        raise ValueError("the frame has no whitewater")
    settings = prepared.settings
    points = prepared.local_points(whitewater.positions)
    gravity = settings.fluid.gravity_scale
    return make_streaks(whitewater, points, prepared.spacing, settings.shutter_time, gravity)

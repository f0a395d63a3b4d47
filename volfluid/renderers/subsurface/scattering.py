"""Light a liquid that scatters: find what enters it, let that diffuse, and keep the result."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.transfer import constant
from volfluid.renderers.irradiance.final_gathering import Gatherer, gather_ambient, with_ambient
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.subsurface_light import SubsurfaceLight
from volfluid.renderers.media.dense_grid import DenseGrid, grid_over, sample_nodes
from volfluid.renderers.media.mixture import soften_grid
from volfluid.renderers.media.turbidity import Turbidity
from volfluid.renderers.subsurface.ambient import ambient_change, open_ambient
from volfluid.renderers.subsurface.body import Body, find_body
from volfluid.renderers.subsurface.diffusion import SurfaceCondition, solve_diffusion
from volfluid.renderers.subsurface.direct import direct_light_at
from volfluid.renderers.subsurface.surface_grid import surface_grid
from volfluid.solids.transforms import Array

# These trade time against the error from the path tracer, which tests/renderers/subsurface bounds.
_DENSE_CELL = 0.6  # spacings: it gives every droplet a node
_HAZE_CELL = 1.5
_MAX_NODES = 2_000_000
_SURFACE_GRID_CELLS = 1.5  # the body's cells to one of the grid that rays read
_GUESS_RAYS = 3  # from each link, for a dense liquid's second guess
_FINAL_RAYS = 10
_FIRST_GUESS = 0.85  # at the ambient light, as a share of that in the open
_SKIN_CELLS = 2.5  # light that turns back within this depth comes out too near to be resolved
# Where light spreads less than a cell, or hardly any comes back, the grid has nothing to add but
# its own error. So its solution fades out about this κ times the cell, and below this albedo.
_UNRESOLVED_DECAY = 1.8
_DARK_ALBEDO = 0.2
_MIN_SOLVED_WEIGHT = 0.02  # below which the solve is left out


def with_scattering(gatherer: Gatherer, direct: Lighting, turbidity: Turbidity) -> Lighting:
    """Return the `direct` lighting with the ambient light and the liquid's scattered light added.

    The two depend on each other. So the liquid first glows by a guess, which lights the floor, the
    solids and its own other parts, and is then lit by those.
    """
    prepared = gatherer.prepared
    bounds = prepared.liquid_bounds
    body = None
    if bounds is not None:
        cell = max(_DENSE_CELL if turbidity.is_dense else _HAZE_CELL, prepared.pixel_width)
        grid = _grid_around(bounds, cell, _MAX_NODES, prepared.device)
        body = find_body(gatherer.traceable, grid, prepared.device)
    if bounds is None or body is None:
        return with_ambient(prepared, direct, gather_ambient(gatherer, direct))

    liquid = _LitLiquid(gatherer, direct, turbidity, body, bounds)
    guess = liquid.scattered_light(_FIRST_GUESS * liquid.open_ambient, is_guess=True)
    direct = replace(direct, subsurface=guess)
    light = with_ambient(prepared, direct, gather_ambient(gatherer, direct))

    if turbidity.is_dense:  # without a second guess its hollows would be too bright and too pale
        ambient = liquid.ambient_under(light, _GUESS_RAYS)
        light = replace(light, subsurface=liquid.scattered_light(ambient, is_guess=True))
    ambient = liquid.ambient_under(light, _FINAL_RAYS)
    return replace(light, subsurface=liquid.scattered_light(ambient, is_guess=False))


def _grid_around(bounds: Array, cell: float, max_nodes: int, device: torch.device) -> DenseGrid:
    """Return a grid with a margin, so that its border lies outside the liquid."""
    return grid_over(bounds + np.array([[-1.5], [1.5]]) * cell, cell, max_nodes, device)


class _LitLiquid:
    """A body under its direct light, which scatters any ambient light that it is given.

    Ambient light is the (L, 3) irradiance at the links. Only *dry* links get any, which are those
    with no wall against them.
    """

    def __init__(
        self, gatherer: Gatherer, light: Lighting, turbidity: Turbidity, body: Body, bounds: Array
    ) -> None:
        prepared = gatherer.prepared
        self._gatherer = gatherer
        self._light = light
        self._turbidity = turbidity
        self._body = body
        self._bounds = bounds
        self._material = prepared.settings.material
        # The share of diffuse light from outside that passes the surface.
        self._transmittance = (1 - turbidity.trapped) * self._material.ior**2

        self._direct = direct_light_at(gatherer.traceable, light, body.links)
        wall = self._direct.wall
        self._trapped = torch.where(wall < 0, turbidity.trapped, wall)
        self._is_dry = wall[:, 0] < 0
        self._dry = self._is_dry.nonzero()[:, 0]

        under_sky = replace(light, skylight=prepared.sky.irradiance)
        dry_normals = body.links.normals[self._dry]
        self.open_ambient = torch.zeros_like(body.links.points)
        self.open_ambient[self._dry] = open_ambient(prepared, under_sky, dry_normals)

    def ambient_under(self, light: Lighting, rays: int) -> Tensor:
        """Return the ambient light in a world that is lit by `light`, by `rays` from each link."""
        ambient = self.open_ambient.clone()
        if len(self._dry):
            points = self._body.links.points[self._dry]
            normals = self._body.links.normals[self._dry]
            ambient[self._dry] += ambient_change(self._gatherer, light, points, normals, rays)
        return ambient

    def scattered_light(self, ambient: Tensor, *, is_guess: bool) -> SubsurfaceLight:
        """Return the scattered light. A guess takes a dense liquid as deep, and solves nothing."""
        if self._turbidity.is_dense:
            return self._light_on_surface(ambient, is_guess)
        return replace(self._light.subsurface, grid=self._haze_fluence(ambient))

    def _light_on_surface(self, ambient: Tensor, is_guess: bool) -> SubsurfaceLight:
        """Return the light that comes back to a dense liquid's surface."""
        prepared = self._gatherer.prepared
        turbidity = self._turbidity
        cell = self._body.cell_size
        total_return = constant(self._light.subsurface.total_return, prepared.device)
        diffuse = self._direct.drift + self._transmittance * ambient
        returned = (self._direct.entering + diffuse) * total_return

        from_deep = torch.zeros_like(returned)
        albedo_weight = (turbidity.albedo / _DARK_ALBEDO).clip(0, 1) ** 2
        solved_weight = albedo_weight / (1 + (turbidity.decay * cell / _UNRESOLVED_DECAY) ** 4)
        if not is_guess and solved_weight.max() > _MIN_SOLVED_WEIGHT:
            sinking = self._direct.sinking + diffuse
            surface = SurfaceCondition(sinking, self._trapped)
            arriving = solve_diffusion(self._body, turbidity, surface).arriving
            from_deep = (arriving - sinking * total_return) * prepared.tensor(solved_weight)

        # The direct light's local return is left out here, since each hit adds its own.
        skin_albedo = turbidity.skin_albedo(_SKIN_CELLS * cell)
        local_return = tuple((skin_albedo / (1 - turbidity.trapped)).tolist())
        returned -= self._direct.entering * constant(local_return, prepared.device)
        irradiances = torch.cat([returned, from_deep], 1).where(self._is_dry[:, None], 0.0)

        grid_cell = _SURFACE_GRID_CELLS * cell
        grid = _grid_around(self._bounds, grid_cell, _MAX_NODES // 8, prepared.device)
        grid = surface_grid(grid, self._body.links, irradiances, self._direct.brightness)
        return replace(self._light.subsurface, grid=grid, local_return=local_return)

    def _haze_fluence(self, ambient: Tensor) -> DenseGrid:
        """Return a haze's fluence. The direct light enters it as the beams that scatter within."""
        prepared = self._gatherer.prepared
        body = self._body
        scattering = prepared.tensor(np.multiply(self._material.scattering, prepared.spacing))
        source = sample_nodes(self._light.beams, body.grid, body.nodes) * scattering
        surface = SurfaceCondition(self._transmittance * ambient, self._trapped)
        fluence = solve_diffusion(body, self._turbidity, surface, source).fluence

        # In clear liquid, even irradiance E from all around would give a fluence of 4 ior² E.
        totals = torch.stack([fixed_sum(channel) for channel in ambient.T])
        mean_ambient = totals / max(len(self._dry), 1)
        return _extrapolated(body, fluence, far_away=4 * self._material.ior**2 * mean_ambient)


def _extrapolated(body: Body, fluence: Tensor, far_away: Tensor) -> DenseGrid:
    """Return the body's fluence on its whole grid, so that it can be interpolated at the surface.

    It is a weighted mean, in which a node's own value far outweighs its neighbours', and theirs
    far outweigh the value `far_away`.
    """
    grid = body.grid
    weighted = fluence.new_zeros((grid.nx * grid.ny * grid.nz, 4))  # RGB, and the weight
    weighted[body.nodes] = torch.nn.functional.pad(fluence, (0, 1), value=1.0)
    blurred = soften_grid(weighted.view(grid.nx, grid.ny, grid.nz, 4))
    weighted.add_(blurred.view(-1, 4), alpha=0.05)
    values = (weighted[:, :3] + 1e-5 * far_away) / (weighted[:, 3:] + 1e-5)
    return replace(grid, values=values.view(-1))

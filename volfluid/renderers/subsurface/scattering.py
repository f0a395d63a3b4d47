"""Light a liquid that scatters: find what enters it, let that diffuse, and keep the result."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.transfer import constant
from volfluid.renderers.irradiance.ambient import Gatherer, gather_ambient, with_ambient
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.lights.sky import load_sky
from volfluid.renderers.media.dense_grid import DenseGrid, grid_over, sample_nodes
from volfluid.renderers.media.turbidity import Turbidity
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.subsurface.body import Body, body_of
from volfluid.renderers.subsurface.diffusion import Boundary, solve
from volfluid.renderers.subsurface.entering import ambient_change, direct_at, open_ambient
from volfluid.renderers.subsurface.glow import SubsurfaceLight, with_surface_light
from volfluid.renderers.textures.images import soften

_DENSE_CELL, _HAZE_CELL = 0.6, 1.5  # spacings. The first gives every droplet a node
_MOST_NODES = 2_000_000
_SKIN = 2.5  # cells, within which light comes back too near to be resolved
_UNRESOLVED = 1.8  # κ times the cell
_DARK = 0.2  # an albedo
_FEW_RAYS, _RAYS = 3, 10  # from each link, for a second guess and for the result
_SHADED = 0.85  # a first guess at the ambient light, as a share of that in the open


def _grid(prepared: PreparedFrame, cell: float, most: int) -> DenseGrid:
    assert prepared.liquid_bounds is not None
    bounds = prepared.liquid_bounds + np.array([[-1.5], [1.5]]) * cell
    return grid_over(bounds, cell, most, prepared.device)


def _haze(body: Body, fluence: Tensor, guess: Tensor) -> DenseGrid:
    """Return the fluence on the whole grid. It goes on smoothly beyond the body, as a `guess`."""
    grid = body.grid
    sums = fluence.new_zeros((grid.nx * grid.ny * grid.nz, 4))
    sums[body.nodes] = torch.nn.functional.pad(fluence, (0, 1), value=1.0)
    around = soften(soften(sums.view(grid.nx, grid.ny, grid.nz, 4)).view(grid.nx, 1, -1))
    sums.add_(around.view(-1, 4), alpha=0.05)
    values = (sums[:, :3] + 1e-5 * guess) / (sums[:, 3:] + 1e-5)
    return replace(grid, values=values.view(-1))


def with_scattering(gatherer: Gatherer, direct: Lighting, turbidity: Turbidity) -> Lighting:
    """Return the `direct` lighting with the ambient light and the liquid's glow added.

    The two depend on each other. So the liquid first glows by a guess, which lights the floor, the
    solids and its own other parts, and is then lit by those. A dense one takes a further turn,
    or its hollows would be too bright and too pale.
    """
    prepared, is_dense = gatherer.prepared, turbidity.is_dense
    cell = max(_DENSE_CELL if is_dense else _HAZE_CELL, prepared.pixel)
    glow, body = direct.glow, None
    if prepared.liquid_bounds is not None:
        body = body_of(gatherer.traceable, _grid(prepared, cell, _MOST_NODES), prepared.device)
    if body is None:
        return with_ambient(prepared, direct, gather_ambient(gatherer, direct))

    links, cell, ior = body.links, 1 / body.grid.scale, prepared.scene.material.ior or 1.0
    lit = direct_at(gatherer.traceable, direct, links)
    is_dry = lit.wall[:, 0] < 0
    dry, trapped = is_dry.nonzero()[:, 0], torch.where(lit.wall < 0, turbidity.trapped, lit.wall)
    passing = (1 - turbidity.trapped) * ior**2  # of diffuse light from outside
    sky = load_sky(prepared.scene.environment, prepared.device)
    ambient = torch.zeros_like(links.points)
    ambient[dry] = open_ambient(
        gatherer, replace(direct, skylight=sky.irradiance), links.normals[dry]
    )
    local = turbidity.skin_albedo(_SKIN * cell) / (1 - turbidity.trapped)
    glow = replace(
        glow, grid=_grid(prepared, 1.5 * cell, _MOST_NODES // 8), local=tuple(local.tolist())
    )

    def glowing(around: Tensor, *, is_guess: bool) -> SubsurfaceLight:
        if not is_dense:
            scattering = np.multiply(prepared.scene.material.scattering or 0.0, prepared.spacing)
            source = sample_nodes(direct.beams, body.grid, body.nodes) * prepared.tensor(scattering)
            fluence, _ = solve(body, turbidity, Boundary(passing * around, trapped), source)
            mean = torch.stack([fixed_sum(one) for one in around.T]) / max(len(dry), 1)
            return replace(glow, grid=_haze(body, fluence, 4 * ior**2 * mean))
        entering = lit.light + lit.drift + passing * around
        arriving = entering * constant(glow.whole, prepared.device)
        # Where light spreads less than a cell, or hardly any comes back, the grid has nothing to
        # add but its own error.
        resolved = (turbidity.albedo / _DARK).clip(0, 1) ** 2 / (
            1 + (turbidity.decay * cell / _UNRESOLVED) ** 4
        )
        if not is_guess and resolved.max() > 0.02:
            _, solved = solve(body, turbidity, Boundary(entering, trapped))
            arriving.lerp_(solved, prepared.tensor(resolved))
        smooth = (arriving - lit.light * constant(glow.local, prepared.device)) * is_dry[:, None]
        return with_surface_light(glow, links, smooth, lit.brightness)

    direct = replace(direct, glow=glowing(_SHADED * ambient, is_guess=True))
    light = with_ambient(prepared, direct, gather_ambient(gatherer, direct))
    around, places = ambient.clone(), (links.points[dry], links.normals[dry])
    for rays in (_FEW_RAYS, _RAYS)[not is_dense :]:
        if len(dry):
            around[dry] = ambient[dry] + ambient_change(gatherer, light, *places, rays)
        light = replace(light, glow=glowing(around, is_guess=rays < _RAYS))
    return light

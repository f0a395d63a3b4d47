"""The compiled splat's grids, with gradients.

The results are the kernels' own. On the way back the costly steps have kernels too. The others are
differentiated by running their plain-torch twins again, one at a time, so that only the steps'
inputs are kept. `by_x` is the gradient of the loss with respect to x.
"""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from volfluid.core.pytorch.autograd import vector_jacobian_product, with_pullback
from volfluid.core.runtime import floats
from volfluid.volume.bricks import NEIGHBOUR_STRIDES, Bricks
from volfluid.volume.splatting.coarse import CoarseGrid
from volfluid.volume.splatting.coarse_kernels import CompiledCoarseGrid
from volfluid.volume.splatting.fine import DROPLET_FILL, FineGrid, ThinLiquid, meshed_fraction
from volfluid.volume.splatting.fine_kernels import CompiledFineGrid

_Step = Callable[..., Tensor]


def _with_twin(compiled: _Step, twin: _Step, *inputs: Tensor) -> Tensor:
    """Return `compiled(*inputs)`, with the gradient of `twin(*inputs)`."""
    detached = [floats(tensor) for tensor in inputs]

    def pullback(by_result: Tensor) -> Sequence[Tensor]:
        return vector_jacobian_product(lambda *leaves: [twin(*leaves)], detached, [by_result])

    return with_pullback([compiled(*detached)], inputs, pullback)[0]


class DifferentiableCoarseGrid(CompiledCoarseGrid):
    """`CompiledCoarseGrid` with gradients."""

    def _convolve(self, values: Tensor, taps: Tensor) -> Tensor:
        """The taps are symmetric, so the adjoint is the same passes in the opposite order.

        The order matters, since each pass drops what falls into absent bricks.
        """

        def pullback(by_result: Tensor) -> list[Tensor]:
            z_first = by_result.transpose(1, 3).contiguous()
            return [self._convolve_axes(z_first, taps, NEIGHBOUR_STRIDES[::-1]).transpose(1, 3)]

        return with_pullback([super()._convolve(floats(values), taps)], [values], pullback)[0]

    def bulkiness(self, padded_fill: Tensor, reach: float) -> tuple[Tensor, Tensor]:
        """As `CoarseGrid.bulkiness`."""
        detached = floats(padded_fill)
        twin = functools.partial(CoarseGrid.bulkiness, self, reach=reach)

        def pullback(*by_results: Tensor) -> Sequence[Tensor]:
            return vector_jacobian_product(twin, [detached], by_results)

        bulkiness, weight = with_pullback(
            super().bulkiness(detached, reach), [padded_fill], pullback
        )
        return bulkiness, weight

    def select_fine_bricks(
        self, padded_fill: Tensor, level: float, thin: Bricks
    ) -> tuple[Bricks, Bricks]:
        return super().select_fine_bricks(floats(padded_fill), level, thin)

    def solve_offset(
        self, deficit: Tensor, loss: Tensor, gain: Tensor, max_offset: float
    ) -> Tensor:
        compiled = functools.partial(super().solve_offset, max_offset=max_offset)
        twin = functools.partial(CoarseGrid.solve_offset, self, max_offset=max_offset)
        return _with_twin(compiled, twin, deficit, loss, gain)


class DifferentiableFineGrid(CompiledFineGrid):
    """`CompiledFineGrid` with gradients."""

    def blend(self, padded_blurred: Tensor, thin: ThinLiquid | None) -> Tensor:
        """As `FineGrid.blend`."""
        # The way back keeps these, but not the thin liquid's tensors with their graph.
        thin_bricks = None if thin is None else thin.bricks
        thin_tensors = () if thin is None else (thin.fill, thin.padded_weight)

        def blend_as(kind: type[FineGrid], blurred: Tensor, *tensors: Tensor) -> Tensor:
            rebuilt = None if thin_bricks is None else ThinLiquid(thin_bricks, *tensors)
            return kind.blend(self, blurred, rebuilt)

        compiled = functools.partial(blend_as, CompiledFineGrid)
        twin = functools.partial(blend_as, FineGrid)
        return _with_twin(compiled, twin, padded_blurred, *thin_tensors)

    def volume_balance(
        self, fill: Tensor, target_volume: Tensor, blurred: Tensor, tessellation_loss: float
    ) -> Tensor:
        """As `FineGrid.volume_balance`."""
        inputs = fill, target_volume, blurred
        fill, target_volume, blurred = map(floats, inputs)
        balance = super().volume_balance(fill, target_volume, blurred, tessellation_loss)

        def pullback(by_balance: Tensor) -> tuple[Tensor, ...]:
            """Return the gradients of the fill, the target volume and the blurred fill."""
            by_deficit, by_loss, by_gain = by_balance
            meshed = meshed_fraction(blurred, tessellation_loss)
            by_enclosed = by_loss - by_gain - meshed * by_deficit
            by_fill = self.enclosed_adjoint(fill, torch.stack([-by_loss, by_enclosed, by_gain], 4))

            # The blurred fill acts only through `meshed`, where that is not clamped.
            by_meshed = by_deficit * (balance[0] - target_volume) / meshed
            is_unclamped = (blurred > 0) & (blurred < DROPLET_FILL)
            by_blurred = (by_meshed * (tessellation_loss / DROPLET_FILL)).where(is_unclamped, 0.0)
            return by_fill, by_deficit, by_blurred

        return with_pullback([balance], inputs, pullback)[0]

    def offset_and_clip(
        self, fill: Tensor, padded_offset: Tensor, level: float, slope: float
    ) -> Tensor:
        """As `FineGrid.offset_and_clip`. The way back needs `fill`, so the kernel gets a copy."""

        def compiled(plain_fill: Tensor, offset: Tensor) -> Tensor:
            return CompiledFineGrid.offset_and_clip(self, plain_fill.clone(), offset, level, slope)

        twin = functools.partial(FineGrid.offset_and_clip, self, level=level, slope=slope)
        return _with_twin(compiled, twin, fill, padded_offset)

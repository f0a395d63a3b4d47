"""The compiled splat's grids, with gradients.

The results are the kernels' own. On the way back the costly steps have kernels too. The others run
their plain-torch twins again, one at a time, so that only the steps' inputs are kept.
"""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from volfluid.core.maths.autograd import attached, pulled_back
from volfluid.core.runtime import floats
from volfluid.volume.bricks import Bricks
from volfluid.volume.padding import APRON
from volfluid.volume.splatting.coarse import Coarse
from volfluid.volume.splatting.coarse_kernels import CompiledCoarse
from volfluid.volume.splatting.fine import DROPLET_FILL, Fine, Thin
from volfluid.volume.splatting.fine_kernels import CompiledFine

_Step = Callable[..., Tensor]


def _with_twin(compiled: _Step, twin: _Step, *inputs: Tensor) -> Tensor:
    plain = [floats(one) for one in inputs]

    def pullback(by: Tensor) -> Sequence[Tensor]:
        return pulled_back(lambda *own: [twin(*own)], plain, [by])

    return attached([compiled(*plain)], inputs, pullback)[0]


class DifferentiableCoarse(CompiledCoarse):
    """`CompiledCoarse` with gradients."""

    def _blurred(self, values: Tensor, taps: Tensor) -> Tensor:
        def pullback(by: Tensor) -> list[Tensor]:
            """Blur along the same axes in the opposite order."""
            turned = self.along_axes(by.transpose(1, 3).contiguous(), taps, (1, 3, 9))
            return [turned.transpose(1, 3)]

        return attached([super()._blurred(floats(values), taps)], [values], pullback)[0]

    def thickness(self, smooth: Tensor, reach: float) -> tuple[Tensor, Tensor]:
        plain, twin = floats(smooth), functools.partial(Coarse.thickness, self, reach=reach)
        found = super().thickness(plain, reach)
        thickness, weight = attached(found, [smooth], lambda *by: pulled_back(twin, [plain], by))
        return thickness, weight

    def children(self, smooth: Tensor, level: float, stamped: Bricks) -> tuple[Bricks, Bricks]:
        return super().children(floats(smooth), level, stamped)

    def shift(self, lack: Tensor, loss: Tensor, gain: Tensor, most: float) -> Tensor:
        compiled = functools.partial(super().shift, most=most)
        twin = functools.partial(Coarse.shift, self, most=most)
        return _with_twin(compiled, twin, lack, loss, gain)


class DifferentiableFine(CompiledFine):
    """`CompiledFine` with gradients."""

    def draft(self, smooth: Tensor, thin: Thin | None) -> Tensor:
        bricks = thin.bricks if thin else self.bricks

        def by(kind: type[Fine]) -> _Step:
            return lambda own, *more: kind.draft(self, own, Thin(bricks, *more) if more else None)

        return _with_twin(by(CompiledFine), by(Fine), smooth, *(thin[1:] if thin else ()))

    def balance(self, fill: Tensor, mass: Tensor, smooth: Tensor, cut: float) -> Tensor:
        inputs = fill, mass, smooth
        fill, mass, smooth = map(floats, inputs)
        found = super().balance(fill, mass, smooth, cut)

        def pullback(by: Tensor) -> tuple[Tensor, ...]:
            (lack, loss, gain), is_faint = by, (smooth > 0) & (smooth < DROPLET_FILL)
            kept = 1 - cut * (1 - smooth / DROPLET_FILL).clamp(0, 1)
            by_shares = torch.stack([-loss, loss - gain - kept * lack, gain], 4)
            by_shares = torch.nn.functional.pad(by_shares, (0, 0, *[APRON] * 6)).view(-1, 3)
            by_smooth = lack * (found[0] - mass) / kept * (cut / DROPLET_FILL) * is_faint
            return self.back_through_shares(fill, by_shares), lack, by_smooth

        return attached([found], inputs, pullback)[0]

    def finish(self, fill: Tensor, shift: Tensor, level: float, slope: float) -> Tensor:
        def compiled(own: Tensor, moved: Tensor) -> Tensor:
            return CompiledFine.finish(self, own.clone(), moved, level, slope)

        twin = functools.partial(Fine.finish, self, level=level, slope=slope)
        return _with_twin(compiled, twin, fill, shift)

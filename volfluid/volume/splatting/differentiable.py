"""The compiled splat's grids, with gradients.

The results are the kernels' own. On the way back each step runs its plain-torch twin again, one at
a time, so that only the steps' inputs are kept.
"""

import functools
from collections.abc import Callable, Sequence

from torch import Tensor

from volfluid.core.maths.autograd import attached, pulled_back
from volfluid.core.runtime import floats
from volfluid.volume.bricks import Bricks
from volfluid.volume.padding import pad
from volfluid.volume.splatting.coarse import Coarse
from volfluid.volume.splatting.coarse_kernels import CompiledCoarse
from volfluid.volume.splatting.fine import Fine, Thin
from volfluid.volume.splatting.fine_kernels import CompiledFine

_Step = Callable[..., Tensor]


def _with_twin(compiled: _Step, twin: _Step, *inputs: Tensor) -> Tensor:
    plain = [floats(one) for one in inputs]

    def pullback(by: Tensor) -> Sequence[Tensor]:
        return pulled_back(lambda *own: [twin(*own)], plain, [by])

    return attached([compiled(*plain)], inputs, pullback)[0]


class DifferentiableCoarse(CompiledCoarse):
    """`CompiledCoarse` with gradients."""

    def padded(self, values: Tensor) -> Tensor:
        both = (
            functools.partial(pad, around=self.bricks.neighbours, backend=backend)
            for backend in ("compiled", "torch")
        )
        return _with_twin(next(both), next(both), values)

    def _blurred(self, values: Tensor, taps: Tensor) -> Tensor:
        compiled = functools.partial(super()._blurred, taps=taps)
        return _with_twin(compiled, functools.partial(Coarse._blurred, self, taps=taps), values)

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
        compiled = functools.partial(super().balance, cut=cut)
        return _with_twin(
            compiled, functools.partial(Fine.balance, self, cut=cut), fill, mass, smooth
        )

    def finish(self, fill: Tensor, shift: Tensor, level: float, slope: float) -> Tensor:
        def compiled(own: Tensor, moved: Tensor) -> Tensor:
            return CompiledFine.finish(self, own.clone(), moved, level, slope)

        twin = functools.partial(Fine.finish, self, level=level, slope=slope)
        return _with_twin(compiled, twin, fill, shift)

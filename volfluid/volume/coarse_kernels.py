"""`Coarse` as compiled kernels."""

import torch
from torch import Tensor

from volfluid.core.inline import greater, lesser
from volfluid.core.runtime import LOW_BITS, Backend, Floats, Ints, Static, Vectors, kernel, qd, vec
from volfluid.volume.bricks import BRICK
from volfluid.volume.coarse import DEEP, DEEP_BONUS, DROPLET_FILL, LEAST_SLOPE, THICK, THIN, Coarse
from volfluid.volume.refinement import APRON, PADDED, Refinement


@kernel
def _blur(
    values: Floats, count: int, around: Ints, taps: Floats, step: int, lanes: int, out: Floats
) -> None:
    qd.loop_config(block_dim=4)
    for brick in range(count):
        for plane in range(BRICK):
            total = qd.Vector.zero(qd.f32, BRICK**2)  # a loop that stores only here becomes SIMD
            for source in range(plane, plane + 2 * BRICK + 1):
                slot = around[27 * brick + 13 + step * ((source >> 3) - 1)]
                if slot < count:
                    at, tap = (slot * 512 + (source & 7) * 64) & LOW_BITS, taps[source - plane]
                    for lane in range(lanes & 96):
                        total[lane] = total[lane] + tap * values[at + lane]
            for lane in range(BRICK**2):
                out[((brick * 512 + plane) & LOW_BITS) + BRICK * lane] = total[lane]


@kernel
def _thickness(smooth: Floats, count: int, reach: float, out: Floats, weight: Floats) -> None:
    qd.loop_config(block_dim=256)
    for row in range(count * BRICK**2):
        first = (
            ((row >> 6) * PADDED + (row >> 3 & 7) + APRON) * PADDED + (row & 7) + APRON
        ) * PADDED
        for k in range(BRICK):
            at = (first + APRON + k) & LOW_BITS
            rise = vec(
                [smooth[at + PADDED**n] - smooth[at - PADDED**n] for n in qd.static(range(3))]
            )
            deep = qd.math.smoothstep(DEEP[0], DEEP[1], smooth[at])
            thickness = smooth[at] + 0.5 * reach * rise.norm(1e-12) + DEEP_BONUS * deep
            out[BRICK * row + k] = thickness
            weight[BRICK * row + k] = 1.0 - qd.math.smoothstep(THIN, THICK, thickness)


@kernel
def _children(smooth: Floats, ratio: Static, level: float, out: Ints) -> None:
    qd.loop_config(block_dim=64)
    for child in range(out.shape[0]):
        width = qd.static(BRICK // ratio)
        first = qd.Vector([child // ratio**2, child // ratio, child]) % ratio * width + APRON - 1
        start = ((child // ratio**3 * PADDED + first.x) * PADDED + first.y) * PADDED + first.z
        low, high = smooth[start], smooth[start]
        for i, j in qd.ndrange(width + 2, width + 2):
            at = (start + (i * PADDED + j) * PADDED) & LOW_BITS
            for k in qd.static(range(width + 2)):
                low, high = lesser(low, smooth[at + k]), greater(high, smooth[at + k])
        out[child] = int(high > 0.5 * level) + int(low > 0.5 + 0.5 * level)


@kernel
def _balance(
    mass: Floats,
    smooth: Floats,
    ratio: Static,
    slots: Ints,
    means: Vectors,
    cut: float,
    out: Floats,
) -> None:
    qd.loop_config(block_dim=2048)
    for voxel in range(mass.shape[0]):
        width, own = qd.static(BRICK // ratio), qd.Vector([voxel >> 6, voxel >> 3, voxel]) & 7
        child, within = own // width, own % width
        slot = slots[(((voxel >> 9) * ratio + child.x) * ratio + child.y) * ratio + child.z]
        enclosed = vec(float(smooth[voxel] > 0.5))
        if slot >= 0:
            enclosed = means[((slot * width + within.x) * width + within.y) * width + within.z]
        kept = 1.0 - cut * qd.math.clamp(1.0 - smooth[voxel] / DROPLET_FILL, 0.0, 1.0)
        out[voxel] = mass[voxel] - kept * enclosed.y
        out[mass.shape[0] + voxel] = enclosed.y - enclosed.x
        out[2 * mass.shape[0] + voxel] = enclosed.z - enclosed.y


@kernel
def _shift(lack: Floats, loss: Floats, gain: Floats, most: float, out: Floats) -> None:
    qd.loop_config(block_dim=2048)
    for i in range(out.shape[0]):
        slope, bend = 0.5 * (gain[i] + loss[i]) + LEAST_SLOPE, 0.5 * (gain[i] - loss[i])
        root = qd.sqrt(qd.max(slope * slope + 4.0 * bend * lack[i], 1e-12))
        out[i] = most * qd.math.clamp(2.0 * lack[i] / (slope + root), -1.0, 1.0)


class CompiledCoarse(Coarse):
    backend: Backend = "compiled"

    def _blur_first_axis(self, values: Tensor, taps: Tensor, step: int) -> Tensor:
        out, around = torch.empty_like(values), self.bricks.neighbours.view(-1)
        _blur(values.view(-1), len(values), around, taps, step, BRICK**2, out.view(-1))
        return out

    def thickness(self, smooth: Tensor, reach: float) -> tuple[Tensor, Tensor]:
        out, weight = smooth.new_empty((2, len(smooth), BRICK, BRICK, BRICK))
        _thickness(smooth.view(-1), len(smooth), reach, out.view(-1), weight.view(-1))
        return out, weight

    def children(self, smooth: Tensor, level: float) -> Tensor:
        kinds = smooth.new_empty(len(smooth) * self.ratio**3, dtype=torch.int32)
        _children(smooth.view(-1), self.ratio, level, kinds)
        return kinds

    def balance(
        self, mass: Tensor, smooth: Tensor, enclosed: Tensor, refinement: Refinement, cut: float
    ) -> Tensor:
        slots = mass.new_full((len(mass) + 1, *[self.ratio] * 3), -1, dtype=torch.int32)
        slots[refinement.place] = torch.arange(len(enclosed), dtype=torch.int32, device=mass.device)
        out = mass.new_empty((3, *mass.shape))
        means = enclosed.view(-1, 3) if len(enclosed) else mass.new_empty((1, 3))
        _balance(
            mass.view(-1), smooth.view(-1), self.ratio, slots.view(-1), means, cut, out.view(-1)
        )
        return out

    def shift(self, lack: Tensor, loss: Tensor, gain: Tensor, most: float) -> Tensor:
        out = torch.empty_like(lack)
        _shift(lack.view(-1), loss.view(-1), gain.view(-1), most, out.view(-1))
        return out

"""Independent uniform numbers, for choices that gain nothing from stratification."""

from volfluid.core.maths.inline import pcg_hash
from volfluid.core.runtime import Bits, func, struct


@func
def to_unit(bits: Bits) -> float:
    """Turn the upper 24 of 32 random bits into a number in [0, 1)."""
    return float(int(bits >> 8)) * 2.0**-24


@struct
class RandomStream:
    """A sequence of any length, made by hashing its state again and again."""

    state: Bits

    @func
    def next_1d(self) -> float:
        self.state = pcg_hash(self.state)
        return to_unit(self.state)

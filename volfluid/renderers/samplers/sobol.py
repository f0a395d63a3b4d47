"""The 2D Sobol' sequence, with hash-based Owen scrambling (Burley, 2020)."""

from volfluid.core.maths.inline import pcg_hash, wrapping_multiply_add
from volfluid.core.runtime import Bits, func, qd
from volfluid.renderers.samplers.independent import to_unit

# Each mask selects the lower half of every group of 2 x shift bits.
_SHIFTS_AND_MASKS = (
    (1, 0x55555555),
    (2, 0x33333333),
    (4, 0x0F0F0F0F),
    (8, 0x00FF00FF),
    (16, 0x0000FFFF),
)
_BURLEY_FACTORS = 0x6C50B47C, 0xB82F1E52, 0xC7AFE638, 0x8D22F6E6


@func
def _reverse_bits(bits: Bits) -> Bits:
    result = bits
    for shift, mask in qd.static(_SHIFTS_AND_MASKS):
        moved_down = (result >> shift) & qd.u32(mask)
        moved_up = (result & qd.u32(mask)) * qd.u32(1 << shift)
        result = moved_down | moved_up
    return result


@func
def _laine_karras_permutation(bits: Bits, seed: Bits) -> Bits:
    """Flip each bit by a hash of the bits below it (Laine and Karras, 2011)."""
    result = wrapping_multiply_add(bits, qd.u32(1), seed)
    for factor in qd.static(_BURLEY_FACTORS):
        result ^= wrapping_multiply_add(result, qd.u32(factor), qd.u32(0))
    return result


@func
def sobol_2d(key: Bits, index: int) -> tuple[float, float]:
    """Return point `index` of the sequence, shuffled and scrambled by `key`.

    Any 2^k points from a multiple of 2^k on are stratified. Other keys give independent sequences.
    """
    seed = pcg_hash(key)
    shuffled_index = _reverse_bits(_laine_karras_permutation(_reverse_bits(qd.u32(index)), seed))

    # Both coordinates are worked on with their bits reversed. The first is then the index itself,
    # and the second has Pascal's triangle for its generator matrix.
    second = shuffled_index
    for shift, mask in qd.static(_SHIFTS_AND_MASKS):
        second ^= (second >> shift) & qd.u32(mask)

    u = _laine_karras_permutation(shuffled_index, pcg_hash(seed))
    v = _laine_karras_permutation(second, pcg_hash(~seed))
    return to_unit(_reverse_bits(u)), to_unit(_reverse_bits(v))

"""The sampler that hands out a path's uniform numbers."""

from volfluid.core.maths.inline import pcg_hash
from volfluid.core.runtime import Bits, Static, func, qd, struct
from volfluid.renderers.samplers.independent import to_unit
from volfluid.renderers.samplers.sobol import sobol_2d

_LAST_DIMENSION = 4


@struct
class Sampler:
    """The numbers for one sample of one pixel, at one vertex of its path.

    A vertex has five pairs of numbers, its dimensions 0 to 4. Each is a Sobol' sequence of its own
    over the pixel's samples. They are asked for by number, and not in turn, so that a path which
    skips one does not shift the others.
    """

    key: Bits  # a hash of the pixel and of the path so far
    index: int  # of the sample within its pixel

    @func
    def start_vertex(self, kind: int) -> None:
        """Move on to the next vertex. Vertices of the two kinds, 0 and 1, get other sequences.

        Dimension 0 of a vertex of kind 1 repeats dimension 1 of the vertex before it, which must
        therefore not use that.
        """
        self.key = pcg_hash(self.key + qd.u32(kind))

    @func
    def dimension_key(self, dimension: Static) -> Bits:
        """Return the seed of one dimension. Any five different hashes of the key would do."""
        key = self.key
        if qd.static(dimension == _LAST_DIMENSION):
            key = pcg_hash(~key)
        elif qd.static(dimension > 0):
            key = pcg_hash(key + dimension)
        return key

    @func
    def stratified_2d(self, dimension: Static) -> tuple[float, float]:
        """Return two numbers in [0, 1) that are stratified over the pixel's samples."""
        return sobol_2d(self.dimension_key(dimension), self.index)

    @func
    def independent_2d(self, dimension: Static) -> tuple[float, float]:
        """Return two numbers in [0, 1) that are not stratified, and cost much less."""
        bits = pcg_hash(self.dimension_key(dimension) ^ pcg_hash(qd.u32(self.index)))
        return to_unit(bits), to_unit(pcg_hash(bits))


@func
def pixel_sampler(seed: int, pixel: int, index: int) -> Sampler:
    """Return the sampler of sample `index` of a pixel, at the camera."""
    return Sampler(pcg_hash(pcg_hash(qd.u32(seed)) + qd.u32(pixel)), index)

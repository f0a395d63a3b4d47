"""Russian roulette, which ends faint paths without bias."""

from volfluid.core.runtime import func, qd

# A path that carries less survives only by chance. A higher value trades noise for time.
_SURE_THROUGHPUT = 0.15


@func
def russian_roulette(throughput: float, u: float) -> float:
    """Return the factor on a path's throughput: 0 if the uniform number `u` ends the path."""
    survival = qd.min(throughput / _SURE_THROUGHPUT, 1.0)
    return float(qd.select(u < survival, 1.0 / qd.max(survival, 1e-20), 0.0))

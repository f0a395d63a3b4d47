"""Optional speed-ups that reach into Quadrants' private parts. No kernel needs them.

They are off for any version of Quadrants but the one that they were written against, and when the
environment variable VOLFLUID_NO_PATCHES is set. Each is kept because it saves a tenth of some job's
time. These are a whole process's CPU seconds, on two cores:

| patch | job | with it | without it |
|---|---|---|---|
| `translation.in_one_pass` | a first picture of 1,000 particles, with an empty cache | 4.3 | 5.7 |
| `translation.with_cached_source` | the same | 4.3 | 4.8 |
| `translation.with_short_locations` | the same | 4.3 | 4.8 |
| `fingerprint` | that picture again, with its kernels in the cache | 1.6 | 2.5 |
| `relaunch` | 14 frames of the dam break at a spacing of 3 cm | 1.9 | 2.2 |

`in_one_pass` also saves registers on a GPU: without it, the integrators' variants that have every
feature spill about 500 bytes each.
"""

from typing import Any

from volfluid.core.runtime.patches import translation
from volfluid.core.runtime.patches.fingerprint import as_hashable, fastcache_keyed_by, fingerprint
from volfluid.core.runtime.patches.relaunch import Relaunch

__all__ = ["Relaunch", "first_launch"]


def first_launch(kernel: Any, args: tuple[Any, ...], *, uses_fastcache: bool) -> None:
    """Compile a variant of a Quadrants kernel, or load it from the cache, and launch it.

    Quadrants is changed only for the time of this call, so an application's kernels are unaffected.
    """
    sources = fingerprint(kernel.fn, args)
    kernel.is_pure = uses_fastcache
    with (
        fastcache_keyed_by(sources.digest),
        translation.in_one_pass(sources.names),
        translation.with_cached_source(),
        translation.with_short_locations(),
    ):
        kernel(*map(as_hashable, args))

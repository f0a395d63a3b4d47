"""Keep what is derived from a frozen table or record on that object, for as long as it lives."""

import functools
from collections.abc import Callable
from typing import TypeVar

Argument = TypeVar("Argument")
Result = TypeVar("Result")


def memoized_on_argument(function: Callable[[Argument], Result]) -> Callable[[Argument], Result]:
    """Compute a function once for each table of a scene, or each record of settings.

    The result is kept in the argument's `_memo` slot, which is neither copied, compared nor
    pickled. Finding it there takes no hash, which would visit each of thousands of keyframes.
    """

    @functools.wraps(function)
    def call(argument: Argument) -> Result:
        memo: dict[object, Result] | None = getattr(argument, "_memo", None)
        if memo is None:
            memo = {}
            object.__setattr__(argument, "_memo", memo)
        if function not in memo:
            memo[function] = function(argument)
        return memo[function]

    return call

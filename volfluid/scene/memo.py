"""Keep what is derived from an object that never changes on that object, as long as it lives."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MOST_RESULTS = 4  # of one function on one object; the oldest makes room


def memoized_on_argument(function: F) -> F:
    """Keep a function's results on its first argument, by the values of its other arguments.

    The first argument is never hashed, which would visit each of thousands of keyframes. The
    results are in its `_memo`, which tables and settings do not copy, compare or pickle.
    """
    name = f"{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def call(owner: object, *arguments: object) -> Any:
        memo = getattr(owner, "_memo", None)
        if memo is None:
            memo = {}
            object.__setattr__(owner, "_memo", memo)  # the owner may be frozen

        results = memo.get(name, {})
        if arguments not in results:
            # A new dict, so that a thread which is reading the old one is not disturbed.
            newest = list(results.items())[1 - _MOST_RESULTS :]
            results = dict([*newest, (arguments, function(owner, *arguments))])
            memo[name] = results
        return results[arguments]

    return cast(F, call)

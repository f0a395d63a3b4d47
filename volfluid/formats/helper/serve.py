"""The helper's main loop. A request names a function, and the answer is (result, complaint)."""

import contextlib
import importlib
import os
import pickle
import re
import sys

_USD_INTERNALS = re.compile(r"^Error in '.*? : |pxrInternal\w*::(\w+::)*")


def _answer(name: str, *arguments: object) -> tuple[object, str | None]:
    """Call a function such as "vtk_files.points". Return its result, or else what it raised."""
    module, function = name.split(".")
    try:
        return getattr(importlib.import_module(module), function)(*arguments), None
    except Exception as error:  # noqa: BLE001 - a damaged file gives errors of every type
        message = type(error).__name__
        with contextlib.suppress(UnicodeError):  # it may quote the damaged bytes
            message = " ".join(str(error).split()) or message
        return None, _USD_INTERNALS.sub("", message)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # so that what a library prints is no part of an answer
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), answers, protocol=5)
            answers.flush()

"""Import Quadrants, and read the two pieces of its state for which it has no public API.

Every other use of its private parts is an optional speed-up, in `patches`.
"""

import os
import warnings
from typing import Any

os.environ.setdefault("ENABLE_QUADRANTS_HEADER_PRINT", "0")
# Its check of the wheel imports pip, after which setuptools fails to import, and with it triton.
os.environ.setdefault("QD_MANYLINUX2014_OK", "1")

import quadrants

# Vectors are passed as tuples on purpose: Quadrants caches arguments by their ids, unless it cannot
# hold a weak reference to them, and an id may be reused.
warnings.filterwarnings("ignore", "cannot create weak reference", module="quadrants")

qd: Any = quadrants

_PATCHED_VERSION = "1.3.3"  # the release that the patches were written against
USES_PATCHES = qd.__version_str__ == _PATCHED_VERSION and not os.environ.get("VOLFLUID_NO_PATCHES")


def current_program() -> Any:
    """Return the program that the last `qd.init` made, or None if Quadrants is not running."""
    return qd.lang.impl.get_runtime()._prog


def current_config() -> Any:
    """Return the running program's compiler settings, among them its `arch`."""
    return qd.lang.impl.current_cfg()

"""Liquid particles in; meshes, pictures and video out.

The public API is the names in `__init__.pyi`, and every other module is internal. They load on
first use, so that `volfluid --help` does not wait for torch.
"""

import os

import lazy_loader

__version__ = "0.1.0"

# Otherwise torch's idle threads spin against the kernels'.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# Huge pages for large tensors, or page faults take half the time of a splat.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

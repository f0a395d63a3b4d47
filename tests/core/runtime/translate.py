"""Translate every variant of every kernel with Quadrants as it ships, and print those that fail.

    VOLFLUID_NO_PATCHES=1 python -m tests.core.runtime.translate [MODULE_PREFIX ...]

The patches change only the translation from Python, so this stops there, and generates no code.
"""

import importlib
import sys

from tests.gpu.assemble import calls_of, declared_kernels, package_modules
from volfluid.core.runtime import qd
from volfluid.core.runtime.internals import USES_PATCHES


def _variants(prefixes):
    for module, path in package_modules():
        if module.startswith(prefixes):
            for name in declared_kernels(path):
                kernel = getattr(importlib.import_module(module), name)
                for statics, arguments in calls_of(kernel):
                    yield f"{module}.{name} {statics}", kernel.__wrapped__, arguments


def _translate(function, arguments):
    kernel = qd.kernel(function)._primal
    kernel.raise_on_templated_floats = False  # as a launch would set it
    kernel.ensure_compiled(*arguments)


def main(*prefixes):
    assert not USES_PATCHES, "set VOLFLUID_NO_PATCHES=1"
    qd.init(arch=qd.cpu, offline_cache=False, src_ll_cache=False)
    count = 0
    failed = 0
    for label, function, arguments in _variants(prefixes or "volfluid"):
        count += 1
        try:
            _translate(function, arguments)
        except Exception as error:  # noqa: BLE001 - the translator raises many kinds
            failed += 1
            print(label, *str(error).strip().splitlines()[-5:], sep="\n    ")
    print(f"{count} variants, of which {failed} fail")
    return int(failed > 0 or count == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.pytorch.modes

    notice_detached = volfluid.core.pytorch.modes.notice_detached
    own_torch_modes = volfluid.core.pytorch.modes.own_torch_modes
    wants_gradient = volfluid.core.pytorch.modes.wants_gradient
else:

    def __getattr__(name):
        import importlib

        moved = {
            "notice_detached": ("volfluid.core.pytorch.modes", "notice_detached"),
            "own_torch_modes": ("volfluid.core.pytorch.modes", "own_torch_modes"),
            "wants_gradient": ("volfluid.core.pytorch.modes", "wants_gradient"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])

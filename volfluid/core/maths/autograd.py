"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.pytorch.autograd

    Number = volfluid.core.pytorch.autograd.Scalar
    attached = volfluid.core.pytorch.autograd.with_pullback
    nudge = volfluid.core.pytorch.autograd.zero_with_gradient
    plus = volfluid.core.pytorch.autograd.add_scaled
    pulled_back = volfluid.core.pytorch.autograd.vector_jacobian_product
    value_of = volfluid.core.pytorch.autograd.value_of
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Number": ("volfluid.core.pytorch.autograd", "Scalar"),
            "attached": ("volfluid.core.pytorch.autograd", "with_pullback"),
            "nudge": ("volfluid.core.pytorch.autograd", "zero_with_gradient"),
            "plus": ("volfluid.core.pytorch.autograd", "add_scaled"),
            "pulled_back": ("volfluid.core.pytorch.autograd", "vector_jacobian_product"),
            "value_of": ("volfluid.core.pytorch.autograd", "value_of"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])

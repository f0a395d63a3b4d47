"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.pytorch.transfer

    blank = volfluid.core.pytorch.transfer.placeholder_tensor
    constant = volfluid.core.pytorch.transfer.constant
    to_device = volfluid.core.pytorch.transfer.to_device
    to_host = volfluid.core.pytorch.transfer.to_host
    upload = volfluid.core.pytorch.transfer.upload
    upload_like = volfluid.core.pytorch.transfer.upload_like
else:

    def __getattr__(name):
        import importlib

        moved = {
            "blank": ("volfluid.core.pytorch.transfer", "placeholder_tensor"),
            "constant": ("volfluid.core.pytorch.transfer", "constant"),
            "to_device": ("volfluid.core.pytorch.transfer", "to_device"),
            "to_host": ("volfluid.core.pytorch.transfer", "to_host"),
            "upload": ("volfluid.core.pytorch.transfer", "upload"),
            "upload_like": ("volfluid.core.pytorch.transfer", "upload_like"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])

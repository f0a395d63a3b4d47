"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.api.variants

    parse_variant = volfluid.renderers.api.variants.parse_variant
    variant_words = volfluid.renderers.api.variants.variant_words
else:

    def __getattr__(name):
        import importlib

        moved = {
            "parse_variant": ("volfluid.renderers.api.variants", "parse_variant"),
            "variant_words": ("volfluid.renderers.api.variants", "variant_words"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])

"""The defaults of a scene's look that follow from a preset, or from the size of its run."""

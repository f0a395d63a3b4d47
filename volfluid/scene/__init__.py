"""The scene schema, its loader and the defaults that derive from a scene's size."""

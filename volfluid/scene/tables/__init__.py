"""The tables of a scene file, as the user writes them: each key with its type and its default."""

"""Solids from mesh files: their closed parts, their distance grids and their sequences."""

"""Measurements of sets of particles: their spacing, bounds, crowding and ranges of values."""

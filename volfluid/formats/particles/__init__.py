"""Particle files: a reader for each format, their detection, and numbered sequences."""

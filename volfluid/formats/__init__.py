"""Particle, mesh, image and video files."""

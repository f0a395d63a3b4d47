"""Plates: footage that stands in for the sky and the floor, projected from the camera."""

"""Measures of images, sequences and meshes."""

"""Irradiance maps: caustics, soft shadows and ambient light, computed before rays are traced."""

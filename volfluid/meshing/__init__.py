"""Marching cubes over the volume's bricks."""

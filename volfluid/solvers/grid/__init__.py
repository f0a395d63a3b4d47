"""The staggered grid and its pressure solve."""

"""What a ray can hit: the floor, solids, cubes and the liquid. Lengths are in particle spacings."""

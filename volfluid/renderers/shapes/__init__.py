"""What a ray can hit: geometry, materials and media. Lengths are in particle spacings."""

"""How the tank and the solids act on particles, for any solver that has particles."""

"""Sample points and random numbers for Monte Carlo integration."""

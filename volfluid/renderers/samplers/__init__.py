"""Sample points and random numbers for Monte Carlo integration.

All numbers are hashes of counters, so a picture does not depend on the threads that made it.
"""

"""Spray, foam and bubbles (after Ihmsen and others, 2012). Begin with `step.py`.

Lengths are in particle spacings, and time is in √(spacing / g), in which gravity is 1. So the
thresholds follow the scene's scale. They and the rates set a look, and are not measured physics.
Whitewater never acts back on the liquid.
"""

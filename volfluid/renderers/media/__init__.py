"""Participating media: how liquid, smoke and whitewater absorb and scatter light.

Lengths are in particle spacings, and coefficients are linear RGB per spacing.
"""

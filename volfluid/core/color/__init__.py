"""Colour: tone mapping, sRGB, a ramp for scalars, and the FLIP error between pictures."""

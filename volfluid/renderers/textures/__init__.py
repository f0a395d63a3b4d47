"""Colours that vary over a surface."""

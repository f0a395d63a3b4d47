"""Deferred shading, for the methods that know the liquid only by its surface in one view."""

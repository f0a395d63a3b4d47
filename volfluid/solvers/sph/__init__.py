"""Smoothed particle hydrodynamics: the DFSPH and WCSPH steps, and the terms that they share."""

"""A module for each particle format, which lists what it reads as `FORMATS`."""

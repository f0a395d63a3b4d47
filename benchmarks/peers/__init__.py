"""Drivers of the programs that volfluid is timed against. `timing.peer` calls each one's `run`.

They run in the environment `.peers` or `.blender`, which has no volfluid, and time themselves
without start-up.
"""

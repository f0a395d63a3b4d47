"""Drivers of the programs that volfluid is timed against. `timing.peer` calls each one's `run`.

They run in the environment `.peers` or `.blender`, or in the system's Blender. None of those has
volfluid. They time themselves, without start-up.
"""

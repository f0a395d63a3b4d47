"""What a program or a command asks for, checked and turned into what the renderers read.

Together with `renderer`, these are the only modules of `renderers` that see a `Scene`.
"""

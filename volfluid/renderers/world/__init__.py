"""A frame as rays meet it: its shapes, with their materials and media."""

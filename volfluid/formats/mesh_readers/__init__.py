"""Read the triangles of a mesh file. `reader.py` chooses among the formats."""

"""What a world holds, as the flags that kernels are compiled for. They take them as `shapes`.

So a scene pays only for what it has. The tuples list the values, for `@kernel(shapes=...)`.
"""

NO_SURFACE, MARCHED, TRIANGLES = range(3)  # the kind of the liquid's surface
SURFACE = 3  # the bits that hold it
MESHES = 4  # mesh solids, debris or a plate
# Also glass, metal, plastic, whitewater or a liquid that scatters. Without it rays see none.
EXTRAS = 8 | MESHES

WITHOUT_LIQUID = NO_SURFACE, MESHES
WITH_VOLUME = MARCHED, MARCHED | MESHES, MARCHED | EXTRAS
WITH_LIQUID = *WITH_VOLUME, TRIANGLES, TRIANGLES | MESHES, TRIANGLES | EXTRAS

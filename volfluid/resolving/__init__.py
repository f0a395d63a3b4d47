"""From the scene that the user wrote to the frozen settings that each stage reads.

`resolve` gives the records of all stages. The others give those of a stage that needs no camera.
"""

from volfluid.resolving.boundaries import resolve_boundaries
from volfluid.resolving.look import resolve_surface
from volfluid.resolving.run import resolve
from volfluid.resolving.simulations import (
    resolve_cubes,
    resolve_simulation,
    resolve_smoke,
    resolve_whitewater,
)

__all__ = [
    "resolve",
    "resolve_boundaries",
    "resolve_cubes",
    "resolve_simulation",
    "resolve_smoke",
    "resolve_surface",
    "resolve_whitewater",
]

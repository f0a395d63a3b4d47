"""The tables for what is simulated besides plain liquid."""

from typing import Annotated

from pydantic import Field

from volfluid.scene.fields import Flag, NotNegative, Table, Whole


class Whitewater(Table):
    enabled: Flag = False
    """Whether breaking water spawns it. Particle files must have velocities."""
    amount: NotNegative = 1.0
    """Multiplies how much is spawned."""
    limit: Annotated[Whole, Field(ge=1, le=20_000_000)] = 500_000
    """The most particles at one time."""

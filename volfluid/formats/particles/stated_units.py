"""What a particle file says of its own units and its upward axis."""

from typing import NamedTuple

from volfluid.core.units import Speed, length_name, length_of


class StatedUnits(NamedTuple):
    """Each field is None where the file says nothing."""

    length: float | None = None  # metres in the unit of the positions
    up: str | None = None  # "y" or "z"
    speed: Speed | None = None  # the unit of the velocities
    time: float | None = None  # seconds in the unit of `Cloud.time`

    def filled_from(self, other: "StatedUnits") -> "StatedUnits":
        """Take from another file of the sequence what this one leaves out.

        LAMMPS names its units only in a run's first dump.
        """
        if self.length is not None:
            return self._replace(up=self.up or other.up)
        return StatedUnits(other.length, self.up or other.up, self.speed or other.speed, other.time)

    def velocity_scale(self, length: float) -> float:
        """Return the factor that takes velocities to the positions' unit per second.

        The positions are taken to be in units of `length` metres. If that corrects the file's own
        unit, it also corrects velocities that are given in that same unit.
        """
        if self.speed is None:
            return 1.0
        if self.speed.metres == self.length:
            return 1 / self.speed.seconds
        return self.speed.metres / self.speed.seconds / length


def rounded_length(length: float) -> float:
    """Return a usual unit's exact length for a number that is all but that."""
    return length_of(length_name(length))
